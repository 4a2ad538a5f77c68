"""How long to wait: the back-off, or as much more as patience or the service asks for."""

from __future__ import annotations

import hashlib
import math

from .._values import Verdict
from .credit import after
from .state import Case, State, duration, failures_left
from .terms import terms_of

_GROWTH = 4  # Each restart comes this many times as late after the first failure as the one before.
_FIRST_OF_TWO_RESTARTS = 90
_JITTER = 1.25
_LONGEST_FREE_BACKOFF = 300
_WAIT_FOR_A_HOST = 60


def wait(case: Case, state: State) -> State:
    cap = case.policy.max_backoff if case.policy.backoff else 0
    if state.verdict is Verdict.ABORT or not cap:
        return state
    planned, least = _for_patience(case, state)
    asked = case.blame.retry_after
    if asked:
        state = state.because(f"the service asked for a wait of {duration(asked)}")
    least = max(least, asked or 0)
    usual = max(_backoff(case, state), planned, least, _WAIT_FOR_A_HOST * state.short_of_hosts)
    # Jitter adds to a delay. At the cap it takes away, but never what must be waited.
    high = min(usual * _JITTER, cap)
    shortest = case.policy.backoff if case.policy.backoff <= high else 0
    low = max(high / _JITTER, min(least, cap), shortest)
    delay = round(low + (high - low) * _lot(case, state), 2)
    delay = float(min(delay + 0.01 * (delay < low), cap))
    return after(state, delay)._replace(delay=delay)


def _backoff(case: Case, state: State) -> float:
    counters, backoff = state.counters, case.policy.backoff
    if case.preempted and counters.preemptions == 1:
        return 0
    if case.preempted and case.run.runtime is None:
        return backoff  # Nothing shows that the preemptions come in quick succession.
    in_a_row = counters.preemptions if case.preempted else counters.streak
    longest = max(backoff, _LONGEST_FREE_BACKOFF) if state.verdict is Verdict.RETRY else math.inf
    return min(backoff * 2.0 ** min(in_a_row - 1, 40), longest)


def _for_patience(case: Case, state: State) -> tuple[float, float]:
    """Give the planned delay, and the least with which the restarts left still cover the time."""
    if state.verdict is Verdict.RETRY:
        return 0, 0
    counters, policy = state.counters, case.policy
    terms = terms_of(case, counters.worked)
    seen, lasted = counters.sightings[case.key], counters.lasted[case.key]
    later, allowed = max(terms.restarts - seen, 0), failures_left(policy, counters)
    later = min(later, later if allowed is None else allowed, 40)
    planned = terms.patience / _GROWTH**later - lasted
    if seen == 1 and later:  # Most faults are soon over.
        return (min(planned, _FIRST_OF_TWO_RESTARTS) if later == 1 else 0), 0
    return planned, terms.patience - lasted - later * policy.max_backoff


def _lot(case: Case, state: State) -> float:
    run, evidence = case.run, case.blame.evidence
    place = (evidence.host, evidence.source, evidence.text) if evidence else ()
    return lot(run.attempt, run.times, run.runtime, place, state.counters.attempts)


def lot(*job: object) -> float:
    """Give a number from 0 to 1 that differs between jobs, and not between equal calls."""
    return int(hashlib.sha256(ascii(job).encode()).hexdigest()[:8], 16) / 16**8
