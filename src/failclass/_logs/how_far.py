"""How far a job had got, from a few of its progress lines: reading them all would be too slow."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from .._text import lazy
from .events import time_in
from .line_syntax import form_of
from .progress import counter_matches

_SAMPLED = 3
_TRIED = 60
_LONGEST_ROW = 400
_BAR = lazy(r"(\d{1,12})/(\d{1,12}) \[(?:(\d{1,4}):)?(\d\d):(\d\d)<")
_EPOCH_COLUMN = lazy(r" *(\d{1,6})/\d+ {2}")  # A table whose heading names the columns.
_MAX_DIGITS = 12


class HowFar(NamedTuple):
    steps: int = 0
    epochs: int = 0
    elapsed: int = 0


class _Counters(NamedTuple):
    """Where the numbers stand, in any line of one form."""

    steps: list[slice]
    epochs: list[slice]
    counts: list[slice]  # The 3 of `3/10`.
    bar: bool
    loss: bool


class Odometer:
    def __init__(self) -> None:
        self.reading = HowFar()
        self._began: int | None = None

    def read(self, first_rows: Iterable[bytes], last_rows: Iterable[bytes]) -> None:
        """Take a block's rows that may show progress: from its start, and from its end."""
        if not (latest := _progress_lines(last_rows)):
            return
        steps, epochs, elapsed = [0], [self.reading.epochs], self.reading.elapsed
        for text, counters in latest:
            steps += [int(text[at]) for at in counters.steps]
            epochs += [int(text[at]) for at in counters.epochs]
            bar = _BAR().search(text) if counters.bar else None
            if not bar or bar[1] != bar[2]:  # A full bar is a loop that has ended.
                steps += [int(text[at]) for at in counters.counts]
                if bar:
                    elapsed = max(elapsed, (int(bar[3] or 0) * 60 + int(bar[4])) * 60 + int(bar[5]))
        if now := time_in(latest[0][0]):
            self._began = self._began or time_in((_progress_lines(first_rows) or latest)[0][0])
            elapsed = max(elapsed, now - (self._began or now))
        self.reading = HowFar(max(steps), max(epochs), elapsed)


def _progress_lines(rows: Iterable[bytes]) -> list[tuple[str, _Counters]]:
    """A setting such as `save_step: 500` stands still, and has no loss or bar beside it."""
    found: list[tuple[str, _Counters]] = []
    for row in itertools.islice(rows, _TRIED):
        if counters := _counters_of(form_of(row := row[:_LONGEST_ROW])):
            found.append((row.decode("latin-1"), counters))
            if len(found) == _SAMPLED or (counters.loss and counters.steps):
                break
    if any(counters.loss or counters.bar for _, counters in found):
        return found
    values = {tuple(text[at] for at in (*c.steps, *c.epochs, *c.counts)) for text, c in found}
    words = {text.translate(_NO_DIGITS) for text, _ in found}
    return found if len(values) > len(words) else []


_NO_DIGITS = str.maketrans("", "", "0123456789")


@functools.lru_cache(maxsize=1024)
def _counters_of(form: bytes) -> _Counters | None:
    text = form.decode("latin-1")
    if not (matches := counter_matches(text)):
        return None
    bar = bool(_BAR().search(text))
    counters = _Counters([], [], [], bar, "loss" in text.lower())
    for match in matches:
        start, digits = match.start(match.lastindex or 0), (match[2] or match[3]).partition(".")[0]
        number = slice(start, start + min(len(digits), _MAX_DIGITS))
        if match[1] != "loss":
            {"epoch": counters.epochs, None: counters.counts}.get(match[1], counters.steps).append(
                number
            )
    if bar and (column := _EPOCH_COLUMN().match(text)):
        counters.epochs.append(slice(*column.span(1)))
    return counters
