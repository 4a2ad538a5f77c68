"""The course of a log: where work went on, where an attempt ended, where the next began."""

from __future__ import annotations

import re

from .._text import lazy
from .events import Chain, Fate, Line, Moment, Stream

STEP_CUES = ("step", "iter", "epoch", "batch", "loss", "update", "episode", "/ [", "/]")
TURN_CUES = (
    "srun: ",
    "slurmstepd",
    "(exitcode: ",
    "exits with return code",
    "omp_num_threads environment",
    "runner.py:",
    "restarting worker group",
    "will restart worker group",
    "agent started with",
    "(local_rank: ",
    "host      : ",
)

ENOUGH_STEPS = 50
"""No finding needs more steps than this to count as outlived, so counting stops there."""
_STEPS_AFTER_DEATH = 2
_STEPS_AFTER_SIGNAL = 20  # A job may run on, and save, between Slurm's signal and its kill.
_LONGEST_WAIT = 3 * 3600  # No peer of a dead rank takes longer than this to notice.
_LONGEST_RUN = 90 * 86400  # A clock that runs back further has passed a new year.
_MAX_TRACKED = 20_000

_STEP = lazy(
    r"(step|iter(?:ation)?|epoch|episode|batch|update|loss)['\"]?[ :=#\[(]{1,12}(\d[\d.]*)"
    r"|\b(\d{1,12})/\d+(?: \[|\])"
)
_NOT_TRAINING = lazy(
    r"loading|download|upload|fetching|resolving|shards|building|nvcc|\bmap\b|wandb:"
)
_DEATH = lazy(
    r"srun: error: \S+ (?P<task>tasks? [\d,-]+): |\*\*\* (?P<job>JOB) \d+ ON \S+ CANCELLED"
    r"|failed \(exitcode: |exits with return code"
)
_LAUNCH = lazy(
    r"Setting OMP_NUM_THREADS environment|runner\.py:\d+:main\] cmd = |Restarting worker group"
    r"|DLRover agent started with"
)
_SUMMARY = lazy(r"host {6}: (\S{1,253})|rank {6}: (\d{1,9}) \(local_rank")
_TIME = lazy(r"(\d\d)-?(\d\d)[T _](\d\d):(\d\d):(\d\d)")


class Timeline:
    """Follows one log. Rows up to `cut` belong to earlier attempts."""

    def __init__(self) -> None:
        self.cut = -1
        self.hosts: dict[int | None, str] = {}
        self.notes: dict[str, int] = {}
        self.watching = False
        self._latest: Moment | None = None
        # By stream, and by whether the streams nested in it count too.
        self._steps: dict[tuple[Stream, bool], int] = {}
        self._values: dict[object, object] = {}
        self._watched = 0
        self._last_death = -1
        self._summary_host: str | None = None
        self._summary_rank = (-99, 0)
        self._begin(-1)

    def _begin(self, cut: int) -> None:
        self.cut = cut
        self._patience: int | None = None  # Steps that it takes to show a new attempt.
        self._ended_at: int | None = None
        self._overlapping = False
        self._teardown = [-99]  # Its last row; a list, as `_dead` shares it while it grows.
        self._dead: dict[str, list[int]] = {}

    def mark(self, line: Line) -> Moment:
        """Note a sign of trouble, and watch what follows it."""
        if self._latest:
            if self._latest.position == line.position:
                return self._latest
            self._latest.silence = line.position - self._latest.position - 1
        self._latest = self.watch(line)
        return self._latest

    def watch(self, line: Line) -> Moment:
        """Watch what follows a line that may turn out to be no sign of trouble."""
        self.watching, self._watched = True, 0
        return Moment(line.position, line.stream, self._steps_of(line.stream))

    def chain(self, line: Line, fate: Fate, rank: int | None) -> Chain:
        return Chain(fate, self.mark(line), rank, self.notes)

    def note(self, name: str, line: Line) -> None:
        """Remember the last row of some kind. Chains keep the notes as they were, so copy them."""
        self.notes = {**self.notes, name: max(line.position, self.notes.get(name, -1))}

    def close(self, rows: int) -> None:
        if self._latest:
            self._latest.silence = rows - self._latest.position - 1

    def steps_since(self, moment: Moment) -> int:
        return self._steps_of(moment.stream) - moment.steps

    def _steps_of(self, stream: Stream) -> int:
        """A line with fewer prefixes, or with more, may be the same process's."""
        if not (steps := self._steps):
            return 0
        outer = sum(steps.get((stream[:depth], False), 0) for depth in range(len(stream)))
        return outer + steps.get((stream, True), 0)

    def work(self, line: Line) -> bool:
        """Count the line if it shows a counter that moved. Say whether it is a progress line."""
        lowered = line.text[:400].lower()
        counters = _STEP().findall(lowered)
        if not counters or _NOT_TRAINING().search(lowered):
            return False
        own = (line.stream, False)
        keys = [own] + [(line.stream[:depth], True) for depth in range(len(line.stream) + 1)]
        # Ranks at the same step report different losses, so a loss counts only by itself.
        value = [counter for counter in counters if counter[0] != "loss"] or counters
        moved = [key for key in keys if self._moved((key, counters[0][0]), value)]
        if self._patience is None:
            for key in moved:
                self._steps[key] = self._steps.get(key, 0) + 1
            self._watched += own in moved
            self.watching = self._watched <= ENOUGH_STEPS * len(self._steps)
        elif not self._overlaps(line) and moved:
            self._patience -= 1
            if not self._patience:
                self._begin(line.position)
        return True

    def _moved(self, key: object, value: object) -> bool:
        before = self._values.get(key)
        if before is not None or len(self._values) < _MAX_TRACKED:
            self._values[key] = value
        return before is not None and before != value

    def turn(self, line: Line) -> bool:
        """Follow what the launcher says of its workers. Say whether the line is the launcher's."""
        text = line.text
        if _LAUNCH().search(text):
            if self._patience is not None and not self._overlaps(line):
                self._begin(line.position)
            return True
        if entry := _SUMMARY().search(text):
            self._read_summary(entry, line.position)
            return True
        death = _DEATH().search(text)
        if not death and "srun: " not in text and "slurmstepd" not in text:
            return False
        if line.position > self._teardown[0] + 1:
            self._teardown = [line.position]
        self._teardown[0] = line.position
        if death:
            self._died(line, death["task"] or death["job"])
        return True

    def _died(self, line: Line, who: str | None) -> None:
        teardown = self._teardown
        if who and self._dead.get(who, teardown) is not teardown:  # Nothing dies twice in one run.
            self._begin(self._dead[who][0])
            self._teardown = teardown
        elif (now := _time_of(line)) and self._ended_at and now > self._ended_at + _LONGEST_WAIT:
            self._begin(max(self._last_death, self._summary_rank[0]))
        self._last_death = line.position
        if who and len(self._dead) < _MAX_TRACKED:
            self._dead[who] = teardown
        self.mark(line)
        self._patience = _STEPS_AFTER_SIGNAL if who == "JOB" else _STEPS_AFTER_DEATH
        self._ended_at = _time_of(line) or self._ended_at
        self._overlapping = False

    def _overlaps(self, line: Line) -> bool:
        """Whether the clock ran backwards, as it does where one node's log follows another's."""
        if self._ended_at and (now := _time_of(line)):
            self._overlapping = 0 < self._ended_at - now < _LONGEST_RUN
        return self._overlapping

    def _read_summary(self, entry: re.Match[str], position: int) -> None:
        if entry[1]:
            self._summary_host = entry[1]
            return
        rank = int(entry[2])
        self._summary_rank = (position, rank)
        if self._summary_host and len(self.hosts) < _MAX_TRACKED:
            self.hosts[rank] = self._summary_host

    def rank_in_summary(self, position: int) -> int | None:
        """Give the rank whose entry in torchrun's summary this row belongs to."""
        start, rank = self._summary_rank
        return rank if 0 < position - start <= 3 else None


def _time_of(line: Line) -> int | None:
    """Give the seconds into the year, roughly: many loggers print no year."""
    found = _TIME().search(line.text, 0, 200)
    if not found:
        return None
    month, day, hour, minute, second = map(int, found.groups())
    return (((month * 31 + day) * 24 + hour) * 60 + minute) * 60 + second
