import time

from ray.tune.experiment import Trial

from failclass import classify
from failclass.adapters import from_ray


def restart_by_cause(policy=None, native=Trial.handle_error, native_status=Trial.set_status):
    last, since = {}, {}

    def set_status(trial, status):
        native_status(trial, status)
        since[trial.trial_id] = time.monotonic()

    # No delay: Tune cannot put a trial off, and a sleep here would stop all the others.
    def handle_error(trial, error):
        native(trial, error)
        key, progress = trial.trial_id, trial.last_result.get("training_iteration")
        history = last[key].history if key in last else None
        runtime = time.monotonic() - since[key] if trial.status == Trial.RUNNING else None
        last[key] = classify(from_ray(error), policy, history, progress=progress, runtime=runtime)
        print(f"{trial}: {last[key]}")

    Trial.set_status, Trial.handle_error = set_status, handle_error
    Trial.should_recover = lambda trial: last[trial.trial_id].verdict != "abort"
