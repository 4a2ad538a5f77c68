"""Where the last attempt begins, in a log that may hold several."""

from __future__ import annotations

import enum

from .._text import lazy
from .events import Line

_STEPS_AFTER_DEATH = 2
_STEPS_AFTER_SIGNAL = 20  # A job may run on, and save, between Slurm's signal and its kill.
_LONGEST_WAIT = 3 * 3600  # No peer of a dead rank takes longer than this to notice.
_LONGEST_RUN = 90 * 86400  # A clock that runs back further has passed a new year.
_MAX_TASKS = 20_000
_TIME = lazy(r"(\d\d)-?(\d\d)[T _](\d\d):(\d\d):(\d\d)")


class State(enum.Enum):
    RUNNING = enum.auto()
    ENDED = enum.auto()  # The launcher has reported a death.
    OTHER_NODE = enum.auto()  # Then the clock ran backwards: one node's log follows another's.


class Attempts:
    """Rows up to `boundary` belong to earlier attempts. Those up to `guessed_boundary` may.

    Only the launcher's banner is sure: steps after a death may be a clean-up script's.
    """

    def __init__(self) -> None:
        self._last_report = -1
        self.boundary = -1
        self._begin(-1)

    def _begin(self, boundary: int) -> None:
        self.state = State.RUNNING
        self.guessed_boundary = max(boundary, self.boundary)
        self.first_death_at: int | None = None
        self.error_exit_at: int | None = None  # Where a worker is said to have exited by itself.
        self._steps_to_go = 0
        self._ended_at: int | None = None
        self._dying: set[str] = set()  # Named in the present run of the launcher's lines.
        self._dead: dict[str, int] = {}  # Named in an earlier one, which ended on this row.

    def launch(self, line: Line) -> None:
        if self._has_ended(line):
            self.boundary = line.position
            self._begin(line.position)

    def step(self, line: Line, moved: bool) -> None:
        if self._has_ended(line) and moved:
            self._steps_to_go -= 1
            if not self._steps_to_go:
                self._begin(line.position)

    def report(self, line: Line) -> None:
        """Take a line that the launcher prints as it stops its workers."""
        if line.position > self._last_report + 1 and len(self._dead) < _MAX_TASKS:
            self._dead.update(dict.fromkeys(self._dying, self._last_report))
            self._dying.clear()
        self._last_report = line.position

    def death(self, line: Line, who: str | None, by_itself: bool) -> None:
        earlier_report, now = self._last_report, _time_in(line.text)
        self.report(line)
        if who in self._dead:  # Nothing dies twice in one attempt.
            self._begin(self._dead[who])
        elif now and self._ended_at and now > self._ended_at + _LONGEST_WAIT:
            self._begin(earlier_report)
        if who and len(self._dying) < _MAX_TASKS:
            self._dying.add(who)
        if self.first_death_at is None:
            self.first_death_at = line.position
        if by_itself and self.error_exit_at is None:
            self.error_exit_at = line.position
        self.state = State.ENDED
        self._steps_to_go = _STEPS_AFTER_SIGNAL if who == "JOB" else _STEPS_AFTER_DEATH
        self._ended_at = now or self._ended_at

    def _has_ended(self, line: Line) -> bool:
        if self._ended_at and (now := _time_in(line.text)):
            ran_back = 0 < self._ended_at - now < _LONGEST_RUN
            self.state = State.OTHER_NODE if ran_back else State.ENDED
        return self.state is State.ENDED


def _time_in(text: str) -> int | None:
    """Give the seconds into the year, roughly: many loggers print no year."""
    if not (found := _TIME().search(text, 0, 200)):
        return None
    month, day, hour, minute, second = found.groups()
    return (((int(month) * 31 + int(day)) * 24 + int(hour)) * 60 + int(minute)) * 60 + int(second)
