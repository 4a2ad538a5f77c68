"""What the reader makes of a log: lines, and chains of exceptions.

A log can hold millions of these, so they are plain slotted classes.
"""

from __future__ import annotations

import enum

from .line_syntax import Layout, layout_of, quoted_types

Stream = tuple[str, ...]
"""Who printed a line: its prefixes, outermost first, such as a pod and then a rank."""


class Line:
    """One row. `position` counts rows, `number` lines; `probes` is what the sieve said of it."""

    __slots__ = ("layout", "number", "position", "probes", "stream", "text")

    def __init__(self, row: bytes, position: int, number: int, probes: tuple[int, ...]) -> None:
        self.text = text = row.decode("utf-8", "replace")
        self.layout: Layout = layout_of(row)
        self.position = position
        self.number = number
        self.probes = probes
        tags = self.layout.tags
        self.stream: Stream = tuple([text[tag] for tag in tags]) if tags else ()

    @property
    def body(self) -> str:
        return self.text[self.layout.body :]

    @property
    def rank(self) -> int | None:
        return int(self.text[self.layout.rank][:9]) if self.layout.rank else None

    @property
    def host(self) -> str | None:
        return self.text[self.layout.host] if self.layout.host else None


class Moment:
    """A sign of trouble. `silence` counts the rows from it to the next one."""

    __slots__ = ("position", "silence", "steps", "stream")

    def __init__(self, position: int, stream: Stream, steps: int) -> None:
        self.position = position
        self.stream = stream
        self.steps = steps
        self.silence = 0


class Fate(enum.IntEnum):
    """What an event's own form says of the process that printed it."""

    FATAL = enum.auto()  # It reached the top of the program.
    OPEN = enum.auto()  # The form does not say.
    CAUGHT = enum.auto()  # Some function caught and printed it, perhaps only to exit.
    THREAD = enum.auto()
    SURVIVED = enum.auto()


class Raised:
    """One exception. `lines` surely hold its message; `more` followed it, and may."""

    __slots__ = ("frames", "handled", "lines", "more", "start", "types")

    def __init__(self, types: tuple[str, ...], line: Line, start: int, frames: list[str]) -> None:
        self.types = types + quoted_types(line.text[start:])
        self.lines = [line]
        self.start = start  # Where the type begins in the first line.
        self.frames = frames
        self.more: list[Line] = []
        self.handled = False


class Chain:
    """Exceptions raised from one another, root first. `notes` are the timeline's as it began."""

    __slots__ = ("fate", "links", "moment", "notes", "rank", "start")

    def __init__(self, fate: Fate, moment: Moment, rank: int | None, notes: dict[str, int]) -> None:
        self.notes = notes
        self.fate = fate
        self.links: list[Raised] = []
        self.start = moment.position
        self.moment = moment
        self.rank = rank
