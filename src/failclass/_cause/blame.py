"""Pick one root cause from all that an attempt left.

1. Take the best tier that has a sure finding. Doubtful findings rank just above symptoms that
   name no category; survived ones never count.
2. Among a user's rules, and among symptoms, the rules' order decides.
3. Elsewhere a stated preemption wins, and findings that are provably later than another go.
4. If the verdicts left disagree, or a bare exception came far too late, count and retry.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from .._decision import Alternative
from .._matching.rulebook import Entry, Tier
from .._policy import Policy, book_of, verdict_of
from .._text import digest
from .._values import Category, Finding, Findings, Verdict

_CLOCK_SLACK = 2.0  # Clocks differ between hosts, and some records hold whole seconds.
_SLOWEST_EXIT = 120.0  # A culprit may take this long to clean up after its peers have noticed.
_CANCEL_REACH = 200  # Lines.
_MAX_ALTERNATIVES = 10
_DOUBTFUL, _VAGUE, _SURVIVED = Tier.SYMPTOM + 1, Tier.SYMPTOM + 2, Tier.SYMPTOM + 3
_VARIABLE = re.compile(r"[\d/\\]|\w-\w|^(?:[KMGT]i?B|bytes)\W*$")
_QUOTED_NAME = re.compile(r"'[A-Za-z_][\w.]*'")


class Suspect(NamedTuple):
    finding: Finding
    entry: Entry
    verdict: Verdict
    level: int
    source: int
    phase: str


class Blame(NamedTuple):
    """The root cause. A `caveat` says why its own verdict gave way to count_and_retry."""

    root: Suspect | None
    verdict: Verdict
    caveat: str | None = None
    fingerprint: str | None = None
    hosts: tuple[str, ...] = ()
    followers: int = 0
    alternatives: tuple[Alternative, ...] = ()

    @property
    def category(self) -> Category:
        return self.root.entry.rule.category if self.root else Category.UNKNOWN


def blame(sources: Sequence[Findings], policy: Policy) -> Blame:
    suspects = sorted(_suspects(sources, policy), key=_precedence)
    standing = [suspect for suspect in suspects if suspect.level < _SURVIVED]
    if not standing:
        verdict = policy.verdicts.get(Category.UNKNOWN, Verdict.COUNT_AND_RETRY)
        caveat = _blind_spot(sources, policy, None)
        alternatives = _alternatives(suspects, None, [])
        return Blame(
            None, Verdict.COUNT_AND_RETRY if caveat else verdict, caveat, alternatives=alternatives
        )
    best = standing[0].level
    levels = (best, _VAGUE) if best == Tier.SYMPTOM else (best,)
    left = _narrow([suspect for suspect in standing if suspect.level in levels])
    root, caveat = left[0], left[0].finding.doubt
    if len({suspect.verdict for suspect in left}) > 1:
        milder = [suspect for suspect in left if suspect.verdict is Verdict.COUNT_AND_RETRY]
        root = (milder or [suspect for suspect in left if suspect.verdict is Verdict.RETRY])[0]
        other = next(suspect for suspect in left if suspect.verdict is not root.verdict)
        caveat = (
            f"{other.finding.rule} points to {other.verdict}, and nothing shows which came first"
        )
    caveat = caveat or _too_late(root, standing)
    blind = _blind_spot(sources, policy, root)
    bound = [s for s in left if s.entry.rule.host_bound and not s.finding.doubt]
    return Blame(
        root=root,
        verdict=Verdict.COUNT_AND_RETRY if caveat or blind else root.verdict,
        caveat=blind or caveat,
        fingerprint=None if blind else _fingerprint(root),
        hosts=tuple(sorted({host for s in bound if (host := s.finding.evidence.host)})),
        followers=_followers(sources, root),
        alternatives=_alternatives(suspects, root, left),
    )


def _suspects(sources: Sequence[Findings], policy: Policy) -> list[Suspect]:
    by_id, suspects = book_of(policy).by_id, []
    another_failed = any(source.found and not source.succeeded for source in sources)
    for index, source in enumerate(sources):
        for finding in source.found:
            if not (entry := by_id.get(finding.rule)) or entry.tier is Tier.HARMLESS:
                continue
            category, level = entry.rule.category, int(entry.tier)
            outlived = source.succeeded and another_failed and entry.tier is not Tier.STATED
            if finding.survived or outlived:
                level = _SURVIVED
            elif level == Tier.SYMPTOM and (finding.doubt or category is Category.UNKNOWN):
                level = _VAGUE
            elif finding.doubt:
                level = _DOUBTFUL
            suspects.append(
                Suspect(finding, entry, verdict_of(entry, policy), level, index, source.phase)
            )
    return suspects


def _precedence(suspect: Suspect) -> tuple[object, ...]:
    """A total order that owes nothing to the order in which the sources were given."""
    finding, evidence = suspect.finding, suspect.finding.evidence
    by_time = suspect.level in (Tier.STATED, Tier.CAUSE, Tier.FALLBACK)
    return (
        suspect.level,
        0 if by_time else suspect.entry.order,
        math.inf if finding.ended is None else finding.ended,
        evidence.rank is None,
        evidence.line or math.inf,
        suspect.entry.order,
        evidence.rank or 0,
        evidence.source or "",
        evidence.host or "",
        evidence.text,
        evidence.frame or "",
        finding.doubt or "",
        finding.raised,
        suspect.phase,
    )


def _narrow(top: list[Suspect]) -> list[Suspect]:
    level = top[0].level
    if level in (Tier.FIRST, Tier.USER):
        return [suspect for suspect in top if suspect.entry is top[0].entry]
    # A fault explains a kill that names no cause. A bug does not: it may be the kill's effect.
    known = [suspect for suspect in top if suspect.entry.rule.category is not Category.UNKNOWN]
    if any(suspect.verdict is not Verdict.ABORT for suspect in known):
        top = known
    if level >= Tier.SYMPTOM:
        return top
    if level == Tier.STATED and (preempted := [s for s in top if is_preemption(s.entry)]):
        return preempted
    first = top[0].finding.ended
    if first is not None:
        top = [s for s in top if s.finding.ended is None or s.finding.ended <= first + _CLOCK_SLACK]
    return _without_effects(top) if level == Tier.CAUSE else top


def _without_effects(top: list[Suspect]) -> list[Suspect]:
    """In one process's log, what follows a fault is its effect, as is what soon follows a cancel.

    An earlier bug proves less: it may have been handled.
    """
    # Where a device is known to be broken, that it is unavailable adds no doubt.
    blameless = {s.entry.rule.category for s in top if s.verdict is Verdict.RETRY}
    top = [s for s in top if s.verdict is Verdict.RETRY or s.entry.rule.category not in blameless]
    logs: dict[tuple[int, int | None], list[Suspect]] = {}
    for suspect in top:
        logs.setdefault((suspect.source, suspect.finding.evidence.rank), []).append(suspect)

    def explains(first: Suspect, second: Suspect) -> bool:
        start, end = first.finding.evidence.line, second.finding.evidence.line
        if not start or not end or start >= end:
            return False
        if first.entry.rule.category is Category.CANCELLED:
            return end - start <= _CANCEL_REACH
        frees_a_bug = first.verdict is Verdict.RETRY and second.verdict is Verdict.ABORT
        return first.verdict is not Verdict.ABORT and not frees_a_bug

    return [
        s for s in top if not any(explains(o, s) for o in logs[s.source, s.finding.evidence.rank])
    ]


def _too_late(root: Suspect, standing: list[Suspect]) -> str | None:
    """A bare exception, long after another rank saw trouble, is a survivor's on its way down."""
    if root.level != Tier.FALLBACK or root.verdict is not Verdict.ABORT or not root.finding.ended:
        return None
    ends = [s.finding.ended for s in standing if s.level == Tier.SYMPTOM and s.finding.ended]
    late = root.finding.ended > min(ends, default=math.inf) + _SLOWEST_EXIT
    return "another rank failed long before it" if late else None


def is_preemption(entry: Entry) -> bool:
    """Whether the rule is for a preemption that the job cannot have brought about."""
    return entry.rule.category is Category.PREEMPTION and not entry.rule.capped


def _blind_spot(sources: Sequence[Findings], policy: Policy, root: Suspect | None) -> str | None:
    """Say what the rules could not see, if it might have outranked the root."""
    book = book_of(policy)
    stated = root is not None and root.level <= Tier.STATED
    for name in sorted({name for source in sources for name in source.timed_out}):
        entry = book.by_id.get(name)
        if not stated or not entry or entry.tier <= Tier.STATED:
            return f"rule {name} was cut off, and might have said otherwise"
    if not stated and any(source.digest != book.digest for source in sources):
        return "some findings were made with other rules"
    return None


def _fingerprint(root: Suspect) -> str | None:
    finding, rule = root.finding, root.entry.rule
    if rule.category is Category.UNKNOWN and root.entry.shipped and not finding.raised:
        return None  # A bare kill or exit code looks the same whatever caused it.
    evidence = finding.evidence
    text = evidence.text.replace(evidence.host, "0") if evidence.host else evidence.text
    text = _QUOTED_NAME.sub(lambda name: re.sub(r"\d", "", name[0]), text)
    words = [word for word in text.split() if not _VARIABLE.search(word)][:10]
    function = (evidence.frame or "").rpartition(":")[2]
    return digest(rule.id, words, function)


def _followers(sources: Sequence[Findings], root: Suspect) -> int:
    if root.level >= Tier.SYMPTOM:
        return 0
    ranks = {source.rank for source in sources if source.followers}
    unranked = sum(source.followers for source in sources if source.rank is None)
    return unranked + len(ranks - {None, root.finding.evidence.rank})


def _alternatives(
    suspects: list[Suspect], root: Suspect | None, left: list[Suspect]
) -> tuple[Alternative, ...]:
    others: dict[Entry, Suspect] = {}
    for suspect in suspects:
        if not root or suspect.entry is not root.entry:
            others.setdefault(suspect.entry, suspect)
    tied = {suspect.entry for suspect in left}
    return tuple(
        Alternative(rule=s.entry.rule.id, evidence=s.finding.evidence, why=_why(s, root, tied))
        for s in list(others.values())[:_MAX_ALTERNATIVES]
    )


def _why(loser: Suspect, root: Suspect | None, tied: set[Entry]) -> str:
    if loser.finding.doubt:
        return loser.finding.doubt
    if root is None or loser.level == _SURVIVED:
        return "it was only a warning, or the job survived it"
    if loser.level > root.level:
        return f"its tier, {loser.entry.tier.name.lower()}, ranks below the root cause"
    if root.level in (Tier.FIRST, Tier.USER, Tier.SYMPTOM):
        return "an earlier rule matched"
    if loser.entry not in tied:
        return "a stated preemption wins" if is_preemption(root.entry) else "it came later"
    return "it agrees" if loser.verdict is root.verdict else "the more careful verdict wins"
