"""Where the jobs have an order, the report says what a fleet adds."""

import pytest
from samples import ECC, TYPO, traceback


@pytest.fixture(autouse=True)
def logs(operator):
    operator.write({"bug": traceback(TYPO), "ecc": traceback(ECC)})
    operator.write({"key": traceback("KeyError: 'label'")})


def job(number, log=None, **more):
    ending = {"log": log, "exit_code": 1} if log else {"exit_code": 0}
    times = {"started": 30 * number, "runtime": 10}
    return {"job": f"j{number}", "group": "sweep", **times, **ending, **more}


def test_a_sweep_with_one_bug_is_held_and_so_is_its_healthy_job(operator):
    lines = [*(job(n, "bug") for n in range(10)), job(10), job(11, "bug", group="other")]
    report = operator.replay(lines[::-1])
    fleet = report["fleet"]
    assert (fleet["held_groups"], fleet["attempts_saved"]) == ([{"group": "sweep", "jobs": 8}], 7)
    assert (fleet["wrongly_held"], fleet["jobs_with_assumed_times"]) == (["j10"], 0)
    assert [row["job"] for row in report["rows"] if not row["fleet"]] == ["j0", "j1", "j11", "j2"]
    screen = operator.screen("jobs.jsonl")
    assert "Saved: 7 attempts" in screen and "1 job\n    j10" in screen and "assumed" not in screen


def test_jobs_that_had_all_started_are_not_held(operator):
    fleet = operator.replay([job(n, "bug", runtime=3600) for n in range(10)])["fleet"]
    assert (fleet["jobs"], fleet["held"], fleet["attempts_saved"]) == (10, 0, 0)


def test_a_new_setup_is_not_held(operator):
    lines = [*(job(n, "bug", setup="v1") for n in range(3)), job(3, setup="v2")]
    assert operator.replay(lines)["fleet"]["held"] == 0


def test_restarts_that_never_ran_are_counted_apart(operator):
    fleet = operator.replay([job(n, "key") for n in range(20)])["fleet"]
    assert fleet["restarts_saved"] >= fleet["attempts_saved"] == fleet["held"] > 0


def test_job_ids_give_the_order_and_the_report_says_that_times_are_assumed(operator):
    operator.write({f"logs/slurm-500_{task}.out": traceback(TYPO) for task in range(1, 12)})
    ran = [row["job_id"] for row in operator.report("logs")["rows"] if not row["fleet"]]
    assert ran == ["500_1", "500_2", "500_3"]
    assert "Times are assumed for 11 jobs" in operator.screen("logs")


def test_a_bad_host_is_named_with_what_ran_on_it_later(operator):
    healthy = [job(n, host=f"gpu-{n}") for n in range(20)]
    later = [job(20, "ecc", host="gpu-7"), job(21, "ecc", host="gpu-7"), job(22, host="gpu-7")]
    fleet = operator.replay(healthy + later)["fleet"]
    assert fleet["bad_hosts"] == ["gpu-7"]
    assert (fleet["failures_on_bad_hosts"], fleet["successes_on_bad_hosts"]) == (1, 1)


def test_a_job_that_only_its_groups_success_keeps_alive(operator):
    late = [job(1, "key", started=at) for at in (100, 400)]
    report = operator.replay([job(0), *late, job(1, started=900)])
    assert (report["fleet"]["rescued"], report["fleet"]["lost"]) == (["j1"], [])


def test_with_no_order_there_is_no_fleet(operator):
    assert operator.replay([job(n, "bug", started=None) for n in range(5)])["fleet"] is None
