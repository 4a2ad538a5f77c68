import subprocess
import time

from submitit import SlurmJob

from failclass import adapters, classify


def runtime_of(job):  # A clock here would add the time in the queue.
    query = ["sacct", "-nXP", "-o", "ElapsedRaw", "-j", job.job_id]
    seconds = subprocess.run(query, capture_output=True).stdout if isinstance(job, SlurmJob) else ""
    return int(seconds) if seconds.strip().isdigit() else None


def run(executor, function, policy=None, history=None):
    while True:
        job = executor.submit(function)
        try:
            return job.results()
        except RuntimeError:  # submitit's FailedJobError or UncompletedJobError
            left = adapters.from_submitit(job, policy)
            decision = classify(left, policy, history, runtime=runtime_of(job))
            print(decision)
            if decision.verdict == "abort":
                raise
        history = decision.history
        executor.update_parameters(slurm_exclude=",".join(decision.exclude_hosts) or None)
        time.sleep(decision.delay)
