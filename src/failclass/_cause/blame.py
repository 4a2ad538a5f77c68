"""Pick one root cause from all that an attempt left, in four steps.

1. `standing`: each finding is fatal, doubtful or survived.
2. `ranking`: take the findings of the best standing, and among them of the best tier.
3. `effects`: drop those that another one explains.
4. Here: if the verdicts left disagree, or the root cause is in doubt, count and retry.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._decision import Alternative
from .._matching.rulebook import Tier
from .._policy import Policy, book_of, verdict_of
from .._values import Category, Findings, Verdict
from .effects import without_effects
from .explanation import alternatives
from .fingerprint import fingerprint
from .ranking import Suspect, rank_of
from .standing import Standing

_SLOWEST_EXIT = 120.0  # A culprit may take this long to clean up after its peers have noticed.
_MOST_CAREFUL_FIRST = (Verdict.COUNT_AND_RETRY, Verdict.RETRY, Verdict.ABORT)


class Blame(NamedTuple):
    """The root cause. A `doubt` says why its own verdict gave way to count_and_retry."""

    root: Suspect | None
    verdict: Verdict
    doubt: str | None = None
    fingerprint: str | None = None
    hosts: tuple[str, ...] = ()
    followers: int = 0
    alternatives: tuple[Alternative, ...] = ()

    @property
    def category(self) -> Category:
        return self.root.entry.rule.category if self.root else Category.UNKNOWN


def blame(sources: Sequence[Findings], policy: Policy) -> Blame:
    suspects = sorted(_suspects(sources, policy), key=_order)
    if not suspects or suspects[0].rank.standing is Standing.SURVIVED:
        unseen = _blind_spot(sources, policy, None)
        usual = None if unseen else policy.verdicts.get(Category.UNKNOWN)
        others = alternatives(suspects, None, {})
        return Blame(None, usual or Verdict.COUNT_AND_RETRY, unseen, alternatives=others)
    left, effects = without_effects([s for s in suspects if s.rank == suspects[0].rank])
    root = min(left, key=lambda suspect: _MOST_CAREFUL_FIRST.index(suspect.verdict))
    unseen = _blind_spot(sources, policy, root)
    doubt = unseen or _disagreement(root, left) or root.finding.doubt or _too_late(root, suspects)
    bound = [s for s in left if s.entry.rule.host_bound and not s.finding.doubt]
    return Blame(
        root=root,
        verdict=Verdict.COUNT_AND_RETRY if doubt else root.verdict,
        doubt=doubt,
        fingerprint=None if unseen else _fingerprint(root),
        hosts=tuple(sorted({host for s in bound if (host := s.finding.evidence.host)})),
        followers=_followers(sources, root),
        alternatives=alternatives(suspects, root, effects),
    )


def _suspects(sources: Sequence[Findings], policy: Policy) -> Iterator[Suspect]:
    by_id = book_of(policy).by_id
    another_failed = any(source.found and not source.succeeded for source in sources)
    for index, source in enumerate(sources):
        for finding in source.found:
            if (entry := by_id.get(finding.rule)) and entry.tier <= Tier.SYMPTOM:
                rank = rank_of(finding, entry, source.succeeded and another_failed)
                yield Suspect(rank, finding, entry, verdict_of(entry, policy), index, source.phase)


def _order(suspect: Suspect) -> tuple[object, ...]:
    """Among equals, show the earliest. The rest keeps the input's order from mattering."""
    finding, evidence, entry = suspect.finding, suspect.finding.evidence, suspect.entry
    most_telling = entry.order if entry.tier is Tier.SYMPTOM else 0
    ended = math.inf if finding.ended is None else finding.ended
    earliest = (ended, evidence.rank is None, evidence.line or math.inf, entry.order)
    return suspect.rank, most_telling, earliest, evidence.rank or 0, repr(finding), suspect.phase


def _disagreement(root: Suspect, left: list[Suspect]) -> str | None:
    other = next((s for s in left if s.verdict is not root.verdict), None)
    if other is None:
        return None
    return f"there is also a {other.entry.rule.category} error, and nothing shows which came first"


def _too_late(root: Suspect, suspects: list[Suspect]) -> str | None:
    """A bare exception, long after another rank saw trouble, is a survivor's on its way down."""
    if root.entry.tier is not Tier.FALLBACK or root.verdict is not Verdict.ABORT:
        return None
    symptoms = [s for s in suspects if s.rank[:2] == (Standing.FATAL, Tier.SYMPTOM)]
    first = min((s.finding.ended for s in symptoms if s.finding.ended), default=math.inf)
    late = (root.finding.ended or 0) > first + _SLOWEST_EXIT
    return "another rank failed long before it" if late else None


def _blind_spot(sources: Sequence[Findings], policy: Policy, root: Suspect | None) -> str | None:
    """Say what the rules could not see, if it might have outranked the root."""
    book = book_of(policy)
    stated = root is not None and root.rank[:2] <= (Standing.FATAL, Tier.STATED)
    for name in sorted({name for source in sources for name in source.timed_out}):
        entry = book.by_id.get(name)
        if not stated or not entry or entry.tier <= Tier.STATED:
            return f"rule {name} was cut off, and might have matched"
    if not stated and any(source.digest != book.digest for source in sources):
        return "some findings were made with other rules"
    return None


def _fingerprint(root: Suspect) -> str | None:
    rule = root.entry.rule
    if rule.category is Category.UNKNOWN and root.entry.shipped and not root.finding.raised:
        return None  # A bare kill or exit code looks the same whatever caused it.
    return fingerprint(rule.id, root.finding.evidence)


def _followers(sources: Sequence[Findings], root: Suspect) -> int:
    if root.rank[:2] >= (Standing.FATAL, Tier.SYMPTOM):
        return 0
    ranks = {source.rank for source in sources if source.followers}
    unranked = sum(source.followers for source in sources if source.rank is None)
    return unranked + len(ranks - {None, root.finding.evidence.rank})
