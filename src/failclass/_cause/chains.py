"""Of all the rules that one line or one chain meets, choose those that speak for it."""

from __future__ import annotations

from .._logs.events import Raised
from .._matching.matcher import Match
from .._matching.rulebook import Tier
from .._values import Category, Verdict


def choose(matches: list[Match]) -> list[Match]:
    """Keep the user's matches, and the catalog's best."""
    if len(matches) == 1:
        return [] if matches[0].entry.tier is Tier.HARMLESS else matches
    harmless = [match for match in matches if match.entry.tier is Tier.HARMLESS]
    if harmless:
        matches = [m for m in matches if not any(_hides(other, m) for other in harmless)]
    kept = [match for match in matches if not match.entry.shipped]
    shipped = [match for match in matches if match.entry.shipped]
    if any(match.entry.tier > Tier.CAUSE and not match.entry.conditional for match in kept):
        # The user has said that this is a mere symptom or fallback.
        return kept + [match for match in shipped if match.entry.tier is Tier.STATED]
    by_link: dict[Raised | None, Match] = {}
    for match in sorted(shipped, key=lambda match: (_is_uncertain(match), _strength(match))):
        best = by_link.get(match.link)
        if match.entry.conditional:  # Whether it holds is not known yet.
            kept.append(match)
        elif not _is_uncertain(match):
            by_link.setdefault(match.link, match)
        elif match.entry.tier <= Tier.CAUSE and (not best or best.entry.tier > Tier.CAUSE):
            by_link[match.link] = match
        elif not match.entry.types and all(m.line is not match.line for m in (*kept, best) if m):
            kept.append(match)  # It may be another process's line, so it stands by itself.
    return [*kept, _root_of(by_link)] if by_link else kept


def _hides(harmless: Match, match: Match) -> bool:
    reaches = match.line is harmless.line or not _is_uncertain(harmless)
    return reaches and (match.entry.shipped or match.entry.order >= harmless.entry.order)


def _is_uncertain(match: Match) -> bool:
    """Whether the line only followed an exception, and may be no part of its message."""
    return match.link is not None and match.line not in match.link.lines


def _strength(match: Match) -> tuple[int, int]:
    # On one exception a known symptom says more than its bare type, so there only order counts.
    return min(match.entry.tier, Tier.FALLBACK), match.entry.order


def _root_of(by_link: dict[Raised | None, Match]) -> Match:
    """Pick among the best matches of a chain's links. Of equals, the one printed first."""

    def weight(match: Match) -> int:
        entry = match.entry
        if entry.tier is Tier.STATED:
            return 0
        if entry.rule.category is Category.CANCELLED:
            return 1
        # Whatever is raised around a fault that may pass is no proof of a bug.
        if entry.verdict is not Verdict.ABORT and entry.rule.category is not Category.UNKNOWN:
            return 2 if entry.tier is Tier.CAUSE else 3
        if entry.tier is Tier.CAUSE:
            return 4
        if match.link and match.link.handled:
            return 8
        if entry.tier is Tier.FALLBACK:
            return 6 if entry.verdict is Verdict.ABORT else 5
        return 7

    return min(by_link.values(), key=lambda match: (weight(match), match.line.position))
