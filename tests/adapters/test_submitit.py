"""`from_submitit`, on stand-ins for its jobs. tests/launchers runs the real thing."""

from types import SimpleNamespace

import pytest

from failclass import Policy, Rule, classify
from failclass.adapters import from_submitit

DASHES = "-" * 22
BUG = "NameError: name 'lossess' is not defined"
RESET = "ConnectionResetError: [Errno 104] Connection reset by peer"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
REQUEUE = """\
submitit WARNING (2026-01-01 10:00:00,654) - Caught signal SIGUSR2 on n1: this job is preempted.
slurmstepd: error: *** JOB 8 ON n1 CANCELLED AT 2026-01-01T10:00:00 DUE TO JOB REQUEUE ***
"""


@pytest.fixture
def job(tmp_path):
    def task(rank, raised=None, killed=False, stderr=None, stdout=None):
        files = {"stderr": stderr, "stdout": stdout, "result_pickle": None if killed else ""}
        paths = {name: tmp_path / f"{rank}.{name}" for name in files}
        for name, text in files.items():
            if text is not None:
                paths[name].write_text(text)

        def exception():
            assert not killed, "submitit would wait for the result"
            return raised and RuntimeError(
                f"Job (task={rank}) failed during processing with trace:\n{DASHES}\n"
                'Traceback (most recent call last):\n  File "train.py", line 3, in train\n'
                f"    step()\n{raised}\n\n{DASHES}\nYou can check full logs with 'job.stderr(0)'"
            )

        return SimpleNamespace(paths=SimpleNamespace(**paths), exception=exception)

    def make(*tasks, state="FAILED", nodes="n1", done=True):
        info = {"JobID": "8", "State": state, "NodeList": nodes} if state else {"jobState": "x"}
        made = [task(rank, **facts) for rank, facts in enumerate(tasks)]
        return SimpleNamespace(
            num_tasks=len(made), task=made.__getitem__, done=lambda: done, get_info=lambda: info
        )

    return make


@pytest.mark.parametrize("state", ["FAILED", "RUNNING", None])
def test_every_task_is_read(job, state):
    decision = classify(from_submitit(job({"raised": RESET}, {}, {"raised": BUG}, state=state)))
    assert (decision.verdict, decision.evidence.rank, decision.warnings) == ("abort", 2, ())


def test_only_the_traceback_is_taken_from_the_error(job):
    (failure,) = from_submitit(job({"raised": BUG}, state=None))
    assert failure.log.startswith("Traceback")
    assert failure.log.rstrip().endswith(BUG)


def test_success_gives_no_failure(job):
    assert from_submitit(job({"stderr": BUG}, {}, state="COMPLETED")) == []


@pytest.mark.parametrize(("nodes", "hosts"), [("n1", ("n1",)), ("n[1-2]", ()), ("a,b", ())])
def test_a_host_is_named_only_in_a_job_on_one_node(job, nodes, hosts):
    decision = classify(from_submitit(job({"raised": ECC}, nodes=nodes)))
    assert (decision.verdict, decision.exclude_hosts) == ("retry", hosts)


@pytest.mark.parametrize("stream", ["stderr", "stdout"])
def test_a_killed_task_is_read_from_its_log_with_the_policy(job, stream):
    policy = Policy(rules=[Rule(id="mine", category="data", pattern="shard 7 is gone")])
    killed = job({"stderr": ""}, {"killed": True, stream: "shard 7 is gone\n"})
    decision = classify(from_submitit(killed, policy), policy)
    assert (decision.rule, decision.evidence.rank, decision.warnings) == ("mine", 1, ())


def test_srun_reports_the_crash_of_another_task_in_the_log_of_task_0(job):
    first = {"stderr": "srun: error: n1: task 1: Segmentation fault\n"}
    decision = classify(from_submitit(job(first, {"killed": True, "stderr": ""})))
    assert decision.category == "crash"
    assert decision.evidence.rank != 0


def test_the_runs_before_a_requeue_are_not_evidence(job):
    log = f"{BUG}\n{REQUEUE}srun: error: n1: task 0: Segmentation fault\n"
    decision = classify(from_submitit(job({"killed": True, "stderr": log})))
    assert (decision.category, decision.evidence.line) == ("crash", 4)


@pytest.mark.parametrize(
    ("state", "nodes", "log", "category"),
    [
        ("NODE_FAIL", "n1", "", "hardware"),
        ("OUT_OF_MEMORY", "n1", "", "memory"),
        ("CANCELLED by 1000", "n1", "", "cancelled"),
        ("CANCELLED by 0", "None assigned", None, "cancelled"),
        ("CANCELLED by 0", "n1", "slurmstepd: error: Exceeded job memory limit\n", "memory"),
    ],
)
def test_slurms_state_is_evidence(job, state, nodes, log, category):
    ended = job({"killed": True, "stderr": log}, state=state, nodes=nodes)
    assert classify(from_submitit(ended)).category == category


def test_a_missing_log_is_a_warning(job):
    decision = classify(from_submitit(job({"killed": True})))
    assert decision.verdict == "count_and_retry"
    assert "0.stdout" in decision.warnings[0]


def test_wrong_arguments_are_refused(job):
    with pytest.raises(TypeError, match="takes a submitit Job, not RuntimeError"):
        from_submitit(RuntimeError())
    with pytest.raises(ValueError, match="has not ended"):
        from_submitit(job({}, done=False))


@pytest.mark.parametrize("state", ["SUSPENDED", "STOPPED", "REQUEUE_HOLD", "RESIZING"])
def test_a_job_that_submitit_takes_for_done_may_still_run(job, state):
    with pytest.raises(ValueError, match="has not ended"):
        from_submitit(job({"killed": True}, state=state))


def test_a_preempted_job_has_ended_though_submitit_waits(job):
    preempted = job({"killed": True, "stderr": ""}, state="PREEMPTED", done=False)
    assert classify(from_submitit(preempted)).verdict == "retry"


def test_the_caller_may_know_of_an_end_that_no_accounts_show(job):
    killed = job({"killed": True, "stderr": ECC}, state=None, done=False)
    assert classify(from_submitit(killed, ended=True)).category == "hardware"


def test_a_completed_jobs_result_is_waited_for(job):
    completed = job({"killed": True}, state="COMPLETED")
    task = completed.task(0)
    task.exception = task.paths.result_pickle.touch
    assert from_submitit(completed) == []
