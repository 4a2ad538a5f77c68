"""What an attempt earned: a full budget, or full patience."""

from __future__ import annotations

from .._history import Counters
from .state import Case, State
from .terms import OUTSIDE

_HEALTHY_RUN = 3600
_QUICK_DEATH = 300
_MAX_REFILLS = 100  # A long run is no proof of progress, and every life without any must end.
_SAME_LENGTH = 1.25
_MUCH_LONGER = 2
_LONGEST = 1e7  # Seconds. A bound on the digits keeps the history small.


def credit(case: Case, state: State) -> State:
    run = case.run
    if run.setup is not None and run.setup != state.counters.setup:
        state = state.counting(setup=run.setup, worked=False, last=None, sightings={}, lasted={})
    before, runtime = state.counters, round(min(max(run.runtime or 0, 0), _LONGEST), 2)
    advanced, healthy = _advanced(case, before), runtime >= _HEALTHY_RUN
    if advanced:
        state = _refilled(state).counting(refills=0, progress=run.progress or before.progress)
    elif healthy and run.progress is None and _earns_a_refill(case, before, runtime):
        spent = bool(before.failures or before.free.keys() - {"preemption"})
        state = _refilled(state).counting(refills=before.refills + spent)
    if advanced or runtime >= _QUICK_DEATH:
        state = state.counting(streak=0, preemptions=0)
    return after(state, runtime).counting(
        attempts=before.attempts + 1,
        streak=state.counters.streak + (not case.preempted),
        preemptions=state.counters.preemptions + case.preempted,
        probes=0,
        worked=before.worked or advanced or healthy,
        first_step=max(filter(None, (before.first_step, run.first_step)), default=None),
        last=case.key,
        runtime=runtime,
    )


def after(state: State, seconds: float) -> State:
    """Let time pass for every failure that has been seen."""
    lasted = state.counters.lasted.items()
    return state.counting(lasted={key: round(min(t + seconds, _LONGEST), 2) for key, t in lasted})


def _advanced(case: Case, before: Counters) -> bool:
    """In a log, only the first step tells: a job that starts from zero may die a little later."""
    run = case.run
    if run.progress is not None:
        return run.progress > before.progress
    return bool(run.first_step and before.first_step and run.first_step > before.first_step)


def _earns_a_refill(case: Case, before: Counters, runtime: float) -> bool:
    """A healthy run does, unless it only went the same way to the same error again."""
    if before.refills >= _MAX_REFILLS:
        return False
    if case.key != before.last or case.preempted:
        return True
    if case.blame.category in OUTSIDE or not case.blame.fingerprint:  # These strike at any time.
        return max(runtime, before.runtime) > _SAME_LENGTH * min(runtime, before.runtime)
    return runtime > _MUCH_LONGER * before.runtime


def _refilled(state: State) -> State:
    return state.counting(failures=0, free={}, sightings={}, lasted={})
