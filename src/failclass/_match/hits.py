"""Keep one process's matches in bounded memory."""

from __future__ import annotations

from .._read.events import Handling, LogPoint, Stream
from .._read.launchers import speaks_of_peers
from .._read.timeline import Timeline
from .matcher import Facts, Match, holds

AT_ONCE = 5  # Rows.
_MAX_STREAMS = 512  # For each rule.
_MAX_STREAMS_OF_A_SYMPTOM = 16
_MAX_RANKS = 100_000
_TOO_MANY = f"over {_MAX_STREAMS} processes printed the same error; not all were followed"


class Hit:
    """A match, where it stands, and what `_cause.proofs` makes of it."""

    survived = outlived = False
    doubt: str | None = None
    unproved: str | None = None

    def __init__(self, match: Match, handling: Handling, point: LogPoint, rank: int | None) -> None:
        self.match = match
        self.entry, line, _, exception = match
        self.handling = handling
        self.point = point
        self.rank = rank
        self.raised = exception is not None
        # A chain may start earlier, and a warning may be repeated later.
        self.row = self.start = self.last_seen = line.position

    @property
    def sure(self) -> bool:
        return not self.survived and not self.doubt

    @property
    def ends_the_log(self) -> bool:
        return self.handling is Handling.UNCAUGHT and self.point.output_after <= AT_ONCE

    @property
    def speaks_of_peers(self) -> bool:
        frames = self.match.exception.frames if self.match.exception else []
        return any(map(speaks_of_peers, [self.match.line.text, *frames[-1:]]))

    @property
    def has_frames(self) -> bool:
        exception = None if self.match.on_later_line else self.match.exception
        return bool(exception and exception.frames)


class Hits:
    """Keeps the first and the latest of a kind: the first may be outlived, the latest an echo."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._first: dict[object, Hit] = {}
        self._latest: dict[object, Hit] = {}
        self._streams: dict[object, int] = {}
        self._streams_with_a_cause: set[Stream] = set()
        self._symptoms: dict[int | None, int] = {}

    def add(self, hit: Hit) -> None:
        entry, stream, symptom = hit.entry, hit.point.stream, hit.entry.is_symptom
        key: object = (entry, hit.handling, stream, entry.rule.host_bound and hit.match.named_host)
        if (first := self._first.get(key)) is None:
            kind = (entry, hit.handling)
            known = self._streams.get(kind, 0)
            if known < (_MAX_STREAMS_OF_A_SYMPTOM if symptom else _MAX_STREAMS):
                self._streams[kind] = known + 1
                if not symptom:
                    self._streams_with_a_cause.add(stream)
            elif not symptom or stream not in self._streams_with_a_cause or hit.match.named_host:
                key, first = kind, self._first.get(kind)
                hit.unproved = "too many processes printed it to follow each of them"
                if not symptom:
                    self._timeline.warnings.add(_TOO_MANY)
        if first is None or first.row <= self._timeline.attempts.boundary:
            self._first[key] = hit
        else:
            self._latest[key] = hit
        if symptom and hit.handling is not Handling.QUOTED and len(self._symptoms) < _MAX_RANKS:
            self._symptoms[hit.rank] = hit.row

    def followers(self) -> set[int | None]:
        """Give the ranks that showed symptoms. None stands for lines with no rank."""
        boundary = self._timeline.attempts.guessed_boundary
        return {rank for rank, row in self._symptoms.items() if row > boundary}

    def of_last_attempt(self, facts: Facts) -> list[Hit]:
        hits = [
            hit
            for hit in (*self._first.values(), *self._latest.values())
            if hit.last_seen > self._timeline.attempts.boundary
            and (not hit.entry.conditional or holds(hit.entry, facts))
        ]
        return sorted(hits, key=lambda hit: (hit.row, hit.entry.order))
