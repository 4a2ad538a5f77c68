"""A chain of exceptions that one process is still printing. It moves through these states:

    STACK ──exception's line──▶ MESSAGE ──any other output──▶ ENDED
      ▲                            │                            │
      └────── "the direct cause of", "During handling" ─────────┘

Java and Dagster print a chain outermost first, and each stack after its message: `LATE_STACK`.
"""

from __future__ import annotations

import enum

from .._snapshot import MAX_FRAMES
from .events import Chain, Handling, Line, LoggedException
from .launchers import quotes_a_traceback
from .line_syntax import quoted_types
from .timeline import Bookmark

_MAX_INTERRUPTIONS = 2


class State(enum.Enum):
    STACK = enum.auto()  # Frames are coming, and their exception is not yet named.
    MESSAGE = enum.auto()
    LATE_STACK = enum.auto()
    ENDED = enum.auto()


class Stack:
    """The frames of an exception that is not yet named."""

    def __init__(self) -> None:
        self.frames: list[str] = []
        self.last_frame: Line | None = None
        self.statement = ""  # The last frame's code.
        self.assertion: Line | None = None  # Its line, if it is an `assert`.
        self.interruptions = 0  # Lines of other output since the last frame.

    @property
    def abandoned(self) -> bool:
        return self.interruptions > _MAX_INTERRUPTIONS

    def add(self, *frames: str) -> None:
        self.frames += frames
        if (excess := len(self.frames) - MAX_FRAMES) > 0:
            del self.frames[MAX_FRAMES // 4 : MAX_FRAMES // 4 + excess]
        self.statement, self.assertion = "", None


class ExceptionDraft:
    def __init__(
        self, types: tuple[str, ...], line: Line, start: int, frames: list[str], statement: str
    ) -> None:
        self.types = types + quoted_types(line.text[start:])
        self.lines = [line]
        self.later_lines: list[Line] = []
        self.start = start
        self.frames = frames
        self.statement = statement
        self.handled = False

    def extend(self, line: Line) -> None:
        """A line is surely part of the message only where the message is plainly unfinished."""
        unfinished = self.lines[-1].text.rstrip().endswith(":") or line.body.startswith("what():")
        (self.lines if unfinished and not self.later_lines else self.later_lines).append(line)

    def finished(self) -> LoggedException:
        lines, later, frames = tuple(self.lines), tuple(self.later_lines), tuple(self.frames)
        return LoggedException(
            lines, later, self.types, self.start, frames, self.statement, self.handled
        )


class Draft:
    def __init__(self, bookmark: Bookmark, rank: int | None, announced: Handling | None) -> None:
        self.exceptions: list[ExceptionDraft] = []
        self.announced = announced  # Where no line has said how it was handled, its frames do.
        self.handling = announced or Handling.UNKNOWN
        self.quoted = False
        self.rank = rank
        self.bookmark = bookmark
        self.start = self.last_row = bookmark.position
        self.state = State.STACK
        self.stack = Stack()
        self.outermost_first = False

    @property
    def latest(self) -> ExceptionDraft:
        return self.exceptions[0 if self.outermost_first else -1]

    def goes_on_with(self, line: Line) -> bool:
        """Whether a stack is open, or begins here in the message of the exception just before."""
        if self.state is not State.STACK:
            wrapper = self.latest
            if not wrapper.later_lines and quotes_a_traceback(wrapper.lines[-1].text, line.text):
                wrapper.handled = True
                self.state, self.announced = State.STACK, self.handling
        return self.state is State.STACK

    def finished(self) -> Chain:
        exceptions = tuple(map(ExceptionDraft.finished, self.exceptions))
        return Chain(exceptions, self.handling, self.quoted, self.rank, self.start)
