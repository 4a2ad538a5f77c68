"""The signs of trouble in one log, in order, and what came after each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .attempts import Attempts, State
from .events import Line, Stream
from .launchers import Sign, sign_in
from .progress import StepCounter, counters_in
from .summary import Summary

_LEAST_OUTPUT = 8  # Fewer rows between two errors are part of the way down.


class Bookmark:
    """A place in a `Timeline`, with its running totals there. Only the timeline reads those."""

    __slots__ = ("all_steps", "output", "position", "rows_to_next", "steps", "stream")

    def __init__(self, position: int, stream: Stream, output: int = 0) -> None:
        self.position = position
        self.stream = stream
        self.output = output
        self.steps = self.all_steps = self.rows_to_next = 0


class Aftermath(NamedTuple):
    """What followed a place. What follows the launcher's report of a death is the way down."""

    steps: int  # Of the same process.
    steps_of_all: int
    rows_to_next: int  # To the next sign of trouble, or the end.
    output_to_death: int  # Rows of ordinary output.
    output_to_end: int


class Outline(NamedTuple):
    """A whole log. The numbers are rows, and are explained in `Attempts`."""

    guessed_boundary: int
    first_death_at: int | None
    error_exit_at: int | None
    last_step_at: int
    has_launcher: bool
    passed_bounds: bool
    hosts: Mapping[int | None, str]  # By rank.
    warnings: frozenset[str]

    def is_teardown(self, row: int) -> bool:
        return self.error_exit_at is not None and row >= self.error_exit_at

    def worked_after(self, row: int) -> bool:
        return self.last_step_at > row


class Timeline:
    """Keeps two running totals, of steps and of rows of ordinary output, for each `Bookmark`."""

    def __init__(self) -> None:
        self.attempts = Attempts()
        self.counter = StepCounter()
        self.summary = Summary()
        self.has_launcher = False
        self.warnings: set[str] = set()
        self.passed_bounds = False
        self._latest: Bookmark | None = None
        self._output = 0
        self._last_error_row = self._last_step_at = -1
        self._first_death: Bookmark | None = None

    def pass_bound(self, warning: str) -> None:
        """Something was not read, and it might have spoken against an abort."""
        self.passed_bounds = True
        self.warnings.add(warning)

    def error_row(self, position: int) -> None:
        """Note a row that is no ordinary output."""
        if (gap := position - self._last_error_row - 1) >= 0:
            self._output += gap if gap >= _LEAST_OUTPUT else 0
            self._last_error_row = position

    def error_rows_follow(self, count: int) -> None:
        self._last_error_row += count

    def mark(self, line: Line) -> Bookmark:
        """Note a sign of trouble, and watch what follows it."""
        if not self._latest or self._latest.position != line.position:
            self.end_output(line.position)
            self._latest = self.watch(line)
        return self._latest

    def watch(self, line: Line) -> Bookmark:
        """Watch what follows a line that may turn out to be no sign of trouble."""
        counter, position, stream = self.counter, line.position, line.stream
        counter.watch()
        gap = position - self._last_error_row - 1
        output = self._output + gap if gap > 0 else self._output
        point = Bookmark(position, stream, output)
        if counter.has_counted:
            point.steps, point.all_steps = counter.steps_of(stream), counter.steps_of(())
        return point

    def end_output(self, position: int) -> None:
        self.error_row(position)
        if self._latest:
            self._latest.rows_to_next = position - self._latest.position - 1

    def aftermath(self, point: Bookmark) -> Aftermath:
        death, counter = self._first_death, self.counter
        at_death = death.output if death and death.position >= point.position else self._output
        return Aftermath(
            counter.steps_of(point.stream) - point.steps,
            counter.steps_of(()) - point.all_steps,
            point.rows_to_next,
            at_death - point.output,
            self._output - point.output,
        )

    def outline(self) -> Outline:
        attempts = self.attempts
        return Outline(
            attempts.guessed_boundary,
            attempts.first_death_at,
            attempts.error_exit_at,
            self._last_step_at,
            self.has_launcher,
            self.passed_bounds,
            self.summary.hosts,
            frozenset(self.warnings),
        )

    def read_step(self, line: Line) -> bool:
        """Say whether the line shows progress."""
        if not self.counter.watching or not (counters := counters_in(line.text)):
            return False
        moved = self.counter.moved(line, counters)
        if self.counter.overflowed:
            self.pass_bound("the log has too many processes to follow the progress of each")
        if moved:
            self._last_step_at = line.position
        if self.attempts.state is State.RUNNING:
            self.counter.count(line, moved)
        else:
            self.attempts.step(line, bool(moved))
        return True

    def read_launcher(self, line: Line) -> bool:
        """Say whether the line is a launcher's."""
        match sign_in(line.text):
            case Sign.LAUNCH, _:
                self.attempts.launch(line)
            case Sign.DEATH, found:
                named = found.groupdict()
                self.attempts.death(line, named.get("who"), bool(named.get("error")))
                point = self.mark(line)
                if self.attempts.first_death_at == line.position:
                    self._first_death = point
            case Sign.TEARDOWN, _:
                self.attempts.report(line)
            case Sign.SUMMARY_HOST, found:
                self.summary.host = found[1]
            case Sign.SUMMARY_RANK, found:
                self.summary.entry(int(found[1]), line.position)
                self.attempts.report(line)
            case _:
                return False
        self.has_launcher = True
        self.error_row(line.position)
        return True
