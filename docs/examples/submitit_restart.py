"""Submit a function with submitit until it succeeds, or failclass aborts: `run(executor, f)`."""

import subprocess
import time

from submitit import SlurmJob
from submitit.core.utils import FailedJobError

from failclass import classify
from failclass.adapters import from_submitit

ENDS = ("COMPLETED", "FAILED", "CANCELLED", "PREEMPTED", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY")
ENDS += ("NODE_FAIL", "BOOT_FAIL")


def in_queue(job):
    query = ["squeue", "-h", "-o", "%T", "-j", job.job_id]
    answer = subprocess.run(query, capture_output=True, text=True)
    if answer.returncode:  # Slurm has forgotten the job, or is down and may still have it.
        return "Invalid job id" not in answer.stderr
    return bool(answer.stdout.strip())


def wait(job):
    """`job.wait()` returns for a suspended job, and never for one that a preemption cancelled."""
    if not isinstance(job, SlurmJob):
        job.wait()
        return
    began = time.monotonic()
    while in_queue(job):
        time.sleep(min(1 + (time.monotonic() - began) / 20, 60))
    for _ in range(30):  # The accounts lag, if there are any.
        job.watcher.clear()
        if job.state.startswith(ENDS):
            break
        time.sleep(1)


def runtime_of(job):  # A clock here would add the time in the queue.
    query = ["sacct", "-nXP", "-o", "ElapsedRaw", "-j", job.job_id]
    seconds = subprocess.run(query, capture_output=True).stdout if isinstance(job, SlurmJob) else ""
    return int(seconds) if seconds.strip().isdigit() else None


def submit(executor, function, exclude, bad_hosts):
    if bad_hosts:
        executor.update_parameters(slurm_exclude=",".join([*exclude, *bad_hosts]))
        try:
            return executor.submit(function)
        except FailedJobError as refusal:  # Too few hosts are left. A bad one beats none.
            print(f"Submitting with no bad host left out: {refusal}")
        finally:
            executor.update_parameters(slurm_exclude=",".join(exclude) or None)
    return executor.submit(function)


def run(executor, function, policy=None, history=None, exclude=()):
    """`executor` is an AutoExecutor. Give your own `slurm_exclude` as the list `exclude`."""
    if exclude:
        executor.update_parameters(slurm_exclude=",".join(exclude))
    bad_hosts = ()
    while True:
        job = submit(executor, function, exclude, bad_hosts)
        wait(job)
        if not (left := from_submitit(job, policy, ended=True)):
            return job.results()
        decision = classify(left, policy, history, runtime=runtime_of(job))
        print(decision)
        if decision.verdict == "abort":
            raise FailedJobError(str(decision))
        history, bad_hosts = decision.history, decision.exclude_hosts
        time.sleep(decision.delay)
