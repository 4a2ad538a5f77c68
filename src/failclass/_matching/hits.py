"""Keep one process's matches in bounded memory."""

from __future__ import annotations

from .._logs.attempts import Attempts
from .._logs.events import Handling, LogPoint
from .matcher import Facts, Match, holds
from .rulebook import Tier

_MAX_HITS = 512
_MAX_RANKS = 100_000


class Hit:
    """A match, where it stands, and what came of it."""

    __slots__ = ("doubt", "entry", "handling", "match", "point", "rank", "survived")

    def __init__(self, match: Match, handling: Handling, point: LogPoint, rank: int | None) -> None:
        self.match = match
        self.entry = match.entry
        self.handling = handling
        self.point = point
        self.rank = rank
        self.survived = False
        self.doubt: str | None = None

    @property
    def sure(self) -> bool:
        return not self.survived and not self.doubt


class Hits:
    def __init__(self, attempts: Attempts) -> None:
        self._attempts = attempts
        # The first and the latest of a kind: the first may be outlived, the latest an echo.
        self._first: dict[object, Hit] = {}
        self._latest: dict[object, Hit] = {}
        self._symptoms: dict[int | None, int] = {}

    def add(self, hit: Hit) -> None:
        entry = hit.entry
        key: object = (entry, hit.handling, hit.match.line.stream)
        first = self._first.get(key)
        # Symptoms may not use up the room: a cause's host and rank must survive a million of them.
        room = _MAX_HITS // 8 if entry.tier is Tier.SYMPTOM else _MAX_HITS
        if first is None and len(self._first) >= room:
            key = (entry, hit.handling)
            first = self._first.get(key)
        if first is None or first.point.position <= self._attempts.boundary:
            self._first[key] = hit
        else:
            self._latest[key] = hit
        if entry.tier is Tier.SYMPTOM and len(self._symptoms) < _MAX_RANKS:
            self._symptoms[hit.rank] = hit.point.position

    def followers(self) -> set[int | None]:
        """Give the ranks that showed symptoms. None stands for lines with no rank."""
        return {rank for rank, row in self._symptoms.items() if row > self._attempts.boundary}

    def of_last_attempt(self, facts: Facts) -> list[Hit]:
        hits = [
            hit
            for hit in (*self._first.values(), *self._latest.values())
            if hit.point.position > self._attempts.boundary
            and (not hit.entry.conditional or holds(hit.entry, facts))
        ]
        return sorted(hits, key=lambda hit: (hit.match.line.position, hit.entry.order))
