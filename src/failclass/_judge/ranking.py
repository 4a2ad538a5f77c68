"""Step 2 of blame: order findings by their standing, then by their rule's tier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from .._match.hits import Hit
from .._match.rulebook import Entry, Tier
from .._values import Finding, Verdict
from .standing import Standing, standing

_Found = TypeVar("_Found", Finding, Hit)


class Priority(NamedTuple):
    """The best is the least. Findings of equal priority are weighed against each other."""

    standing: Standing
    tier: Tier
    place: int  # A user's rules count in the order of their file.

    @property
    def level(self) -> tuple[Standing, Tier]:
        return self.standing, self.tier


class Suspect(NamedTuple):
    """A finding, as the deciding policy sees it. `source` numbers the `Findings` that it is in."""

    priority: Priority
    finding: Finding
    entry: Entry
    verdict: Verdict
    source: int
    phase: str


def priority_of(
    finding: Finding | Hit, entry: Entry, verdict: Verdict, overruled: bool = False
) -> Priority:
    place = entry.order if entry.tier in (Tier.FIRST, Tier.USER) else 0
    return Priority(standing(finding, entry, verdict, overruled), entry.tier, place)


def best_few(found: Sequence[tuple[_Found, Entry]], limit: int) -> list[_Found]:
    """Cut findings short. One of each priority and verdict goes first, so blame holds."""
    if len(found) < 2:
        return [item for item, _ in found]
    ranked = [(priority_of(item, entry, entry.verdict), item, entry) for item, entry in found]
    ranked.sort(key=lambda each: (each[0], bool(each[1].unproved), each[2].order))
    kinds: dict[object, int] = {}
    rules: dict[Entry, int] = {}
    for priority, item, entry in ranked:
        rule = entry.rule
        kinds.setdefault(
            (priority, rule.category, rule.verdict, rule.capped, rule.depends_on_value), id(item)
        )
        rules.setdefault(entry, id(item))
    kept = list(dict.fromkeys([*kinds.values(), *rules.values()]))[:limit]
    return [item for item, _ in found if id(item) in kept]
