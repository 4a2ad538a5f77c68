from ray.tune.experiment import Trial

from failclass import classify
from failclass.adapters import from_ray


def restart_by_cause(policy=None, native=Trial.handle_error):
    last = {}

    def handle_error(trial, error):
        native(trial, error)
        history = last[trial.trial_id].history if trial.trial_id in last else None
        progress = trial.last_result.get("training_iteration")
        last[trial.trial_id] = classify(from_ray(error), policy, history, progress=progress)
        print(f"{trial}: {last[trial.trial_id]}")

    Trial.handle_error = handle_error
    Trial.should_recover = lambda trial: last[trial.trial_id].verdict != "abort"
