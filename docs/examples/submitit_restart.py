import time

from failclass import adapters, classify


def run(executor, function, policy=None, history=None):
    while True:
        job = executor.submit(function)
        try:
            return job.results()
        except RuntimeError:  # submitit's FailedJobError or UncompletedJobError
            decision = classify(adapters.from_submitit(job, policy), policy, history)
            print(decision)
            if decision.verdict == "abort":
                raise
        history = decision.history
        executor.update_parameters(slurm_exclude=",".join(decision.exclude_hosts) or None)
        time.sleep(decision.delay)
