"""The signs of trouble in one log, in order, and what came after each."""

from __future__ import annotations

from .attempts import Attempts, State
from .events import Line, LogPoint
from .launchers import Sign, sign_in
from .progress import StepCounter, counters_in
from .summary import Summary


class Timeline:
    def __init__(self) -> None:
        self.attempts = Attempts()
        self.counter = StepCounter()
        self.summary = Summary()
        self._latest: LogPoint | None = None

    def mark(self, line: Line) -> LogPoint:
        """Note a sign of trouble, and watch what follows it."""
        if not self._latest or self._latest.position != line.position:
            self.end_output(line.position)
            self._latest = self.watch(line)
        return self._latest

    def watch(self, line: Line) -> LogPoint:
        """Watch what follows a line that may turn out to be no sign of trouble."""
        self.counter.watch()
        return LogPoint(line.position, line.stream, self.counter.steps_of(line.stream))

    def end_output(self, position: int) -> None:
        if self._latest:
            self._latest.output_after = position - self._latest.position - 1

    def steps_since(self, point: LogPoint) -> int:
        return self.counter.steps_of(point.stream) - point.steps

    def read_step(self, line: Line) -> bool:
        """Say whether the line shows progress."""
        if not self.counter.watching or not (counters := counters_in(line.text)):
            return False
        moved = self.counter.moved(line, counters)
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
                self.attempts.death(line, found.groupdict().get("who"))
                self.mark(line)
            case Sign.TEARDOWN, _:
                self.attempts.report(line)
            case Sign.SUMMARY_HOST, found:
                self.summary.host = found[1]
            case Sign.SUMMARY_RANK, found:
                self.summary.entry(int(found[1]), line.position)
                self.attempts.report(line)
            case _:
                return False
        return True
