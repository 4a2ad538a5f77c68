"""The submitit example and its adapter, against a real Slurm."""

import concurrent.futures
import os
import threading
import time

import pytest
from scripted_job import POLICY, Story, policy_in, runs, work
from slurm_cluster import PATIENCE, Cluster

from failclass import classify
from failclass.adapters import from_submitit

pytestmark = pytest.mark.launcher


@pytest.fixture(scope="module")
def cluster(importable, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("slurm"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(cluster.home / "slurm.conf"))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


def job_of(story, folder, cluster="slurm", **parameters):
    import submitit

    executor = submitit.AutoExecutor(folder / "logs", cluster=cluster)
    executor.update_parameters(timeout_min=60, **parameters)  # A short one reads as timed out.
    story.write(folder)

    def train():
        (folder / f"host-{os.environ.get('SLURM_JOB_ID')}").write_text(
            os.environ.get("SLURMD_NODENAME", "")
        )
        return work(folder, submitit.JobEnvironment().global_rank)

    return executor, train


def test_the_example(story, cluster, tmp_path, capsys):
    from submitit.core.utils import FailedJobError
    from submitit_restart import run

    try:
        results = run(*job_of(story, tmp_path), policy_in(tmp_path))
    except FailedJobError:
        results = None
    story.check(tmp_path, capsys.readouterr().out, results == ["done"])


def test_the_node_with_the_bad_gpu_is_left_out(cluster, tmp_path):
    from submitit_restart import run

    run(*job_of(Story("ecc finish", []), tmp_path), POLICY)
    assert sorted(path.read_text() for path in tmp_path.glob("host-*")) == ["n1", "n2"]


@pytest.mark.parametrize("where", ["slurm", "local"])
def test_the_reset_of_task_0_does_not_hide_the_bug_of_task_1(where, cluster, tmp_path):
    from submitit_restart import runtime_of

    executor, train = job_of(Story("reset+bug", []), tmp_path, where, tasks_per_node=2)
    job = executor.submit(train)
    assert "NameError" not in str(job.exception())
    assert (runtime_of(job) is not None) == (where == "slurm")
    decision = classify(from_submitit(job))
    assert (decision.verdict, decision.evidence.rank) == ("abort", 1)


@pytest.mark.parametrize(
    ("actions", "verdict"), [("wait+bug", "abort"), ("wait+kill", "count_and_retry")]
)
def test_tasks_that_srun_killed(actions, verdict, cluster, tmp_path):
    options = {"tasks_per_node": 2, "slurm_srun_args": ["--kill-on-bad-exit"]}
    executor, train = job_of(Story(actions, []), tmp_path, **options)
    job = executor.submit(train)
    cluster.wait("the job's end", lambda: job.done(force_check=True))
    decision = classify(from_submitit(job))
    assert (decision.verdict, decision.warnings) == (verdict, ())


def test_a_preemption_that_submitit_requeued_does_not_excuse_the_next_run(cluster, tmp_path):
    executor, train = job_of(Story("wait kill", []), tmp_path)
    job = executor.submit(train)
    cluster.wait("the job's start", (tmp_path / "run-0-0").exists)
    cluster.run("scancel", "--signal=USR2", job.job_id)  # Slurm's notice.
    cluster.wait("the second run", (tmp_path / "run-0-1").exists)
    cluster.wait("the job's end", lambda: job.done(force_check=True))
    assert "this job is preempted" in job.stderr()
    assert classify(from_submitit(job)).verdict == "count_and_retry"


def test_a_lost_node_is_free(cluster, tmp_path):
    options = {"slurm_partition": "slow", "slurm_additional_parameters": {"no-requeue": True}}
    executor, train = job_of(Story("wait", []), tmp_path, **options)
    job = executor.submit(train)
    cluster.wait("the job's start", (tmp_path / "run-0-0").exists)
    cluster.set_node("slow", "DOWN")
    cluster.wait("the job's end", lambda: job.done(force_check=True))
    decision = classify(from_submitit(job))
    assert (decision.verdict, decision.category) == ("retry", "hardware")


def in_background(story, folder, **parameters):
    from submitit_restart import run

    future = concurrent.futures.Future()
    arguments = (*job_of(story, folder, **parameters), POLICY)
    threading.Thread(target=lambda: future.set_result(run(*arguments)), daemon=True).start()
    return future


def jobs_in(folder):
    return [path.name.removeprefix("host-") for path in folder.glob("host-*")]


def test_a_suspended_job_is_not_submitted_again(cluster, tmp_path):
    import submitit

    future = in_background(Story("linger finish", []), tmp_path)
    cluster.wait("the job's start", (tmp_path / "run-0-0").exists)
    (number,) = jobs_in(tmp_path)
    cluster.run("scontrol", "suspend", number)
    job = submitit.SlurmJob(tmp_path / "logs", number)
    cluster.wait("submitit's mistake", lambda: job.done(force_check=True))
    with pytest.raises(ValueError, match="has not ended"):
        from_submitit(job)
    time.sleep(5)
    cluster.run("scontrol", "resume", number)
    (tmp_path / "leave").touch()
    assert (future.result(PATIENCE), runs(tmp_path)) == (["done"], 1)


def test_a_preemption_with_no_requeue_is_free(cluster, tmp_path, capsys):
    options = {"slurm_additional_parameters": {"nodelist": "n1"}}
    future = in_background(Story("wait finish", []), tmp_path, **options)
    cluster.wait("the job's start", (tmp_path / "run-0-0").exists)
    cluster.preempt()
    assert (future.result(PATIENCE), len(jobs_in(tmp_path))) == (["done"], 2)
    assert "retry (preemption)" in capsys.readouterr().out


def test_the_last_host_is_not_excluded(cluster, tmp_path):
    from submitit_restart import run

    assert run(*job_of(Story("ecc finish", []), tmp_path), POLICY, exclude=["n2"]) == ["done"]
    assert [path.read_text() for path in tmp_path.glob("host-*")] == ["n1", "n1"]
