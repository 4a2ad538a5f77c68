"""Of all the rules that one line or one chain meets, choose those that speak for it."""

from __future__ import annotations

import enum

from .._read.events import LoggedException
from .._values import Category, Verdict
from .matcher import Match
from .rulebook import Tier


class _Says(enum.IntEnum):
    """What one exception says of its chain, most telling first."""

    PLATFORM_STOPPED_IT = enum.auto()
    CANCELLED = enum.auto()
    PASSING_FAULT = enum.auto()  # Whatever is raised around such a fault is no proof of a bug.
    KNOWN_BUG = enum.auto()
    KILLED = enum.auto()
    TYPE_OF_A_BUG = enum.auto()
    NOTHING = enum.auto()
    ONLY_BEING_HANDLED = enum.auto()


def choose(matches: list[Match]) -> list[Match]:
    """Keep the user's matches, and the catalog's best."""
    if len(matches) == 1:
        return matches if matches[0].entry.tier <= Tier.SYMPTOM else []
    harmless = [match for match in matches if match.entry.tier is Tier.HARMLESS]
    matches = [m for m in matches if not any(_hides(other, m) for other in harmless)]
    kept = [match for match in matches if not match.entry.shipped]
    shipped = [match for match in matches if match.entry.shipped]
    if any(match.entry.tier > Tier.CAUSE and not match.entry.conditional for match in kept):
        # The user has said that this is a mere symptom or fallback.
        return kept + [match for match in shipped if match.entry.tier is Tier.STATED]
    best_of: dict[LoggedException | None, Match] = {}
    for match in sorted(shipped, key=_best_on_its_exception):
        best = best_of.get(match.exception)
        if match.entry.conditional:  # Whether it holds is not known yet.
            kept.append(match)
        elif not match.on_later_line:
            best_of.setdefault(match.exception, match)
        elif match.entry.tier <= Tier.CAUSE and (not best or best.entry.tier > Tier.CAUSE):
            best_of[match.exception] = match
        elif not match.entry.types and not _is_spoken_for(match, [*kept, best]):
            kept.append(match)  # It may be another process's line, so it stands by itself.
    return [*kept, min(best_of.values(), key=_best_in_its_chain)] if best_of else kept


def _is_spoken_for(match: Match, others: list[Match | None]) -> bool:
    """A rule with conditions may turn out not to hold, so it crowds out no other."""
    return any(m and m.line is match.line and not m.entry.conditional for m in others)


def _hides(harmless: Match, match: Match) -> bool:
    reaches = match.line is harmless.line or not harmless.on_later_line
    return reaches and (match.entry.shipped or match.entry.order >= harmless.entry.order)


def _best_on_its_exception(match: Match) -> tuple[bool, int, bool, bool, int]:
    """On one exception a known symptom says more than its bare type, so the two share a tier."""
    entry = match.entry
    tier, any_exception = min(entry.tier, Tier.FALLBACK), "BaseException" in entry.types
    return match.on_later_line, tier, any_exception, entry.aborts_as_a_bug, entry.order


def _best_in_its_chain(match: Match) -> tuple[_Says, bool, int]:
    return _says(match), match.entry.tier > Tier.CAUSE, match.line.position


def _says(match: Match) -> _Says:
    entry = match.entry
    if entry.tier is Tier.STATED:
        return _Says.PLATFORM_STOPPED_IT
    if entry.rule.category is Category.CANCELLED:
        return _Says.CANCELLED
    if entry.verdict is not Verdict.ABORT and entry.rule.category is not Category.UNKNOWN:
        return _Says.PASSING_FAULT
    if entry.tier is Tier.CAUSE:
        return _Says.KNOWN_BUG
    if match.exception and match.exception.handled:
        return _Says.ONLY_BEING_HANDLED
    if entry.tier is Tier.FALLBACK:
        return _Says.TYPE_OF_A_BUG if entry.verdict is Verdict.ABORT else _Says.KILLED
    return _Says.NOTHING
