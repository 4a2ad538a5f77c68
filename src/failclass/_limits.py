"""Apply the limits to a root cause and the history.

In this order:

1. An attempt that advanced refills the budget; one that ran well ends the streak. A new `setup`
   starts the sightings again.
2. A free retry stays free while its kind has any left. Restore errors have their own allowance.
3. A bad host costs a spare, where spares are given.
4. A fingerprint seen often enough aborts. A bug that may be chance gets a second one.
5. A counted restart needs budget.
6. `max_attempts` ends anything.
"""

from __future__ import annotations

import json
from typing import NamedTuple

import attrs

from ._cause.blame import Blame
from ._cause.explanation import hint_for
from ._decision import Decision
from ._history import Attempt, Counters, History
from ._policy import Policy
from ._text import fit
from ._values import USUAL_VERDICT, Basis, Category, Verdict

_RAN_WELL = 3600
# These bounds keep a history under 4 KB.
_MAX_TAIL = 8
_MAX_TAIL_TEXT = 84
_MAX_SIGHTINGS = 8
_MAX_HOST_BYTES = 520


class Run(NamedTuple):
    """What the launcher knows of the attempt."""

    attempt: str | None
    progress: float | None
    runtime: float | None
    spare_hosts: int | None
    restoring: bool
    setup: str | None
    reason: str | None


def decide(blame: Blame, policy: Policy, history: History, run: Run) -> Decision:
    again = run.attempt is not None and run.attempt == history.attempt
    before = history.before if again and history.before else history.counters
    ledger = _Ledger(blame, policy, before, run)
    verdict, counters = ledger.verdict, ledger.counters
    decision = _describe(blame, verdict, "; ".join(filter(None, [*ledger.reasons, ledger.outlook])))
    text = decision.evidence.text if decision.evidence else "no evidence"
    latest = Attempt(
        number=counters.attempts,
        verdict=verdict,
        category=blame.category,
        text=fit(text, _MAX_TAIL_TEXT),
    )
    tail = [attempt for attempt in history.tail if attempt.number < latest.number] + [latest]
    return attrs.evolve(
        decision,
        exclude_hosts=tuple(dict.fromkeys(counters.hosts + blame.hosts)),
        delay=ledger.delay(),
        basis=ledger.basis,
        failures_left=_failures_left(policy, counters),
        history=History(
            counters=counters,
            tail=tuple(tail[-_MAX_TAIL:]),
            attempt=run.attempt,
            before=None if run.attempt is None else before,
        ),
    )


def probe_again(
    blame: Blame, policy: Policy, history: History, consecutive: int | None
) -> Decision | None:
    """Give the decision to probe again, or None once the probes have failed too often."""
    counters = history.counters
    if consecutive is None:  # Nothing else would ever end them.
        counters = attrs.evolve(counters, probes=(consecutive := counters.probes + 1))
    if consecutive >= policy.probe_threshold:
        return None
    reason = f"a health probe failed ({consecutive} of {policy.probe_threshold}); probe again"
    return attrs.evolve(
        _describe(blame, Verdict.RETRY, reason),
        basis=Basis.PROBE,
        failures_left=_failures_left(policy, counters),
        teardown=False,
        history=attrs.evolve(history, counters=counters),
        exclude_hosts=counters.hosts,
    )


def _describe(blame: Blame, verdict: Verdict, reason: str) -> Decision:
    rule = blame.root.entry.rule if blame.root else None
    return Decision(
        verdict=verdict,
        category=blame.category,
        rule=rule.id if rule else None,
        reason=reason,
        hint=hint_for(blame.root, blame.evidence, blame.doubted),
        evidence=blame.evidence,
        fingerprint=blame.fingerprint,
        followers=blame.followers,
        alternatives=blame.alternatives,
        resource=rule.resource if rule else None,
        tags=rule.tags if rule else (),
        doubted=blame.doubted,
    )


def _failures_left(policy: Policy, counters: Counters) -> int | None:
    left = [] if policy.max_failures is None else [policy.max_failures - counters.failures]
    left += [] if policy.max_attempts is None else [policy.max_attempts - counters.attempts - 1]
    return max(min(left), 0) if left else None


class _Ledger:
    """Takes the steps in order; each may change the verdict and the counters, and says why."""

    def __init__(self, blame: Blame, policy: Policy, before: Counters, run: Run) -> None:
        self._blame = blame
        self._policy = policy
        self.verdict = blame.verdict
        self.counters = before
        self.reasons: list[str] = []
        self.outlook = ""
        entry = blame.root.entry if blame.root else None
        self._preempted = entry is not None and entry.is_preemption
        # The user's own abort is not softened; the catalog's opinion of a bug is.
        shipped = entry is not None and entry.shipped and blame.category not in policy.verdicts
        self._suspected_bug = shipped and entry is not None and entry.is_bug
        unknown = blame.category is Category.UNKNOWN and (shipped or entry is None)
        self.basis = Basis.DOUBT if blame.doubt or unknown else Basis.CAUSE
        if self.basis is Basis.DOUBT:
            self.reasons.append(
                f"the cause is not certain: {blame.doubt}"
                if blame.doubt
                else "no rule knows the cause"
            )
        if run.reason and (self.basis is Basis.DOUBT or blame.doubted):
            self.reasons.append(f"the launcher's reason is {run.reason!r}")
        ran_well = self._credit(run)
        restored_free = self._restore_allowance(run)
        if self.verdict is Verdict.RETRY and not restored_free:
            self._spend_free_retry()
        replaced = self._replace_hosts(run.spare_hosts)
        if self.verdict is Verdict.COUNT_AND_RETRY and not replaced:
            self._check_repeats()
        elif self.verdict is Verdict.ABORT and not replaced:
            self._check_abort(ran_well)
        if self.verdict is Verdict.COUNT_AND_RETRY:
            self._spend_budget()
        limit = policy.max_attempts
        if limit and self.counters.attempts >= limit and self.verdict is not Verdict.ABORT:
            self._stop(Basis.MAX_ATTEMPTS, f"max_attempts ({limit}) is reached")

    def _update(self, **changes: object) -> None:
        self.counters = attrs.evolve(self.counters, **changes)  # type: ignore[arg-type]

    def _become(self, verdict: Verdict, basis: Basis, reason: str) -> None:
        self.verdict, self.basis = verdict, basis
        self.reasons.append(reason)

    def _stop(self, basis: Basis, reason: str) -> None:
        self.verdict, self.basis, self.reasons, self.outlook = Verdict.ABORT, basis, [reason], ""

    def _credit(self, run: Run) -> bool:
        advanced = run.progress is not None and run.progress > self.counters.progress
        ran_well = advanced or (run.progress is None and (run.runtime or 0) >= _RAN_WELL)
        if advanced:
            self._update(failures=0, progress=run.progress)
        if run.setup is not None and run.setup != self.counters.setup:
            self._update(setup=run.setup, sightings={}, forgiven=None)
        if ran_well:
            self._update(streak=0, preemptions=0, free={}, sightings={})
            if self.counters.forgiven != self._blame.fingerprint:
                self._update(forgiven=None)
        self._update(
            probes=0,
            attempts=self.counters.attempts + 1,
            streak=self.counters.streak + 1,
            preemptions=self.counters.preemptions + self._preempted,
        )
        return ran_well

    def _take_free(self, kind: str) -> bool:
        used, allowed = self.counters.free.get(kind, 0), self._policy.free_retries[kind]
        if allowed is not None and used >= allowed:
            return False
        self._update(free={**self.counters.free, kind: used + 1})
        return True

    def _restore_allowance(self, run: Run) -> bool:
        counts = self.verdict is Verdict.COUNT_AND_RETRY and not self._blame.doubt
        if not (counts or (self.verdict is Verdict.ABORT and self._suspected_bug)):
            return False
        if not run.restoring or not self._take_free("restore"):
            return False
        self._become(
            Verdict.RETRY, Basis.RESTORE, "the restore failed, within its allowance of free retries"
        )
        return True

    def _spend_free_retry(self) -> None:
        kind = "preemption" if self._preempted else "other"
        if self._policy.count_preemption and self._blame.category is Category.PREEMPTION:
            self._become(Verdict.COUNT_AND_RETRY, Basis.CAUSE, "this policy counts preemptions")
        elif self._take_free(kind):
            self.reasons.append("the job is not at fault, so the restart is free")
        else:
            allowed = self._policy.free_retries[kind]
            self._become(
                Verdict.COUNT_AND_RETRY,
                Basis.NO_FREE_RETRIES,
                f"no free retry is left ({allowed} allowed in a streak)",
            )

    def _replace_hosts(self, spares: int | None) -> bool:
        """Exclude the blamed hosts. Say whether the spares settled the matter."""
        blamed = self._blame.hosts
        new = [host for host in blamed if host not in self.counters.hosts]
        hosts = [host for host in self.counters.hosts if host not in blamed] + list(
            blamed[-_MAX_HOST_BYTES // 4 :]
        )
        while len(json.dumps(hosts)) > _MAX_HOST_BYTES:
            del hosts[0]
        self._update(hosts=tuple(hosts))
        if spares is None or not blamed:
            return False
        if len(new) > spares or not spares:
            self._stop(Basis.NO_SPARE_HOSTS, "too few healthy hosts remain")
            return True
        if self.verdict is Verdict.ABORT and new:
            reason = "the fault is bound to a host, and a spare is left"
            self._become(Verdict.COUNT_AND_RETRY, Basis.SPARE_HOST, reason)
            return True
        return False

    def _check_repeats(self) -> None:
        category, limits = self._blame.category, self._policy.abort_after
        usually_aborts = USUAL_VERDICT[category] is Verdict.ABORT
        # The verdict was to try again, so a limit of one would undo it.
        limit = limits[Category.UNKNOWN if usually_aborts else category]
        seen = self._sight()
        if limit is not None and seen >= limit:
            self._stop(Basis.REPEAT, f"the same failure has now ended {seen} attempts")
        elif limit is not None and seen and self.basis is Basis.DOUBT:
            again = "again" if limit - seen == 1 else f"{limit - seen} more times"
            self.outlook = f"if the same error ends the job {again}, it will be aborted"

    def _check_abort(self, ran_well: bool) -> None:
        blame = self._blame
        if not self._suspected_bug:
            shipped = blame.root is not None and blame.root.entry.shipped
            if blame.category is Category.CANCELLED:
                self.reasons.append("the job was stopped on purpose")
            elif shipped and blame.category not in self._policy.verdicts:
                self.reasons.append("a restart would fail the same way")
            else:
                self.reasons.append("your policy aborts on this")
            return
        seen, limit = self._sight(), self._policy.abort_after[blame.category]
        excuse = blame.chance or ("the job had run well" if ran_well else None)
        if limit is None or seen < limit:
            reason = "this policy waits for a bug to come back"
            self._become(Verdict.COUNT_AND_RETRY, Basis.SECOND_CHANCE, reason)
        elif self.counters.forgiven == blame.fingerprint:
            self._stop(Basis.REPEAT, "the same error came back after its second chance")
        elif seen > 1:
            self._stop(Basis.REPEAT, f"the same failure has now ended {seen} attempts")
        elif excuse and self._policy.second_chance:
            self._update(forgiven=blame.fingerprint)
            reason = f"the error may not come back ({excuse}), so the job gets a second chance"
            self._become(Verdict.COUNT_AND_RETRY, Basis.SECOND_CHANCE, reason)
            self.outlook = "if the same error comes back, the job will be aborted"
        else:
            self.reasons.append("a restart would fail the same way")

    def _sight(self) -> int:
        if not (fingerprint := self._blame.fingerprint):
            return 0
        others = dict(self.counters.sightings)
        seen = others.pop(fingerprint, 0) + 1
        # Forget the rarest, not the oldest: JSON tools may reorder the keys.
        kept = sorted(others.items(), key=lambda item: (item[1], item[0]))[1 - _MAX_SIGHTINGS :]
        self._update(sightings={**dict(kept), fingerprint: seen})
        return seen

    def _spend_budget(self) -> None:
        failures, limit = self.counters.failures + 1, self._policy.max_failures
        self._update(failures=failures)
        if limit is not None and failures > limit:
            self._stop(Basis.BUDGET, f"the failure budget is spent (max_failures is {limit})")
        else:
            budget = "" if limit is None else f" of {limit}"
            self.reasons.append(f"a restart may help (counted restart {failures}{budget})")

    def delay(self) -> float:
        if self.verdict is Verdict.ABORT or (self._preempted and self.counters.preemptions == 1):
            return 0.0
        doublings = min(max(self.counters.streak - 1, 0), 40)
        return float(min(self._policy.backoff * 2**doublings, self._policy.max_backoff))
