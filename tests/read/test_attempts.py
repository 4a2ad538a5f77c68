"""Logs that hold several attempts."""

import pytest
from samples import MISSING, decide, steps, traceback

BUG = traceback(MISSING)
BANNER = "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default\n"
SIGNALLED = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT T DUE TO PREEMPTION ***\n"


def failed(when="0301 10:00:09"):
    return f"E{when}.000000 7 api.py:1] failed (exitcode: 1) local_rank: 0 (pid: 9)\n"


def exited(task):
    return f"srun: error: n1: task {task}: Exited with exit code 1\n"


def at(when, text):
    return "".join(f"I{when}.000000 7 run.py:1] {line}" for line in text.splitlines(True))


@pytest.mark.parametrize(
    "after",
    [
        BANNER,
        failed() + steps(2),
        failed() + "step 1 loss 2\n" * 9,
        exited(0) + exited(0),
        exited(0) + "srun: Terminating StepId=7.0\n" + exited(0),
        exited(0) + "bye\n" + exited(1),
        failed() + failed("0301 13:00:09"),
        failed() + at("0301 10:00:08", BANNER) + steps(9),
        failed() + at("0301 09:00:00", steps(9)),
    ],
    ids=range(9),
)
def test_one_attempt(after):
    assert decide(BUG + after).verdict == "abort"


@pytest.mark.parametrize(
    "after",
    [
        failed() + steps(3),
        exited(0) + "starting\n" + exited(0),
        exited(0) + exited(1) + "starting\n" + exited(1),
        failed() + failed("0301 13:00:10"),
        failed()
        + failed("0301 10:00:10").replace("E0301 10:00:10.000000", "")
        + failed("0302 10:00:00"),
        failed() + at("0301 10:00:09", steps(3)),
        failed() + at("0301 09:00:00", BANNER) + at("0301 11:00:00", steps(3)),
        failed("1231 23:00:00") + at("0101 01:00:00", steps(3)),
    ],
    ids=range(8),
)
def test_a_guessed_boundary_makes_the_earlier_bug_doubtful(after):
    decision = decide(BUG + after)
    assert (decision.verdict, decision.evidence.text) == ("count_and_retry", MISSING)
    assert "earlier attempt" in decision.reason


@pytest.mark.parametrize("boundary", [failed() + BANNER, failed() + steps(3), exited(0)])
def test_the_last_attempts_bug_aborts(boundary):
    assert decide(BUG + boundary + BUG + exited(0)).verdict == "abort"


def test_an_earlier_attempts_report_excuses_no_kill_of_the_last():
    assert decide(failed() + BANNER + BUG, exit_code=-9).verdict == "count_and_retry"


def test_a_job_may_run_on_for_a_while_after_slurms_signal():
    assert [decide(SIGNALLED + steps(n)).verdict for n in (20, 21)] == ["retry", "count_and_retry"]
