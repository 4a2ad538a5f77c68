"""Read and match one process's evidence, from rows to findings."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from .._cause.chains import choose
from .._cause.ranking import best_few
from .._cause.standing import DIED_AT_ONCE, judge
from .._logs.decoding import Block, RowDecoder
from .._logs.events import Chain, Handling, Line, LoggedException, LogPoint
from .._logs.line_syntax import Kind
from .._logs.timeline import Timeline
from .._logs.tracebacks import Reader
from .._snapshot import ExceptionSnapshot
from .._text import EVIDENCE_SIZE
from .._values import Evidence, Finding, Verdict
from .findings import finding_of_facts, finding_of_hit
from .hits import Hit, Hits
from .matcher import Facts, Match, Matcher, met_by_facts
from .prefilter import NOTHING
from .rulebook import LAUNCHER, STEP, Rulebook, Tier
from .timeouts import Guard

_PROSE = (Kind.TEXT, Kind.BLANK)
_MAX_MESSAGE_ROWS = 64
_MAX_REMEMBERED = 1000
_MAX_FINDINGS = 6


class ProcessScan:
    def __init__(self, book: Rulebook, guard: Guard) -> None:
        self._book = book
        self._timeline = Timeline()
        self._hits = Hits(self._timeline.attempts)
        self._matcher = Matcher(book, guard)
        self._reader = Reader(self._timeline, self._on_line, self._on_chain)
        self._passed_over: set[tuple[int, ...]] = set()
        self._position = 0
        self._previous = b""

    def read(self, blocks: Iterable[Block]) -> None:
        for rows, numbers in blocks:
            if rows:
                self._read_block(rows, numbers)

    def _read_block(self, rows: list[bytes], numbers: Sequence[int]) -> None:
        reader, timeline, start = self._reader, self._timeline, self._position
        attentive_until = reader.attentive_until - start
        filtered = enumerate(self._book.prefilter.candidates(rows))
        for index, mark in filtered:
            if mark is NOTHING and index > attentive_until:
                continue
            candidates, cues = mark
            if cues & ~STEP or index <= attentive_until or (cues and timeline.counter.watching):
                line = Line(rows[index], start + index, numbers[index], candidates)
                previous = rows[index - 1] if index else self._previous
                reader.read(line, previous, cues & STEP, cues & LAUNCHER)
                if line.syntax.kind is Kind.FRAME:
                    for _ in range(reader.read_stack(line, rows, index)):
                        next(filtered)
                attentive_until = reader.attentive_until - start
        self._position += len(rows)
        self._previous = rows[-1]

    def read_text(self, text: str) -> None:
        """Read text that is not the log, and so has no line numbers."""
        self._reader.close()
        self._read_unnumbered(_rows_of(text))
        self._reader.close()

    def _read_unnumbered(self, rows: list[bytes]) -> None:
        self.read([(rows, [0] * len(rows))])

    def read_exception(self, links: Sequence[ExceptionSnapshot]) -> None:
        """Read a snapshot's chain just as its printed form would be read."""
        for link in links:
            if link.output:
                self.read_text(link.output)
        raised = [self._raised(link) for link in links if link.types]
        if not raised:
            return
        self._reader.close()
        chain = Chain(Handling.UNCAUGHT, self._timeline.mark(raised[-1][0].lines[0]), None)
        chain.exceptions = [exception for exception, _ in raised]
        self._reader.resume(chain, self._position)
        for exception, quoted in reversed(raised):
            exception.handled |= bool(quoted)
            self._read_unnumbered(quoted)

    def _raised(self, link: ExceptionSnapshot) -> tuple[LoggedException, list[bytes]]:
        """Give the exception, and the rows of any traceback that its message quotes."""
        rows = _rows_of(f"{link.types[0]}: {link.message}" if link.message else link.types[0])
        head = rows[:_MAX_MESSAGE_ROWS]
        filtered = self._book.prefilter.candidates(head)
        first, *others = (
            Line(row, self._position + index, 0, filtered[index].patterns)
            for index, row in enumerate(head)
        )
        raised = LoggedException(link.types, first, first.syntax.body, list(link.frames))
        raised.handled = link.handled
        own = list(itertools.takewhile(lambda line: line.syntax.kind in _PROSE, others))
        for line in own:
            if line.syntax.kind is Kind.TEXT:
                raised.extend(line)
        self._position += 1 + len(own)
        return raised, rows[1 + len(own) :]

    def _on_line(self, line: Line) -> None:
        quiet = line.syntax.quiet
        if quiet and line.candidates in self._passed_over:
            return
        handling = Handling.IGNORED if quiet else Handling.UNKNOWN
        if entry := self._book.remembered.get(line.syntax.form):
            self._hits.add(Hit(Match(entry, line), handling, self._timeline.mark(line), line.rank))
        elif matches := self._matcher.line(line):
            if quiet and self._book.ignores_warnings(line.candidates):
                self._pass_over(line)
            for match in _chosen(matches, handling):
                if not _sees(match, handling):
                    point = LogPoint(line.position, line.stream, 0)
                elif match.entry.conditional:
                    point = self._timeline.watch(line)
                else:
                    point = self._timeline.mark(line)
                    if len(matches) == 1:
                        self._remember(line.syntax.form, match, ())
                self._hits.add(Hit(match, handling, point, line.rank))

    def _on_chain(self, chain: Chain) -> None:
        link, key = chain.exceptions[0], None
        if (
            len(chain.exceptions) == len(link.lines) == 1
            and not link.later_lines
            and not self._matcher.context
        ):
            key = (link.lines[0].syntax.form, link.types, tuple(link.frames), chain.handling)
        if entry := self._book.remembered.get(key):
            chosen = [Match(entry, link.lines[0], None, link)]
        else:
            chosen = _chosen(self._matcher.chain(chain), chain.handling)
            if key and len(chosen) == 1:
                self._remember(key, chosen[0], link.types)
        for match in chosen:
            self._hits.add(Hit(match, chain.handling, chain.point, chain.rank))

    def _pass_over(self, line: Line) -> None:
        """One of a flood of warnings is enough to explain that they did not count."""
        if len(self._passed_over) < _MAX_REMEMBERED:
            self._passed_over.add(line.candidates)

    def _remember(self, form: object, match: Match, types: tuple[str, ...]) -> None:
        """A thousand ranks print one error, each with its own numbers. Match it once."""
        book, line = self._book, match.line
        all_shown = (
            len(line.text) - line.syntax.body <= EVIDENCE_SIZE
        )  # Or the match must be located.
        all_shown = all_shown and (not match.found or match.found.start() >= line.syntax.body)
        if (
            not match.entry.rule.host_bound
            and all_shown
            and book.sees_only_form(line.candidates, types)
        ):
            if len(book.remembered) >= _MAX_REMEMBERED:
                book.remembered = {}
            book.remembered[form] = match.entry

    def finish(
        self, facts: Facts, place: Evidence, ended: float | None
    ) -> tuple[list[Finding], set[int | None]]:
        """Give the findings, and the ranks that showed only symptoms."""
        self._reader.close()
        self._timeline.end_output(self._position)
        boundary = self._timeline.attempts.boundary
        vetoed = {rule for rule, runs in self._matcher.context.items() if runs[-1][1] > boundary}
        entries = [e for e in met_by_facts(self._book, facts) if e.rule.id not in vetoed]
        killers = [e for e in entries if e.shipped and e.tier is Tier.FALLBACK]
        hits = self._hits.of_last_attempt(facts)
        judge(hits, self._timeline, killed=any(e.verdict is not Verdict.ABORT for e in killers))
        causes = [hit for hit in hits if hit.sure and hit.match.entry.tier < Tier.SYMPTOM]
        if any(
            hit.handling is Handling.UNCAUGHT and hit.point.output_after <= DIED_AT_ONCE
            for hit in causes
        ):
            entries = [entry for entry in entries if entry not in killers]
        findings = [
            finding_of_hit(hit, place, ended, self._timeline.summary.hosts)
            for hit in best_few([(hit, hit.entry) for hit in hits], _MAX_FINDINGS)
        ]
        findings += [finding_of_facts(entry, facts, place, ended) for entry in entries]
        followers = self._hits.followers() - {hit.rank for hit in causes}
        if place.rank is not None:
            stopped = followers or any(entry.tier is Tier.SYMPTOM for entry in entries)
            return findings, {place.rank} if stopped and not causes else set()
        return findings, followers - {None} or (set() if causes else followers)


def _sees(match: Match, handling: Handling) -> bool:
    fatal = handling is not Handling.IGNORED and handling is not Handling.IN_THREAD
    return fatal or match.entry.rule.sees != "fatal" or match.entry.tier is Tier.HARMLESS


def _chosen(matches: list[Match], handling: Handling) -> list[Match]:
    """A rule that cannot see the event must not crowd out one that can."""
    seeing = [match for match in matches if _sees(match, handling)]
    return choose(matches if all(match.entry.conditional for match in seeing) else seeing)


def _rows_of(text: str) -> list[bytes]:
    rows = RowDecoder()
    return [row for block, _ in itertools.chain(rows.feed(text), rows.close()) for row in block]
