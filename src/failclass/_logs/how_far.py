"""How far a job had got, from a few of its progress lines: reading them all would be too slow."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from .._text import lazy
from .events import time_in
from .progress import counters_in

_SAMPLED = 3
_TRIED = 60
_BAR = lazy(r"(\d{1,12})/(\d{1,12}) \[(?:(\d{1,4}):)?(\d\d):(\d\d)<")
_EPOCH_COLUMN = lazy(r" *(\d{1,6})/\d+ {2}")  # A table whose heading names the columns.
_MAX_COUNT = 10**12


class HowFar(NamedTuple):
    steps: int = 0
    epochs: int = 0
    elapsed: int = 0


class Odometer:
    def __init__(self) -> None:
        self.reading = HowFar()
        self._began: int | None = None

    def read(self, first_rows: Iterable[bytes], last_rows: Iterable[bytes]) -> None:
        """Take a block's rows that may show progress: from its start, and from its end."""
        latest = _progress_lines(last_rows, _SAMPLED)
        # A setting such as `save_step: 500` stands still, and has no loss or bar beside it.
        moving = len({tuple(counters) for _, counters in latest}) > len(
            {c[0][0] for _, c in latest}
        )
        latest = [(t, c) for t, c in latest if moving or "loss" in t.lower() or _BAR().search(t)]
        if not latest:
            return
        steps, epochs, elapsed = 0, self.reading.epochs, self.reading.elapsed
        for text, counters in latest:
            bar = _BAR().search(text) if "<" in text else None
            for name, value, count in counters:
                number = min(int((value or count).partition(".")[0][:13]), _MAX_COUNT)
                if name == "epoch":
                    epochs = max(epochs, number)
                elif name != "loss" and not (count and bar and bar[1] == bar[2]):
                    steps = max(steps, number)  # But a full bar is a loop that has ended.
            if bar and (column := _EPOCH_COLUMN().match(text)):
                epochs = max(epochs, int(column[1]))
            if bar and bar[1] != bar[2]:
                elapsed = max(elapsed, (int(bar[3] or 0) * 60 + int(bar[4])) * 60 + int(bar[5]))
        if now := time_in(latest[0][0]):
            self._began = self._began or time_in(_progress_lines(first_rows, 1, latest[0])[0][0])
            elapsed = max(elapsed, now - (self._began or now))
        self.reading = HowFar(steps, epochs, elapsed)


_Progress = tuple[str, list[tuple[str, str, str]]]


def _progress_lines(rows: Iterable[bytes], count: int, *fallback: _Progress) -> list[_Progress]:
    found = []
    for row in itertools.islice(rows, _TRIED):
        text = row.decode(errors="replace")
        if counters := counters_in(text):
            found.append((text, counters))
            if len(found) == count:
                break
    return found or list(fallback)
