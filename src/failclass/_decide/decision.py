"""Take the steps, and write down the decision and the next history."""

from __future__ import annotations

import attrs

from .._blame.explanation import hint_for
from .._decision import Decision
from .._history import Attempt, Counters, History
from .._text import fit
from .._values import Basis, Verdict
from .state import Case, State, failures_left
from .steps import STEPS, Step

# These bounds keep a history under 4 KB.
_MAX_TAIL = 8
_MAX_TAIL_TEXT = 72


def decide(case: Case, history: History | None, steps: tuple[Step, ...] = STEPS) -> Decision:
    history = history or History()
    if case.probes is not None and (decision := _probe_again(case, history)):
        return decision
    blame, attempt, before = case.blame, case.run.attempt, _before(case, history)
    state = State(blame.verdict, Basis.CAUSE, before)
    for step in steps:
        state = step(case, state)
    latest = Attempt(
        number=state.counters.attempts,
        verdict=state.verdict,
        category=blame.category,
        text=fit(blame.evidence.text if blame.evidence else "no evidence", _MAX_TAIL_TEXT),
    )
    history = History(
        counters=state.counters,
        tail=(*_tail(history, before), latest),
        attempt=attempt,
        before=None if attempt is None else before,
        delay=state.delay,
    )
    return _written(case, state, history)


def _probe_again(case: Case, history: History) -> Decision | None:
    """Give the decision to probe again, or None once the probes have failed too often."""
    before, probes = _before(case, history), history.counters.probes
    consecutive = max(case.probes or (), default=None)
    if consecutive is None:  # Nothing else would ever end them.
        consecutive = probes = probes + 1
    if consecutive >= (threshold := case.policy.probe_threshold):
        return None
    if (attempt := case.run.attempt) is not None:  # Take back what an earlier call charged for it.
        history = History(tail=_tail(history, before), attempt=attempt, before=before)
    counters = attrs.evolve(before, probes=probes)
    reason = f"a health probe failed ({consecutive} of {threshold}); probe again"
    state = State(Verdict.RETRY, Basis.PROBE, counters, (reason,))
    decision = _written(case, state, attrs.evolve(history, counters=counters))
    return attrs.evolve(decision, teardown=False)


def _before(case: Case, history: History) -> Counters:
    again = case.run.attempt is not None and case.run.attempt == history.attempt
    return history.before if again and history.before else history.counters


def _tail(history: History, before: Counters) -> tuple[Attempt, ...]:
    """Give the earlier attempts, with room for one more."""
    return tuple(each for each in history.tail if each.number <= before.attempts)[1 - _MAX_TAIL :]


def _written(case: Case, state: State, history: History) -> Decision:
    blame = case.blame
    rule = blame.root.entry.rule if blame.root else None
    return Decision(
        verdict=state.verdict,
        category=blame.category,
        rule=rule.id if rule else None,
        reason="; ".join(filter(None, [*state.reasons, state.outlook])),
        hint=hint_for(blame.root, blame.evidence, blame.doubted),
        evidence=blame.evidence,
        fingerprint=blame.fingerprint,
        followers=blame.followers,
        alternatives=blame.alternatives,
        exclude_hosts=tuple(dict.fromkeys(state.counters.hosts + state.excluded)),
        delay=state.delay,
        history=history,
        basis=state.basis,
        failures_left=failures_left(case.policy, state.counters),
        resource=rule.resource if rule else None,
        tags=rule.tags if rule else (),
        doubted=blame.doubted,
        warnings=case.warnings,
    )
