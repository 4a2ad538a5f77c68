"""The limits. Each is a pure step from one `State` to the next; `STEPS` gives their order."""

from __future__ import annotations

from collections.abc import Callable

from .._values import Basis, Category, Verdict
from .credit import credit
from .delays import wait
from .hosts import leave_bad_hosts, leave_suspect_host
from .state import Case, State, duration, failures_left
from .terms import Kind, Terms, kind_of, terms_of

_MAX_SIGHTINGS = 6  # It keeps a history under 4 KB.
_MOST_WAITS = 1000


def note_doubt(case: Case, state: State) -> State:
    blame = case.blame
    known = blame.root is not None and blame.root.entry.says_why(raised=False)
    if blame.doubt:
        state = state.become(state.verdict, Basis.DOUBT, f"the cause is not certain: {blame.doubt}")
    elif not known:
        state = state.become(state.verdict, Basis.DOUBT, "no rule knows the cause")
    if case.run.reason and (state.basis is Basis.DOUBT or blame.doubted):
        state = state.because(f"the launcher's reason is {case.run.reason!r}")
    return state


def spend_free_retry(case: Case, state: State) -> State:
    policy, used = case.policy, state.counters.free
    if state.verdict is Verdict.RETRY:
        if policy.count_preemption and case.blame.category is Category.PREEMPTION:
            return state.become(
                Verdict.COUNT_AND_RETRY, Basis.CAUSE, "this policy counts preemptions"
            )
        allowance = "preemption" if case.preempted else "other"
    elif case.run.restoring and not case.blame.doubt and kind_of(case) is not Kind.ORDER:
        allowance = "restore"
    else:
        return state
    allowed = policy.free_retries[allowance]
    if allowed is None or used.get(allowance, 0) < allowed:
        state = state.counting(free={**used, allowance: used.get(allowance, 0) + 1})
        if allowance == "restore":
            reason = "the restore failed, within its allowance of free retries"
            return state.become(Verdict.RETRY, Basis.RESTORE, reason)
        return state.because("the job is not at fault, so the restart is free")
    if allowance == "restore":
        return state
    reason = f"no free retry is left ({allowed} allowed until the job gets further)"
    return state.become(Verdict.COUNT_AND_RETRY, Basis.NO_FREE_RETRIES, reason)


def give_second_chance(case: Case, state: State) -> State:
    if state.verdict is not Verdict.ABORT or state.basis is Basis.NO_SPARE_HOSTS:
        return state
    kind, worked = kind_of(case), state.counters.worked
    if kind is Kind.ORDER:
        cancelled = case.blame.category is Category.CANCELLED
        return state.because(
            "the job was stopped on purpose" if cancelled else "your policy aborts on this"
        )
    if terms_of(case, worked).sightings == 1:
        sure = kind is Kind.PLAIN_BUG
        return state.because(
            "a restart would fail the same way" if sure else "your policy gives no second chance"
        )
    if kind is Kind.LIKELY_BUG:
        reason = "this looks like a bug, but a late input or a passing fault can look the same"
    elif worked and case.policy.second_chance:
        reason = "this looks like a bug, but the job has worked before"
    else:
        reason = "this policy waits for a bug to come back"
    return state.become(Verdict.COUNT_AND_RETRY, Basis.SECOND_CHANCE, reason)


def count_sighting(case: Case, state: State) -> State:
    if state.verdict is not Verdict.COUNT_AND_RETRY:
        return state
    others, lasted = dict(state.counters.sightings), state.counters.lasted
    seen = others.pop(case.key, 0) + 1
    # Forget the rarest, not the oldest: JSON tools may reorder the keys.
    kept = sorted(others.items(), key=lambda item: (item[1], item[0]))[1 - _MAX_SIGHTINGS :]
    sightings = {**dict(kept), case.key: seen}
    return state.counting(
        sightings=sightings, lasted={key: lasted.get(key, 0) for key in sightings}
    )


def stop_what_has_lasted(case: Case, state: State) -> State:
    if state.verdict is not Verdict.COUNT_AND_RETRY or state.moved:
        return state
    terms = terms_of(case, state.counters.worked)
    seen, lasted = state.counters.sightings[case.key], state.counters.lasted[case.key]
    if terms.sightings is None:
        return state
    if seen < terms.sightings:
        return state._replace(outlook=_outlook(terms, seen, lasted))
    if seen > 1 and _is_worth_waiting(case, state, terms):
        basis = Basis.PATIENCE if state.basis is Basis.CAUSE else state.basis
        return state._replace(basis=basis, outlook=_outlook(terms, seen, lasted))
    if seen == 1:
        return state.stop(Basis.REPEAT, "your policy aborts on this at first sight")
    reason = f"the same failure has now ended {seen} attempts, over {duration(lasted)}"
    return state.stop(Basis.REPEAT, reason)


def _is_worth_waiting(case: Case, state: State, terms: Terms) -> bool:
    """Under a low `max_backoff`, restarts beyond the planned ones may never cover the time."""
    counters, policy = state.counters, case.policy
    rest, left = terms.patience - counters.lasted[case.key], failures_left(policy, counters)
    in_reach = rest <= (_MOST_WAITS if left is None else left) * policy.max_backoff
    return rest > 0 and (counters.sightings[case.key] <= terms.restarts or in_reach)


def _outlook(terms: Terms, seen: int, lasted: float) -> str:
    more = (terms.sightings or 0) - seen
    if lasted < terms.patience and terms.restarts > 1:
        return f"if the same error lasts {duration(terms.patience)}, the job will be aborted"
    if more <= 1:
        return "the job gets one restart; if the same error comes back, it will be aborted"
    return f"if the same error ends the job {more} more times, it will be aborted"


def spend_budget(case: Case, state: State) -> State:
    if state.verdict is not Verdict.COUNT_AND_RETRY:
        return state
    failures, limit = state.counters.failures + 1, case.policy.max_failures
    state = state.counting(failures=failures)
    if limit is not None and failures > limit:
        return state.stop(Basis.BUDGET, f"the failure budget is spent (max_failures is {limit})")
    budget = "" if limit is None else f" of {limit}"
    return state.because(f"a restart may help (counted restart {failures}{budget})")


def stop_at_max_attempts(case: Case, state: State) -> State:
    limit = case.policy.max_attempts
    if limit and state.counters.attempts >= limit and state.verdict is not Verdict.ABORT:
        return state.stop(Basis.MAX_ATTEMPTS, f"max_attempts ({limit}) is reached")
    return state


Step = Callable[[Case, State], State]
STEPS: tuple[Step, ...] = (
    note_doubt,
    credit,
    spend_free_retry,
    leave_bad_hosts,
    give_second_chance,
    leave_suspect_host,
    count_sighting,
    stop_what_has_lasted,
    spend_budget,
    stop_at_max_attempts,
    wait,
)
