"""A team builds on the company's policy."""

import pytest
from samples import decide

from failclass import Policy, PolicyError, Rule, load_policy

COMPANY = """
max_failures = 5
backoff = 20
free_retries = { restore = 2, other = 4 }
disable = ["cancelled.sigint"]
pattern_files = ["fatal.txt"]
rule = [
    { id = "acme.licence", category = "config", pattern = "licence expired", aliases = "licence" },
    { id = "acme.quota", category = "config", pattern = "over quota" },
]
"""
TEAM = """
extends = "../company/policy.toml"
max_failures = 3
free_retries = { other = 10 }
disable = ["code.syntax"]
rule = [
    { id = "team.scratch", category = "storage", pattern = "over quota on /scratch" },
    { id = "acme.licence", category = "network", pattern = "licence expired" },
]
"""


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(**texts):
        for name, text in texts.items():
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "policy.toml").write_text(text)
        return f"{name}/policy.toml"

    save(company=COMPANY)
    (tmp_path / "company" / "fatal.txt").write_text("slot is dead\n")
    return save


def extends(*names):
    return f"extends = {[f'../{name}/policy.toml' for name in names]}\n"


def test_a_team_changes_what_it_names_and_keeps_the_rest(save):
    policy = load_policy(save(team=TEAM))
    # The team's 3 and 10 are also the defaults, and must still override.
    assert (policy.max_failures, policy.backoff) == (3, 20)
    assert policy.free_retries == {"preemption": None, "restore": 2, "other": 10}
    assert policy.disable == ("cancelled.sigint", "code.syntax")
    assert decide("over quota on /scratch", policy).rule == "team.scratch"
    assert decide("over quota on /home", policy).rule == "acme.quota"
    assert decide("licence expired", policy).category == "network"
    assert decide("slot is dead", policy).verdict == "abort"
    assert Policy.from_dict(policy.to_dict()) == policy


def test_python_builds_the_same_policy(save):
    rules = [
        Rule(id="team.scratch", category="storage", pattern="over quota on /scratch"),
        Rule(id="acme.licence", category="network", pattern="licence expired"),
    ]
    company = load_policy("company/policy.toml")
    team = company.extend(
        max_failures=3, free_retries={"other": 10}, disable="code.syntax", rules=rules
    )
    assert team == load_policy(save(team=TEAM))
    assert company.extend() == company


def test_a_team_switches_a_companys_rule_off_and_a_project_writes_it_again(save):
    team = load_policy(save(team=extends("company") + "disable = ['acme.licence']"))
    assert decide("licence expired", team).rule is None
    for name in ("acme.licence", "licence"):
        project = team.extend(rules=[Rule(id=name, category="data", pattern="licence expired")])
        assert (decide("licence expired", project).rule, project.disable) == (
            name,
            ("cancelled.sigint",),
        )


def test_the_later_base_wins_and_a_shared_base_counts_once(save):
    path = save(
        gpu=extends("company") + "max_failures = 9\nprobe_threshold = 1",
        spot=extends("company") + "probe_threshold = 7",
        team=extends("gpu", "spot"),
    )
    assert (load_policy(path).max_failures, load_policy(path).probe_threshold) == (9, 7)


@pytest.mark.parametrize(
    ("texts", "complaint"),
    [
        ({"a": extends("nowhere")}, "^a/policy.toml: extends: .*nowhere/policy.toml: No such file"),
        ({"a": extends("a")}, "cycle: a/policy.toml -> a/../a/policy.toml$"),
        ({"b": extends("a"), "a": extends("b")}, r"cycle: a/policy.toml -> \S+b/policy.toml -> "),
        ({"a": "extends = 3"}, "extends: expected a string"),
        ({"b": "max_failure = 1", "a": extends("b")}, "b/policy.toml: unknown key 'max_failure'"),
        ({"a": extends("company") + "disable = 'acme.qouta'"}, "did you mean 'acme.quota'"),
    ],
)
def test_faults_name_their_file(save, texts, complaint):
    with pytest.raises(PolicyError, match=complaint):
        load_policy(save(**texts))


def test_a_dict_never_drops_its_base_in_silence():
    with pytest.raises(PolicyError, match="load_policy"):
        Policy.from_dict({"format": 1, "extends": "company.toml"})
