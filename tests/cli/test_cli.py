"""`failclass classify`, `check` and `rules`."""

import errno
import io
import json
import os
import subprocess
import sys

import pytest
from samples import ECC, RESET, TYPO, traceback

from failclass import Decision, Failure, Scanner, _cli


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, error in {"bug": TYPO, "reset": RESET, "ecc": ECC}.items():
        (tmp_path / name).write_text(traceback(error))

    def cli(command):
        return _cli.main(command.split()), *capsys.readouterr()

    return cli


def test_several_files_are_one_attempt(cli):
    status, out, _ = cli("classify reset bug reset --explain")
    assert status == 0
    for part in (
        "abort (code)",
        TYPO,
        "bug, line 7",
        "model.py:12",
        "2 other ranks",
        "to do:",
        "also:",
    ):
        assert part in out


def test_standard_input_as_a_module():
    command = [sys.executable, "-m", "failclass", "classify", "-", "--json"]
    out = subprocess.check_output(command, input=traceback(TYPO).encode())
    assert Decision.from_dict(json.loads(out)).evidence.source == "stdin"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("bug", 93),
        ("bug --runtime 7200", 210),
        ("bug --progress 5", 210),
        ("bug --preempted", 211),
        ("--reason NODE_FAIL", 211),
        ("--exit-code -2", 93),
        ("--exit-code SIGINT", 93),
        ("ecc --host a --spare-hosts 0", 211),
        ("", 210),
    ],
)
def test_facts_and_status(cli, arguments, status):
    assert cli(f"classify --status {arguments}")[0] == status


def test_a_missing_file_gets_one_line(cli):
    assert cli("classify bug nowhere") == (2, "", "failclass: nowhere: No such file or directory\n")


def test_the_history_holds_the_budget(cli):
    attempts = (1, 1, 2, 3, 4, 5, 6)
    statuses = [cli(f"classify reset --status --history h --attempt {n}")[0] for n in attempts]
    assert statuses == [210] * 6 + [93]


@pytest.mark.parametrize(
    "damage", ["", "{}", "[]", '{"counters": {"attempts": 1, "failures": "x"}}']
)
def test_a_damaged_history_is_left_as_it_is(cli, tmp_path, damage):
    (tmp_path / "h").write_text(damage)
    status, _, err = cli("classify bug --history h")
    assert (status, (tmp_path / "h").read_text()) == (2, damage)
    assert err.startswith("failclass: h: not a history")


def test_json_records(cli, tmp_path):
    findings = Scanner().finish(Failure(log=ECC))
    (tmp_path / "r").write_text(
        json.dumps([{"exit_code": 1, "log": "KeyError: 1"}, findings.to_dict()])
    )
    assert cli("classify --from json r --status")[0] == 211
    (tmp_path / "r").write_text('{"kind": "Pod"}')
    assert "not a json record" in cli("classify --from json r")[2]


def test_a_long_read_shows_progress_only_on_a_terminal(cli, monkeypatch):
    monkeypatch.setattr("failclass._cli.classify._PROGRESS_AFTER", -1)
    assert cli("classify bug")[2] == ""
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    cli("classify bug")
    assert terminal.getvalue() == "\rreading bug: 0 MB\r\x1b[K"


def test_check_reports_misses_false_hits_and_shadows(cli, tmp_path):
    (tmp_path / "p").write_text("""rule = [
        { id = "wide", category = "data", pattern = "seat", ignores = ["free seat"] },
        { id = "narrow", category = "config", pattern = "no seat", matches = ["no seat", "full"] },
        { id = "twin", category = "code", pattern = "seat" },
    ]""")
    status, out, _ = cli("check p")
    assert status == 1
    assert out.splitlines()[:4] == [
        "wide: should ignore 'free seat'",
        "narrow: is shadowed by wide on 'no seat'",
        "narrow: does not match 'full'",
        "twin: is shadowed by wide, which has the same conditions",
    ]


def test_rules_lists_those_in_force(cli, tmp_path):
    (tmp_path / "p").write_text(
        "disable = ['code.syntax']\nrule = [{ id = 'mine', category = 'data', exit_code = 3 }]"
    )
    out = cli("rules --policy p")[1]
    assert out.split()[:4] == ["mine", "user", "data", "count_and_retry"]
    assert "code.shape" in out and "code.syntax" not in out


def test_status_codes_can_be_chosen(cli):
    statuses = [
        cli(f"classify {log} --status-codes 202,1,75")[0] for log in ("bug", "reset", "ecc")
    ]
    assert statuses == [202, 1, 75]


@pytest.mark.parametrize(
    ("arguments", "verdict", "status"),
    [
        ("reset", "count_and_retry", 2),
        ("reset --status", "count_and_retry", 2),
        ("bug --status", "abort", 93),
    ],
)
def test_a_history_that_cannot_be_written_does_not_cost_the_verdict(
    cli, monkeypatch, arguments, verdict, status
):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    code, out, err = cli(f"classify {arguments} --history h")
    assert (code, out.split()[0]) == (status, verdict)
    assert err.startswith("failclass: h: No space left")


def test_a_repeated_policy_keeps_the_last_and_warns(cli, tmp_path):
    (tmp_path / "company").write_text("max_failures = 0")
    (tmp_path / "team").write_text("backoff = 1")
    status, _, err = cli("classify reset --status --policy company --policy team")
    assert status == 210
    assert "company is not" in err and "`extends` in team" in err
    assert cli("classify reset --status --policy company")[::2] == (93, "")


def test_the_launchers_own_kills(cli, tmp_path):
    (tmp_path / "victim").write_text(traceback("torch.OutOfMemoryError: CUDA out of memory."))
    assert cli("classify bug victim --status")[0] == 210
    assert cli("classify bug --peer-log victim --status")[0] == 93
    out = cli("classify --exit-code SIGKILL --stopped-for hang")[1]
    assert out.startswith("count_and_retry (hang)")


def test_more_memory_is_not_the_same_failure(cli):
    def ladder(history, sizes):
        command = f"classify --reason OOMKilled --status --history {history} --setup"
        return [cli(f"{command} {size}")[0] for size in sizes]

    assert ladder("same", (8, 8, 8)) == [210, 210, 93]
    assert ladder("more", (8, 16, 32)) == [210, 210, 210]
