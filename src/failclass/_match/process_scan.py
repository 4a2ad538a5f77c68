"""Read and match what one process left, from rows to hits."""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Iterable, Iterator, Sequence

from .._read import last_words
from .._read.decoding import Block, RowDecoder
from .._read.events import Chain, Handling, Line, LoggedException
from .._read.first_step import FirstStep
from .._read.line_syntax import Kind
from .._read.timeline import Timeline
from .._read.tracebacks import Reader
from .._regexes import Guard
from .._snapshot import ExceptionSnapshot
from .hits import Hits
from .listener import Listener
from .matcher import Matcher
from .prefilter import Candidates
from .rulebook import LAUNCHER, PATTERN, STEP, STRUCTURE, WAY_DOWN, Rulebook

_PROSE = (Kind.TEXT, Kind.BLANK)
_MAX_MESSAGE_ROWS = 64
# A block's cues are bytes, one for each row, so that a regex can skip the rows that do not matter.
_cues_of = operator.attrgetter("cues")
_ANY_CUE = re.compile(rb"[^\0]")
_MORE_THAN_A_STEP = re.compile(rb"[^\0\x%02x]" % STEP)
_MAY_SHOW_PROGRESS = bytes(cues & (STEP | STRUCTURE) == STEP for cues in range(256))


class ProcessScan:
    def __init__(self, book: Rulebook, guard: Guard) -> None:
        self.timeline = Timeline()
        self.first_step = FirstStep(-1)
        self.hits = Hits(self.timeline)
        self.matcher = Matcher(book, guard)
        self._book = book
        listener = Listener(book, self.matcher, self.timeline, self.hits)
        self._reader = Reader(self.timeline, listener.on_line, listener.on_chain)
        self._position = 0
        self._previous = b""
        self._tail: list[tuple[list[bytes], Sequence[int], int]] = []

    def read(self, blocks: Iterable[Block]) -> None:
        for rows, numbers in blocks:
            self.read_filtered(rows, numbers, self._book.prefilter.candidates(rows))

    def read_filtered(
        self, rows: list[bytes], numbers: Sequence[int], filtered: list[Candidates]
    ) -> None:
        if rows:
            self._keep_tail(rows, numbers, len(rows))
            self._read_block(rows, numbers, filtered)

    def _keep_tail(self, rows: list[bytes], numbers: Sequence[int], end: int) -> None:
        start = max(end - last_words.ROWS, 0)
        # The last block may be only a few rows long.
        before = [] if start else [t for t in self._tail[:1] if t[2] < self._position]
        self._tail = [(rows[start:end], numbers[start:end], self._position + start), *before]

    def last_rows(self) -> Iterator[tuple[bytes, int, int]]:
        """Give the rows before the end, or before the launcher's report, last first."""
        for rows, numbers, start in self._tail:
            yield from ((rows[i], start + i, numbers[i]) for i in reversed(range(len(rows))))

    def _read_block(
        self, rows: list[bytes], numbers: Sequence[int], filtered: list[Candidates]
    ) -> None:
        reader, timeline, start = self._reader, self.timeline, self._position
        all_cues, index, end = bytes(map(_cues_of, filtered)), 0, len(rows)
        frame = Kind.FRAME  # Looking up an enum's member is slow.
        while index < end:
            if not all_cues[index] & ~STEP and start + index > reader.attentive_until:
                wanted = _ANY_CUE if timeline.counter.watching else _MORE_THAN_A_STEP
                if not (found := wanted.search(all_cues, index)):
                    break
                index = found.start()
            cues, position = all_cues[index], start + index
            if cues & WAY_DOWN:
                timeline.error_row(position)
            if cues & (PATTERN | LAUNCHER) or not cues & WAY_DOWN:
                line = Line(rows[index], position, numbers[index], filtered[index].patterns)
                previous = rows[index - 1] if index else self._previous
                reader.read(line, previous, cues & STEP, cues & LAUNCHER)
                if line.syntax.kind is frame:
                    index += reader.read_stack(line, rows, index)
                elif timeline.attempts.first_death_at == position and index:
                    self._keep_tail(rows, numbers, index)
            index += 1
        if (boundary := timeline.attempts.guessed_boundary) > self.first_step.after_row:
            self.first_step = FirstStep(boundary)
        if not self.first_step.done:
            skipped = max(boundary + 1 - start, 0)
            with_steps = all_cues[skipped:].translate(_MAY_SHOW_PROGRESS)
            self.first_step.read(itertools.compress(rows[skipped:], with_steps))
        self._position += len(rows)
        self._previous = rows[-1]

    def read_text(self, text: str, own_output: bool) -> None:
        """Read text that is not the log, and so has no line numbers."""
        self._reader.close()
        rows = _rows_of(text)
        if own_output:
            self._keep_tail(rows, [0] * len(rows), len(rows))
        self._read_unnumbered(rows)
        self._reader.close()

    def _read_unnumbered(self, rows: list[bytes]) -> None:
        if rows:
            self._read_block(rows, [0] * len(rows), self._book.prefilter.candidates(rows))

    def read_exception(self, snapshots: Sequence[ExceptionSnapshot]) -> None:
        """Read a live exception's chain just as its printed form would be read."""
        if not snapshots:
            return
        for snapshot in snapshots:
            if snapshot.output:
                self.read_text(snapshot.output, own_output=True)
        printed = [self._as_printed(snapshot) for snapshot in snapshots if snapshot.types]
        if not printed:
            return
        self._reader.close()
        chain = Chain(Handling.UNCAUGHT, self.timeline.mark(printed[-1][0].lines[0]), None)
        chain.exceptions = [exception for exception, _ in printed]
        self._reader.resume(chain, self._position)
        for exception, quoted in reversed(printed):
            exception.handled |= bool(quoted)
            self._read_unnumbered(quoted)

    def _as_printed(self, snapshot: ExceptionSnapshot) -> tuple[LoggedException, list[bytes]]:
        """Give the exception, and the rows of any traceback that its message quotes."""
        rows = _rows_of(": ".join(filter(None, (snapshot.types[0], snapshot.message))))
        head = rows[:_MAX_MESSAGE_ROWS]
        filtered = self._book.prefilter.candidates(head)
        first, *others = (
            Line(row, self._position + index, 0, filtered[index].patterns)
            for index, row in enumerate(head)
        )
        exception = LoggedException(snapshot.types, first, first.syntax.body, list(snapshot.frames))
        exception.handled, exception.statement = snapshot.handled, snapshot.statement
        own = list(itertools.takewhile(lambda line: line.syntax.kind in _PROSE, others))
        for line in own:
            if line.syntax.kind is Kind.TEXT:
                exception.extend(line)
        self._position += 1 + len(own)
        self.timeline.error_rows_follow(1 + len(own))
        return exception, rows[1 + len(own) :]

    def close(self) -> None:
        self._reader.close()
        self.timeline.end_output(self._position)


def _rows_of(text: str) -> list[bytes]:
    decoder = RowDecoder()
    return [row for rows, _ in itertools.chain(decoder.feed(text), decoder.close()) for row in rows]
