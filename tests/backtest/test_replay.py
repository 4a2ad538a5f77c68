"""An operator exports last month's attempts, and asks what failclass would have done."""

import json
import shutil
from pathlib import Path

import pytest
from samples import ECC, MISSING, OOM, PREEMPTED, RESET, TYPO, traceback

from failclass import Failure
from failclass.files import scan_file

FIXTURES = Path(__file__).parents[1] / "fixtures"
HALF_AN_HOUR_ON_8 = {"runtime": 1800, "gpus": 8}


@pytest.fixture(autouse=True)
def logs(operator):
    errors = {"bug": TYPO, "ecc": ECC, "missing": MISSING, "oom": OOM, "reset": RESET}
    operator.write({name: traceback(error) for name, error in errors.items()})
    operator.write({"preempted": PREEMPTED})


def failed(log, job="a", **more):
    return {"job": job, "log": log, "exit_code": 1, **HALF_AN_HOUR_ON_8, **more}


def succeeded(job="a", **more):
    return {"job": job, "succeeded": True, **more}


def saved(report):
    return report["outcomes"]["attempts_saved"], report["outcomes"]["gpu_hours_saved"]


def test_a_bug_that_was_restarted_three_times_shows_what_an_abort_saves(operator):
    report = operator.replay([failed("bug")] * 4)
    assert (report["jobs"], report["verdicts"]["abort"], saved(report)) == (1, 1, (3, 12))
    assert "3 attempts in 1 job, 12.0 GPU hours" in operator.screen("jobs.jsonl")


def test_a_job_that_recovered_after_an_abort_is_the_first_news(operator):
    report = operator.replay(
        [failed("missing"), failed("missing"), succeeded(), failed("reset", "b"), succeeded("b")]
    )
    (wrong,) = report["outcomes"]["aborted_but_succeeded"]
    assert (wrong["job"], wrong["attempt"], wrong["succeeded_at"]) == ("a", 1, 3)
    assert (wrong["cause"], saved(report)) == (MISSING, (0, 0))
    assert "later succeeded: 1 job\n  a: " in operator.screen("jobs.jsonl").split("\n\n")[1]


def test_a_success_after_a_fix_is_marked_and_listed_last(operator):
    fixed = [failed("bug", setup="v1"), succeeded(setup="v2")]
    report = operator.replay([*fixed, failed("missing", "b", setup="v1"), succeeded("b")])
    rows = report["outcomes"]["aborted_but_succeeded"]
    assert [(row["job"], row["setup_changed"]) for row in rows] == [("b", False), ("a", True)]


def test_history_carries_from_attempt_to_attempt(operator):
    report = operator.replay([failed("reset")] * 7 + [succeeded()])
    (wrong,) = report["outcomes"]["aborted_but_succeeded"]
    assert (wrong["attempt"], wrong["basis"]) == (6, "budget")
    assert ", budget" in operator.screen("jobs.jsonl")
    advancing = [failed("reset", progress=step) for step in range(1, 6)]
    assert operator.replay(advancing)["verdicts"]["abort"] == 0


def test_a_ladder_of_memory_sizes_is_not_the_same_failure(operator):
    ladder = [failed("oom", setup=size) for size in ("8G", "16G", "32G")]
    assert operator.replay(ladder)["verdicts"]["abort"] == 0
    assert operator.replay([failed("oom")] * 3)["verdicts"]["abort"] == 1


def test_the_launchers_own_kills_are_replayed_as_such(operator):
    operator.write({"ours.toml": "[[rule]]\nid = 'ours'\ncategory = 'hang'\nstopped_for = 'hang'"})
    killed = {"job": "a", "exit_code": "SIGKILL", "stopped_for": "hang"}
    assert operator.replay([killed], "--policy=ours.toml")["categories"] == {"hang": 1}


@pytest.mark.parametrize(
    "later",
    [
        {"job": "a", "log": "bug", **HALF_AN_HOUR_ON_8},
        failed("reset", progress=500),
        failed("preempted"),
        failed("deleted"),
        '{"job": "a", "succeeded": tr',
    ],
    ids=["no outcome", "it advanced", "it was preempted", "its log is gone", "a broken line"],
)
def test_no_saving_is_claimed_for_a_job_that_might_have_recovered(operator, later):
    report = operator.replay([failed("bug"), failed("bug"), later])
    assert (saved(report), report["outcomes"]["aborts_unproven"]) == ((0, 0), 1)


def test_attempts_with_a_new_setup_would_have_run_anyway(operator):
    lines = [failed("bug", setup=commit) for commit in ("v1", "v1", "v2", "v2")]
    assert saved(operator.replay(lines)) == (1, 4)


def test_gpu_hours_are_never_guessed(operator):
    report = operator.replay([failed("bug"), failed("bug", gpus=None)])
    assert (saved(report), report["outcomes"]["attempts_without_gpu_hours"]) == ((1, 0), 1)
    assert "saved: 1 attempt in 1 job\n" in operator.screen("jobs.jsonl")


def test_a_lost_log_does_not_hide_a_wrong_abort(operator):
    report = operator.replay([failed("bug"), failed("deleted"), succeeded(), failed("gone", "b")])
    assert len(report["outcomes"]["aborted_but_succeeded"]) == 1
    assert (report["jobs"], report["left_out"], report["problem_count"]) == (1, 1, 2)


def test_exit_code_0_is_a_success_unless_the_line_says_otherwise(operator):
    masked = failed("bug", "b", exit_code=0, succeeded=False)
    report = operator.replay([{"job": "a", "exit_code": 0}, masked])
    assert (report["jobs"], report["never_failed"], report["failed_attempts"]) == (2, 1, 1)


def test_a_name_that_is_used_again_after_a_success_is_reported(operator):
    report = operator.replay([failed("reset"), succeeded(), failed("bug")])
    assert report["categories"] == {"network": 1}
    assert "attempt 2 succeeded" in report["problems"][0]


def test_a_host_that_keeps_failing_stands_out(operator):
    bad = [failed("ecc", job, host="gpu-7") for job in "abc"]
    one_job = [failed("ecc", "d", host="gpu-8")] * 2
    innocent = [failed("bug", job, host="gpu-9") for job in "ef"]
    assert operator.replay(bad + one_job + innocent)["hosts"] == [
        {"host": "gpu-7", "jobs": 3, "excluded": 3, "categories": ["hardware"]}
    ]


def test_each_worker_may_have_its_own_facts(operator):
    def workers(host):
        return [{"path": "reset", "host": host}, {"path": "ecc", "host": "gpu-7", "exit_code": 1}]

    report = operator.replay([{"job": job, "logs": workers("gpu-1")} for job in "ab"])
    assert [row["host"] for row in report["hosts"]] == ["gpu-7"]
    assert report["outcomes"]["jobs"] == 2


def test_records_and_findings_stand_in_for_logs(operator):
    shutil.copy(FIXTURES / "slurm/time-limit.sacct.txt", "sacct")
    shutil.copy(FIXTURES / "kubernetes/oomkilled.pod.json", "pod")
    operator.write({"found.json": json.dumps([scan_file("reset").to_dict()])})
    report = operator.replay(
        [
            {"job": 1, "record": "sacct", "from": "slurm"},
            {"job": 2, "record": "pod", "from": "kubernetes"},
            {"job": 3, "record": Failure(log=traceback(TYPO)).to_dict()},
            {"job": 4, "findings": [scan_file("ecc").to_dict()]},
            {"job": 5, "findings": "found.json"},
            {"job": 6, "preempted": True},
            {"job": 7, "record": "bug"},
        ]
    )
    expected = ["time_limit", "memory", "code", "hardware", "network", "preemption"]
    assert report["categories"] == dict.fromkeys(expected, 1)
    assert [text.split(":")[0] for text in report["problems"]] == ["bug"]


def test_findings_and_outcomes_from_two_manifests_are_joined(operator):
    found = [{"job": 7, "attempt": 1, "findings": scan_file(n).to_dict()} for n in ("reset", "bug")]
    operator.write({"found.jsonl": "\n".join(map(json.dumps, found))})
    report = operator.replay([succeeded("7", attempt=2)], "found.jsonl")
    assert report["failed_attempts"] == 1
    assert [row["cause"] for row in report["outcomes"]["aborted_but_succeeded"]] == [TYPO]


def test_against_shows_what_a_stricter_policy_would_cost(operator):
    operator.write({"strict.toml": "max_failures = 1"})
    lines = [failed("reset"), failed("reset"), succeeded(), failed("bug", "b")]
    (row,) = operator.replay(lines, "--against=strict.toml")["against"]["differences"]
    assert (row["job"], row["attempt"], row["later_succeeded"]) == ("a", 2, True)
    assert (row["policy"]["verdict"], row["against"]["verdict"]) == ("count_and_retry", "abort")
    assert "a, attempt 2: count_and_retry" in operator.screen("jobs.jsonl", "--against=strict.toml")


def test_other_rules_read_the_logs_again_but_cannot_judge_old_findings(operator):
    rule = "[[rule]]\nid = 'ours'\nverdict = 'abort'\npattern = 'closed by peer'"
    operator.write({"new.toml": rule})
    lines = [failed("reset"), {"job": "b", "findings": scan_file("bug").to_dict()}]
    against = operator.replay(lines, "--against=new.toml")["against"]
    assert [row["against"]["rule"] for row in against["differences"]] == ["ours"]
    assert against["not_compared"] == 1
    assert operator.replay(lines, "--policy=new.toml")["warnings"][0]["job"] == "b"


def at(second):
    return {"started": f"2026-03-01T10:{second // 60:02}:{second % 60:02}Z", "runtime": 2}


def test_attempts_that_a_delay_would_have_waited_out_are_not_charged(operator):
    burst = [failed("reset", **at(second)) for second in range(0, 24, 3)]
    outcomes = operator.replay([*burst, succeeded(**at(600))])["outcomes"]
    assert (outcomes["aborted_but_succeeded"], outcomes["at_risk"]) == ([], [])
    assert outcomes["attempts_waited_out"] == 5
    untimed = [line | {"started": None} for line in burst]
    assert operator.replay([*untimed, succeeded()])["outcomes"]["aborted_but_succeeded"]


@pytest.mark.parametrize(("success", "jobs"), [(100, []), (900, ["a"])])
def test_a_success_that_came_after_the_patience_had_run_out_is_shown(operator, success, jobs):
    operator.write({"key": traceback("KeyError: 'label'")})
    report = operator.replay([failed("key", **at(0)), succeeded(**at(success))])
    assert [row["job"] for row in report["outcomes"]["at_risk"]] == jobs
    assert ("minutes before it" in operator.screen("jobs.jsonl")) == bool(jobs)
