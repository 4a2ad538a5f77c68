"""Let failclass decide the restarts of Ray Tune's trials. It uses private hooks of Ray 2.61.0."""

import time

from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial

from failclass import classify
from failclass.adapters import from_ray

native_error, native_status = Trial.handle_error, Trial.set_status
native_add = TuneController._maybe_add_actors
native_schedule = TuneController._schedule_trial_actor
native_reuse = TuneController._maybe_reuse_cached_actor


def restart_by_cause(policy=None):
    """Call this before `Tuner.fit()`. It applies to every trial in this process."""
    last, since, due, waiting = {}, {}, {}, set()

    def set_status(trial, status):
        native_status(trial, status)
        since[trial.trial_id] = time.monotonic()

    def handle_error(trial, error):
        native_error(trial, error)
        key, progress = trial.trial_id, trial.last_result.get("training_iteration")
        history = last[key].history if key in last else None
        runtime = time.monotonic() - since[key] if trial.status == Trial.RUNNING else None
        decision = classify(from_ray(error), policy, history, progress=progress, runtime=runtime)
        last[key], due[key] = decision, time.monotonic() + decision.delay
        print(f"{trial}: {decision}")

    def is_due(trial):
        return time.monotonic() >= due.get(trial.trial_id, 0)

    # A sleep would stop all trials. So this one stays PENDING, and gets no actor until it is due.
    def schedule(controller, trial):
        if is_due(trial):
            native_schedule(controller, trial)
        else:
            waiting.add(trial)

    def reuse(controller, trial):
        return is_due(trial) and native_reuse(controller, trial)

    def add_actors(controller):
        for trial in list(filter(is_due, waiting)):
            waiting.remove(trial)
            if trial in controller._pending_trials and trial not in controller._trial_to_actor:
                native_schedule(controller, trial)
        native_add(controller)
        if waiting and not controller._trial_to_actor:
            time.sleep(0.1)  # With no actor to wait for, Tune's loop would spin.

    Trial.set_status, Trial.handle_error = set_status, handle_error
    Trial.should_recover = lambda trial: last[trial.trial_id].verdict != "abort"
    TuneController._maybe_add_actors = add_actors
    TuneController._schedule_trial_actor = schedule
    TuneController._maybe_reuse_cached_actor = reuse
