"""Policies from TOML, from dicts and from Python."""

import pickle

import pytest
from samples import decide

from failclass import Policy, PolicyError, Rule, load_patterns, load_policy

GOOD = """\
max_failures = 5
verdicts = { memory = "abort" }

[[rule]]
id = "acme.licence"
category = "config"
verdict = "count_and_retry"
pattern = ['licence \\d+ expired']
matches = ["licence 7 expired", { log = "licence 8 expired", exit_code = 1 }]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "policy.toml").write_bytes(text.encode(encoding))
        return load_policy(tmp_path / "policy.toml")

    return load


def test_a_file_a_dict_and_python_build_the_same_policy(load):
    policy = load(GOOD)
    examples = ["licence 7 expired", {"log": "licence 8 expired", "exit_code": 1}]
    rule = Rule(
        id="acme.licence",
        category="config",
        verdict="count_and_retry",
        pattern=r"licence \d+ expired",
        matches=examples,
    )
    assert policy == Policy(max_failures=5, verdicts={"memory": "abort"}, rules=[rule])
    assert policy == Policy.from_dict(policy.to_dict()) == pickle.loads(pickle.dumps(policy))
    assert decide("licence 9 expired", policy).verdict == "count_and_retry"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_other_spellings_are_read(load, encoding):
    other = GOOD.replace("count_and_retry", "Count-And-Retry").replace('"config"', '"CONFIG"')
    other = other.replace("max_failures", "Max-Failures").replace("[[rule]]", "[[Rule]]")
    assert load(other.replace("\n", "\r\n"), encoding) == load(GOOD)


def test_every_fault_is_listed_with_its_file_rule_and_field(load):
    text = """
        max_failure = 3
        backoff = "soon"
        rule = [
            { id = "a", category = "cod", pattern = ["(", ".*", '\\w'], exit_code = "SIGNOPE" },
            { id = "a", category = "code", patern = "x" },
            { category = "code", pattern = "(?:a{1000}){1000}" },
        ]
    """
    with pytest.raises(PolicyError) as caught:
        load(text)
    expected = [
        "unknown key 'max_failure'; did you mean 'max_failures'?",
        "backoff: expected a number of seconds",
        "rule 'a': category: unknown value 'cod'; did you mean 'code'?",
        "rule 'a': pattern: '(': not a valid regex",
        "rule 'a': pattern: '.*': it matches everything",
        "rule 'a': pattern: '\\\\w': it matches everything",
        "rule 'a': exit_code: expected a number",
        "rule 'a': unknown key 'patern'; did you mean 'pattern'?",
        "rule 'a': no condition",
        "rule #3: pattern: '(?:a{1000}){1000}': its counted repeats would take too much memory",
        "rule #3: id: missing",
        "rule 'a': id: duplicate id",
    ]
    for fault, start in zip(caught.value.faults, expected, strict=True):
        assert fault.partition("policy.toml: ")[2].startswith(start)
    assert pickle.loads(pickle.dumps(caught.value)).faults == caught.value.faults


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("max_failures = true", "whole number"),
        ("max_failures = -2", "-1 for no limit"),
        ("disable = ['code.exeption']", "did you mean 'code.exception'"),
        ("abort_after = { memmory = 2 }", "did you mean 'memory'"),
        ("[rule]\nid = 'a'", r"\[\[rule\]\]"),
        ('a = "\\d"', "single quotes"),
        ('rule = [{ id = "a", category = "code", pattern = "\\bfoo" }]', "single quotes"),
        ("format = 2", "only format 1"),
        ("pattern_files = ['nowhere.txt']", "nowhere.txt: No such file"),
        ("rule = [{ id = 'a', category = 'code', pattern = [] }]", "no condition"),
        ("rule = [{ id = 'a', category = 'code', pattern = '(?x)(a{999}) {999}' }]", "memory"),
        (
            "rule = [{ id = 'a', verdict = 'abort', exit_code = 1, matches = [{ lgo = '' }] }]",
            "log",
        ),
    ],
)
def test_faults(load, text, complaint):
    with pytest.raises(PolicyError, match=complaint):
        load(text)


def test_python_is_checked_as_strictly():
    with pytest.raises(PolicyError, match="rule 'a': pattern"):
        Rule(id="a", category="code", pattern="(")
    with pytest.raises(PolicyError, match="max_failures"):
        Policy(max_failures="3")
    with pytest.raises(PolicyError, match="did you mean"):
        Policy.from_dict({"max_failure": 1})


def test_a_pattern_file_names_its_bad_lines(tmp_path):
    (tmp_path / "fatal.txt").write_text("fine (really\nre:(\nre:.*\n")
    with pytest.raises(PolicyError) as caught:
        load_patterns(tmp_path / "fatal.txt")
    assert [fault.split(": ")[1] for fault in caught.value.faults] == ["line 2", "line 3"]
