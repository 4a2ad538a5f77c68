"""Read and match what one process left, from rows to hits."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from .._cause.chains import choose
from .._cause.chance import describe_sign
from .._logs import last_words
from .._logs.decoding import Block, RowDecoder
from .._logs.events import Chain, Handling, Line, LoggedException, LogPoint
from .._logs.how_far import Odometer
from .._logs.line_syntax import Kind
from .._logs.timeline import Timeline
from .._logs.tracebacks import Reader
from .._snapshot import ExceptionSnapshot
from .._text import EVIDENCE_SIZE
from .hits import Hit, Hits
from .matcher import Match, Matcher
from .prefilter import NOTHING, Candidates
from .rulebook import LAUNCHER, NATIVE_FRAME, PATTERN, STEP, STRUCTURE, Rulebook, Tier
from .timeouts import Guard

_PROSE = (Kind.TEXT, Kind.BLANK)
_PASSED_OVER = (Handling.IGNORED, Handling.IN_THREAD)
_MAX_MESSAGE_ROWS = 64
_MAX_REMEMBERED = 1000


class ProcessScan:
    def __init__(self, book: Rulebook, guard: Guard) -> None:
        self.timeline = Timeline()
        self.odometer = Odometer()
        self.hits = Hits(self.timeline)
        self.matcher = Matcher(book, guard)
        self._book = book
        self._reader = Reader(self.timeline, self._on_line, self._on_chain)
        self._warned: dict[tuple[int, ...], Hit] = {}
        self._position = 0
        self._previous = b""
        self._tail: list[tuple[list[bytes], Sequence[int], int]] = []

    def read(self, blocks: Iterable[Block]) -> None:
        for rows, numbers in blocks:
            if rows:
                self._keep_tail(rows, numbers, len(rows))
                self._read_block(rows, numbers)

    def _keep_tail(self, rows: list[bytes], numbers: Sequence[int], end: int) -> None:
        start = max(end - last_words.ROWS, 0)
        # The last block may be only a few rows long.
        before = [] if start else [t for t in self._tail[:1] if t[2] < self._position]
        self._tail = [(rows[start:end], numbers[start:end], self._position + start), *before]

    def last_rows(self) -> Iterator[tuple[bytes, int, int]]:
        """Give the rows before the end, or before the launcher's report, last first."""
        for rows, numbers, start in self._tail:
            yield from ((rows[i], start + i, numbers[i]) for i in reversed(range(len(rows))))

    def _read_block(self, rows: list[bytes], numbers: Sequence[int]) -> None:
        reader, timeline, start = self._reader, self.timeline, self._position
        counter, attentive_until = timeline.counter, reader.attentive_until - start
        filtered = self._book.prefilter.candidates(rows)
        each_row = enumerate(filtered)
        for index, found in each_row:
            if found is NOTHING and index > attentive_until:
                continue
            candidates, cues = found
            if cues & NATIVE_FRAME:
                timeline.error_row(start + index)
                if not cues & (PATTERN | LAUNCHER):
                    continue
            if cues & ~STEP or index <= attentive_until or (cues and counter.watching):
                line = Line(rows[index], start + index, numbers[index], candidates)
                previous = rows[index - 1] if index else self._previous
                reader.read(line, previous, cues & STEP, cues & LAUNCHER)
                if line.syntax.kind is Kind.FRAME:
                    for _ in range(reader.read_stack(line, rows, index)):
                        next(each_row)
                elif timeline.attempts.first_death_at == line.position and index:
                    self._keep_tail(rows, numbers, index)
                attentive_until = reader.attentive_until - start
        order = range(len(rows))
        self.odometer.read(
            _with_steps(rows, filtered, order), _with_steps(rows, filtered, order[::-1])
        )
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
            self._read_block(rows, [0] * len(rows))

    def read_exception(self, snapshots: Sequence[ExceptionSnapshot]) -> None:
        """Read a live exception's chain just as its printed form would be read."""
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

    def _on_line(self, line: Line) -> None:
        quiet, timeline = line.syntax.quiet, self.timeline
        if quiet and (first := self._warned.get(line.candidates)):
            first.last_seen = (
                line.position
            )  # One of a flood is enough to say that it did not count.
            return
        handling = Handling.IGNORED if quiet else Handling.UNKNOWN
        if entry := self._book.remembered.get(line.syntax.form):
            self.hits.add(Hit(Match(entry, line), handling, timeline.mark(line), line.rank))
            return
        matches, unmarked = self.matcher.line(line), LogPoint(line.position, line.stream)
        said = [match for match in matches if not match.quoted]
        if matches and not said:
            self.hits.add(Hit(matches[0], Handling.QUOTED, unmarked, line.rank))
        for match in _chosen(said, handling) + _signs_of_chance(said):
            if match.entry.tier is Tier.CHANCE or not _sees(match, handling):
                point = unmarked
            elif match.entry.conditional:
                point = timeline.watch(line)
            else:
                point = timeline.mark(line)
                if len(matches) == 1:
                    self._remember(line.syntax.form, match, ())
            self.hits.add(hit := Hit(match, handling, point, line.rank))
            if (
                quiet
                and len(self._warned) < _MAX_REMEMBERED
                and self._book.ignores_warnings(line.candidates)
            ):
                self._warned[line.candidates] = hit

    def _on_chain(self, chain: Chain) -> None:
        root, key, signs = chain.exceptions[0], None, []
        simple = len(chain.exceptions) == len(root.lines) == 1 and not root.later_lines
        if simple and not self.matcher.context:
            form = root.lines[0].syntax.form
            key = (form, root.types, tuple(root.frames), root.statement, chain.handling)
        if entry := self._book.remembered.get(key):
            chosen = [Match(entry, root.lines[0], None, root)]
        else:
            matches = [match for match in self.matcher.chain(chain) if not match.quoted]
            chosen, signs = _chosen(matches, chain.handling), _signs_of_chance(matches)
            if key and len(chosen) == 1 and not signs and not chosen[0].in_a_value:
                self._remember(key, chosen[0], root.types)
        for match in chosen:
            handling = Handling.QUOTED if chain.quoted and match.entry.shipped else chain.handling
            hit = Hit(match, handling, chain.point, chain.rank)
            hit.start = hit.row if match.on_later_line else chain.start
            if signs and match.entry.rule.depends_on_value:
                hit.chance = describe_sign(signs[0].entry)
            if match.in_a_value:
                hit.doubt = "the words stand in a value that the error quotes"
            self.hits.add(hit)

    def _remember(self, form: object, match: Match, types: tuple[str, ...]) -> None:
        """A thousand ranks print one error, each with its own numbers. Match it once."""
        book, line = self._book, match.line
        # Unless the evidence is the line's whole body, the match must be located each time.
        shown = len(line.text) - line.syntax.body <= EVIDENCE_SIZE
        shown = shown and (not match.found or match.found.start() >= line.syntax.body)
        if (
            shown
            and not match.entry.rule.host_bound
            and book.sees_only_form(line.candidates, types)
        ):
            if len(book.remembered) >= _MAX_REMEMBERED:
                book.remembered = {}
            book.remembered[form] = match.entry


def _with_steps(rows: list[bytes], filtered: list[Candidates], order: range) -> Iterator[bytes]:
    return (rows[index] for index in order if filtered[index].cues & (STEP | STRUCTURE) == STEP)


def _signs_of_chance(matches: list[Match]) -> list[Match]:
    return [match for match in matches if match.entry.tier is Tier.CHANCE]


def _sees(match: Match, handling: Handling) -> bool:
    rule = match.entry.rule
    return handling not in _PASSED_OVER or rule.sees != "fatal" or match.entry.tier is Tier.HARMLESS


def _chosen(matches: list[Match], handling: Handling) -> list[Match]:
    """A rule that cannot see the event must not crowd out one that can."""
    seeing = [match for match in matches if _sees(match, handling)]
    return choose(matches if all(match.entry.conditional for match in seeing) else seeing)


def _rows_of(text: str) -> list[bytes]:
    decoder = RowDecoder()
    return [row for rows, _ in itertools.chain(decoder.feed(text), decoder.close()) for row in rows]
