"""Apply the limits to a root cause and the history.

In this order:

1. An attempt that advanced refills the budget; one that ran well ends the streak.
2. A free retry stays free while its kind has any left. Restore errors have their own allowance.
3. A bad host costs a spare, where spares are given.
4. A fingerprint seen often enough aborts. A bug in a job that ran well gets a second chance.
5. A counted restart needs budget.
6. `max_attempts` ends anything.
"""

from __future__ import annotations

import json
from typing import NamedTuple

import attrs

from ._cause.blame import Blame
from ._decision import Decision
from ._history import Attempt, Counters, History
from ._policy import Policy
from ._text import fit
from ._values import Category, Verdict

_RAN_WELL = 3600
# These bounds keep a history under 4 KB.
_MAX_TAIL = 8
_MAX_TAIL_TEXT = 84
_MAX_SIGHTINGS = 8
_MAX_HOST_BYTES = 520
_MAX_BLAMED = 64
_NO_EVIDENCE = "Read the log. If it shows the cause, add a rule for it."


class Run(NamedTuple):
    """What the launcher knows of the attempt."""

    attempt: str | None
    progress: float | None
    runtime: float | None
    spare_hosts: int | None
    restoring: bool


def decide(blame: Blame, policy: Policy, history: History, run: Run) -> Decision:
    again = run.attempt is not None and run.attempt == history.attempt
    before = history.before if again and history.before else history.counters
    ledger = _Ledger(blame, policy, before, run)
    verdict, counters = ledger.verdict, ledger.counters
    decision = _describe(blame, verdict, "; ".join(ledger.reasons))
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
        exclude_hosts=tuple(dict.fromkeys(counters.hosts + blame.hosts[-_MAX_BLAMED:])),
        delay=ledger.delay(),
        history=History(
            counters=counters,
            tail=tuple(tail[-_MAX_TAIL:]),
            attempt=run.attempt,
            before=None if run.attempt is None else before,
        ),
    )


def probe_again(blame: Blame, policy: Policy, history: History, consecutive: int) -> Decision:
    reason = f"a health probe failed ({consecutive} of {policy.probe_threshold}); probe again"
    decision = _describe(blame, Verdict.RETRY, reason)
    hosts = history.counters.hosts
    return attrs.evolve(decision, teardown=False, history=history, exclude_hosts=hosts)


def _describe(blame: Blame, verdict: Verdict, reason: str) -> Decision:
    root = blame.root
    return Decision(
        verdict=verdict,
        category=blame.category,
        rule=root.entry.rule.id if root else None,
        reason=reason,
        hint=root.entry.rule.hint if root else _NO_EVIDENCE,
        evidence=root.finding.evidence if root else None,
        fingerprint=blame.fingerprint,
        followers=blame.followers,
        alternatives=blame.alternatives,
    )


class _Ledger:
    """Takes the steps in order; each may change the verdict and the counters, and says why."""

    def __init__(self, blame: Blame, policy: Policy, before: Counters, run: Run) -> None:
        self._blame = blame
        self._policy = policy
        self.verdict = blame.verdict
        self.counters = before
        self.reasons: list[str] = []
        entry = blame.root.entry if blame.root else None
        self._preempted = entry is not None and entry.is_preemption
        # The user's own abort is not softened; the catalog's opinion of a bug is.
        self._suspected_bug = (
            entry is not None
            and entry.shipped
            and entry.is_bug
            and blame.category not in policy.verdicts
        )
        ran_well = self._credit(run)
        restored_free = self._restore_allowance(run)
        if self.verdict is Verdict.RETRY and not restored_free:
            self._spend_free_retry()
        replaced = self._replace_hosts(run.spare_hosts)
        if self.verdict is not Verdict.RETRY and not replaced:
            self._check_repeats(ran_well)
        if self.verdict is Verdict.COUNT_AND_RETRY:
            self._spend_budget()
        limit = policy.max_attempts
        if (
            limit is not None
            and self.counters.attempts >= limit
            and self.verdict is not Verdict.ABORT
        ):
            self.verdict, self.reasons = Verdict.ABORT, [f"max_attempts ({limit}) is reached"]

    def _update(self, **changes: object) -> None:
        self.counters = attrs.evolve(self.counters, **changes)  # type: ignore[arg-type]

    def _become(self, verdict: Verdict, reason: str) -> None:
        self.verdict = verdict
        self.reasons.append(reason)

    def _credit(self, run: Run) -> bool:
        advanced = run.progress is not None and run.progress > self.counters.progress
        ran_well = advanced or (run.progress is None and (run.runtime or 0) >= _RAN_WELL)
        if advanced:
            self._update(failures=0, progress=run.progress)
        if ran_well:
            self._update(streak=0, preemptions=0, free={}, sightings={})
            if self.counters.forgiven != self._blame.fingerprint:
                self._update(forgiven=None)
        self._update(
            attempts=self.counters.attempts + 1,
            streak=self.counters.streak + 1,
            preemptions=self.counters.preemptions + self._preempted,
        )
        if self._blame.doubt:
            self.reasons.append(f"the cause is not certain: {self._blame.doubt}")
        elif not self._blame.root:
            self.reasons.append("the evidence names no cause")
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
        self._become(Verdict.RETRY, "the restore failed, within its allowance of free retries")
        return True

    def _spend_free_retry(self) -> None:
        kind = "preemption" if self._preempted else "other"
        if self._policy.count_preemption and self._blame.category is Category.PREEMPTION:
            self._become(Verdict.COUNT_AND_RETRY, "this policy counts preemptions")
        elif self._take_free(kind):
            self.reasons.append("the job is not at fault, so the restart is free")
        else:
            allowed = self._policy.free_retries[kind]
            self._become(
                Verdict.COUNT_AND_RETRY, f"no free retry is left ({allowed} allowed in a streak)"
            )

    def _replace_hosts(self, spares: int | None) -> bool:
        """Exclude the blamed hosts. Say whether the spares settled the matter."""
        blamed = self._blame.hosts
        new = [host for host in blamed if host not in self.counters.hosts]
        hosts = [host for host in self.counters.hosts if host not in blamed] + list(
            blamed[-_MAX_BLAMED:]
        )
        while len(json.dumps(hosts)) > _MAX_HOST_BYTES:
            del hosts[0]
        self._update(hosts=tuple(hosts))
        if spares is None or not blamed:
            return False
        if len(new) > spares or not spares:
            self.verdict, self.reasons = Verdict.ABORT, ["too few healthy hosts remain"]
            return True
        if self.verdict is Verdict.ABORT and new:
            self._become(
                Verdict.COUNT_AND_RETRY, "the fault is bound to a host, and a spare is left"
            )
            return True
        return False

    def _check_repeats(self, ran_well: bool) -> None:
        fingerprint, limits = self._blame.fingerprint, self._policy.abort_after
        if self.verdict is Verdict.ABORT and not self._suspected_bug:
            cancelled = self._blame.category is Category.CANCELLED
            self.reasons.append(
                "the job was stopped on purpose" if cancelled else "your policy aborts on this"
            )
            return
        seen = self._sight(fingerprint) if fingerprint else 0
        limit = limits[self._blame.category]
        if self.verdict is Verdict.COUNT_AND_RETRY:
            if self._blame.category in (Category.CODE, Category.CONFIG, Category.CANCELLED):
                limit = limits[Category.UNKNOWN]  # The verdict was to try again, so not at once.
            if limit is not None and seen >= limit:
                self._become(Verdict.ABORT, f"the same failure has now ended {seen} attempts")
        elif limit is None or seen < limit:
            self._become(Verdict.COUNT_AND_RETRY, "this policy waits for a bug to come back")
        elif self.counters.forgiven == fingerprint:
            self.reasons.append("the same error came back after its second chance")
        elif ran_well and self._policy.second_chance:
            self._update(forgiven=fingerprint)
            self._become(
                Verdict.COUNT_AND_RETRY, "the job had run well, so it gets a second chance"
            )
        else:
            self.reasons.append("a restart would fail the same way")

    def _sight(self, fingerprint: str) -> int:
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
            self._become(Verdict.ABORT, f"the failure budget is spent (max_failures is {limit})")
        else:
            budget = "" if limit is None else f" of {limit}"
            self.reasons.append(f"a restart may help (counted restart {failures}{budget})")

    def delay(self) -> float:
        if self.verdict is Verdict.ABORT or (self._preempted and self.counters.preemptions == 1):
            return 0.0
        doublings = min(max(self.counters.streak - 1, 0), 40)
        return float(min(self._policy.backoff * 2**doublings, self._policy.max_backoff))
