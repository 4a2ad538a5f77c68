"""With only its logs, a job has failed where they show it."""

import gzip

import pytest
from samples import OOM, PREEMPTED, RESET, TYPO, steps, traceback

MODULE = "ERROR: Unable to locate a modulefile for 'gcc/9'\n"
STARTED = "submitit INFO (2026-01-01 10:00:00,000) - Starting with JobEnvironment(job_id=1)\n"
FINISHED = "submitit INFO (2026-01-01 11:00:00,000) - Job completed successfully\n"
LSF = "Sender: LSF System <lsf@n1>\n\n{}\n\nThe output (if any) follows:\n" + steps(300)
CASES = {
    "work that just ends": (steps(20), "", "no_sign"),
    "warnings": (
        steps(20),
        "UserWarning: the option is not known, and cannot be used\n",
        "no_sign",
    ),
    "a metric": ("test error: 0.25\n0 failed\n", "", "no_sign"),
    "an error that it outlived": (traceback(RESET) + steps(20), "", "no_sign"),
    "a complaint, and work in the other stream": (steps(200), MODULE, "no_sign"),
    "a complaint, and no work": ("starting\n", MODULE, "failed"),
    "a script's last word": ("", "ERROR: conda is gone\n", "failed"),
    "an exception after work": (steps(200), traceback(OOM), "failed"),
    "a script that says done anyway": (steps(200) + "Done\n", traceback(TYPO), "failed"),
    "a notice, and a long epilogue": ("", PREEMPTED + "\n" + "node report\n" * 200, "failed"),
    "submitit finished after a signal": (STARTED + FINISHED, PREEMPTED, "succeeded"),
    "submitit did not finish": (STARTED, PREEMPTED, "failed"),
    "LSF's success": (LSF.format("Successfully completed."), MODULE, "succeeded"),
    "LSF's exit code": (LSF.format("Exited with exit code 3."), "", "failed"),
    "an epilogue's exit code": (steps(5) + "   Exit Status:        2\n", "", "failed"),
    "an epilogue's state": (steps(5) + "State: COMPLETED (exit code 0)\n", "", "succeeded"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_outcome_is_what_the_logs_show(operator, case):
    out, err, outcome = CASES[case]
    operator.write({"logs/a.out.gz": gzip.compress(out.encode()), "logs/a.err": err})
    (row,) = operator.report("logs")["rows"]
    assert row["outcome"] == outcome


def test_jobs_with_no_sign_are_shown_apart_and_give_no_draft(operator):
    operator.write({"logs/a.log": "the mesh is not small\n", "logs/b.log": traceback(TYPO)})
    screen = operator.screen("logs")
    assert screen.startswith("2 jobs, 1 failed attempt. No sign of failure: 1 job.")
    assert "without a word):\n  logs/a.log" in screen
    assert operator.screen("logs", "--drafts") == ""


def test_a_quote_comes_with_the_file_that_it_is_from(operator):
    operator.write({"a.log": "", "b.out": "", "b.err": "loading the mesh\n"})
    lines = [{"job": "a", "log": "a.log"}, {"job": "b", "log": ["b.out", "b.err"]}]
    (group,) = operator.replay(lines)["no_cause"]
    assert (group["job"], group["file"], group["sample"]) == ("b", "b.err", "loading the mesh")
    assert "such as b.err:  loading the mesh" in operator.screen("jobs.jsonl")
