"""What the reader makes of a log: lines, and chains of exceptions.

A log can hold millions of these, so they are plain slotted classes.
"""

from __future__ import annotations

import enum

from .._text import lazy
from .hosts import host_in_prefix
from .line_syntax import quoted_types, syntax_of

Stream = tuple[str, ...]
"""Who printed a line: its prefixes, outermost first, such as a pod and then a rank."""

_RAISE = lazy(r"""raise\b|assert\b|.*[:;] raise |f?["')]|\.\.\.""")
_TIME = lazy(r"(\d\d)-?(\d\d)[T _](\d\d):(\d\d):(\d\d)")


class Line:
    """One row. `position` counts rows, `number` lines. `candidates` are patterns that may match."""

    __slots__ = ("candidates", "number", "position", "stream", "syntax", "text")

    def __init__(self, row: bytes, position: int, number: int, candidates: tuple[int, ...]) -> None:
        self.text = text = row.decode("utf-8", "replace")
        self.syntax = syntax = syntax_of(row)
        self.position = position
        self.number = number
        self.candidates = candidates
        self.stream: Stream = ()
        for tag in syntax.tags:
            self.stream += (text[tag],)

    @property
    def body(self) -> str:
        return self.text[self.syntax.body :]

    @property
    def rank(self) -> int | None:
        return int(self.text[self.syntax.rank][:9]) if self.syntax.rank else None

    @property
    def host(self) -> str | None:
        return host_in_prefix(self.text[self.syntax.host]) if self.syntax.host else None


def time_in(text: str) -> int | None:
    """Give the seconds into the year, roughly: many loggers print no year."""
    if not (found := _TIME().search(text, 0, 200)):
        return None
    month, day, hour, minute, second = found.groups()
    return (((int(month) * 31 + int(day)) * 24 + int(hour)) * 60 + int(minute)) * 60 + int(second)


class LogPoint:
    """Where a sign of trouble stands. `output_after` counts the rows from it to the next one."""

    __slots__ = ("all_steps", "output", "output_after", "position", "steps", "stream")

    def __init__(self, position: int, stream: Stream, steps: int = 0, output: int = 0) -> None:
        self.position = position
        self.stream = stream
        self.steps = self.all_steps = steps  # These are running totals: see `Timeline`.
        self.output = output
        self.output_after = 0


class Handling(enum.IntEnum):
    """What the form of a line or a traceback says of how the program handled the error."""

    UNCAUGHT = enum.auto()  # It reached the top of the program.
    UNKNOWN = enum.auto()
    CAUGHT = enum.auto()  # Some function caught and printed it, perhaps only to exit.
    IN_THREAD = enum.auto()
    IGNORED = enum.auto()  # A warning, or an error that the program says it passed over.
    QUOTED = enum.auto()


class LoggedException:
    """`lines` surely hold its message; `later_lines` followed it, and may."""

    __slots__ = ("frames", "handled", "later_lines", "lines", "start", "statement", "types")

    def __init__(self, types: tuple[str, ...], line: Line, start: int, frames: list[str]) -> None:
        self.types = types + quoted_types(line.text[start:])
        self.lines = [line]
        self.start = start  # Where the type begins in the first line.
        self.frames = frames
        self.statement = ""  # The code of the innermost frame.
        self.later_lines: list[Line] = []
        self.handled = False  # It was only being handled when the next one was raised.

    @property
    def raised_by_library(self) -> bool:
        """Compiled code leaves no frame, so its error shows at a statement that is no `raise`."""
        installed = bool(self.frames) and "-packages" in self.frames[-1]
        return installed or (bool(self.statement) and not _RAISE().match(self.statement))

    def extend(self, line: Line) -> None:
        """A line is surely part of the message only where the message is plainly unfinished."""
        unfinished = self.lines[-1].text.rstrip().endswith(":") or line.body.startswith("what():")
        (self.lines if unfinished and not self.later_lines else self.later_lines).append(line)


class Chain:
    """Exceptions raised from one another, root first. It begins on the row `start`."""

    __slots__ = ("exceptions", "handling", "point", "quoted", "rank", "start")

    def __init__(self, handling: Handling, point: LogPoint, rank: int | None) -> None:
        self.handling = handling
        self.exceptions: list[LoggedException] = []
        self.start = point.position
        self.point = point
        self.rank = rank
        self.quoted = False
