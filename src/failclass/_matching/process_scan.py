"""Read and match one process's evidence, from rows to findings."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from .._cause.chains import choose
from .._logs.decoding import Block, Rows
from .._logs.events import Chain, Fate, Line, Moment, Raised
from .._logs.line_syntax import Kind
from .._logs.timeline import Timeline
from .._logs.tracebacks import Reader, extend_message
from .._snapshot import Link
from .._text import EVIDENCE_SIZE
from .._values import Evidence, Finding, Verdict
from .findings import finding_of_facts, finding_of_hit, worth_keeping
from .hits import DIED_AT_ONCE, Tally
from .matcher import Facts, Match, Matcher, met_by_facts
from .prefilter import DULL
from .rulebook import STEP, TURN, Rulebook, Tier
from .timeouts import Guard

_PROSE = (Kind.TEXT, Kind.BLANK)
_MAX_MESSAGE_ROWS = 64
_MAX_REMEMBERED = 1000


class Source:
    def __init__(self, book: Rulebook, guard: Guard) -> None:
        self._book = book
        self._timeline = Timeline()
        self._tally = Tally(self._timeline)
        self._matcher = Matcher(book, guard, self._timeline)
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
        marks = enumerate(self._book.sieve.marks(rows))
        for index, mark in marks:
            if mark is DULL and index > attentive_until:
                continue
            probes, cues = mark
            if cues & ~STEP or index <= attentive_until or (cues and timeline.watching):
                line = Line(rows[index], start + index, numbers[index], probes)
                previous = rows[index - 1] if index else self._previous
                reader.read(line, previous, cues & STEP, cues & TURN)
                if line.layout.kind is Kind.FRAME:
                    for _ in range(reader.read_stack(line, rows, index)):
                        next(marks)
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

    def read_exception(self, links: Sequence[Link]) -> None:
        """Read a snapshot's chain just as its printed form would be read."""
        for link in links:
            if link.output:
                self.read_text(link.output)
        raised = [self._raised(link) for link in links if link.types]
        if not raised:
            return
        self._reader.close()
        chain = self._timeline.chain(raised[-1][0].lines[0], Fate.FATAL, None)
        chain.links = [exception for exception, _ in raised]
        self._reader.resume(chain, self._position)
        for exception, quoted in reversed(raised):
            exception.handled |= bool(quoted)
            self._read_unnumbered(quoted)

    def _raised(self, link: Link) -> tuple[Raised, list[bytes]]:
        """Give the exception, and the rows of any traceback that its message quotes."""
        rows = _rows_of(f"{link.types[0]}: {link.message}" if link.message else link.types[0])
        head = rows[:_MAX_MESSAGE_ROWS]
        marks = self._book.sieve.marks(head)
        first, *others = (
            Line(row, self._position + index, 0, marks[index].probes)
            for index, row in enumerate(head)
        )
        raised = Raised(link.types, first, first.layout.body, list(link.frames))
        raised.handled = link.handled
        own = list(itertools.takewhile(lambda line: line.layout.kind in _PROSE, others))
        for line in own:
            if line.layout.kind is Kind.TEXT:
                extend_message(raised, line)
        self._position += 1 + len(own)
        return raised, rows[1 + len(own) :]

    def _on_line(self, line: Line) -> None:
        quiet = line.layout.quiet
        if quiet and line.probes in self._passed_over:
            return
        fate = Fate.SURVIVED if quiet else Fate.OPEN
        if entry := self._book.remembered.get(line.layout.form):
            self._tally.add(Match(entry, line), fate, self._timeline.mark(line), line.rank)
        elif matches := self._matcher.line(line):
            if quiet and self._book.ignores_warnings(line.probes):
                self._pass_over(line)
            for match in _chosen(matches, fate):
                if not _sees(match, fate):
                    moment = Moment(line.position, line.stream, 0)
                elif match.entry.conditional:
                    moment = self._timeline.watch(line)
                else:
                    moment = self._timeline.mark(line)
                    if len(matches) == 1:
                        self._remember(line.layout.form, match, ())
                self._tally.add(match, fate, moment, line.rank)

    def _on_chain(self, chain: Chain) -> None:
        link, key = chain.links[0], None
        if len(chain.links) == len(link.lines) == 1 and not link.more and not chain.notes:
            key = (link.lines[0].layout.form, link.types, tuple(link.frames), chain.fate)
        if entry := self._book.remembered.get(key):
            chosen = [Match(entry, link.lines[0], None, link)]
        else:
            chosen = _chosen(self._matcher.chain(chain), chain.fate)
            if key and len(chosen) == 1:
                self._remember(key, chosen[0], link.types)
        for match in chosen:
            self._tally.add(match, chain.fate, chain.moment, chain.rank)

    def _pass_over(self, line: Line) -> None:
        """One of a flood of warnings is enough to explain that they did not count."""
        if len(self._passed_over) < _MAX_REMEMBERED:
            self._passed_over.add(line.probes)

    def _remember(self, form: object, match: Match, types: tuple[str, ...]) -> None:
        """A thousand ranks print one error, each with its own numbers. Match it once."""
        book, line = self._book, match.line
        whole = len(line.text) - line.layout.body <= EVIDENCE_SIZE  # Or the match must be located.
        whole = whole and (not match.found or match.found.start() >= line.layout.body)
        if not match.entry.rule.host_bound and whole and book.sees_only_form(line.probes, types):
            if len(book.remembered) >= _MAX_REMEMBERED:
                book.remembered = {}
            book.remembered[form] = match.entry

    def finish(
        self, facts: Facts, place: Evidence, ended: float | None
    ) -> tuple[list[Finding], set[int | None]]:
        """Give the findings, and the ranks that showed only symptoms."""
        self._reader.close()
        self._timeline.close(self._position)
        vetoes, cut = self._timeline.notes, self._timeline.cut
        entries = [e for e in met_by_facts(self._book, facts) if vetoes.get(e.rule.id, -1) <= cut]
        killers = [e for e in entries if e.shipped and e.tier is Tier.FALLBACK]
        hits = self._tally.settle(
            facts, killed=any(e.verdict is not Verdict.ABORT for e in killers)
        )
        causes = [hit for hit in hits if hit.sure and hit.match.entry.tier < Tier.SYMPTOM]
        if any(hit.fate is Fate.FATAL and hit.moment.silence <= DIED_AT_ONCE for hit in causes):
            entries = [entry for entry in entries if entry not in killers]
        findings = [
            finding_of_hit(hit, place, ended, self._timeline.hosts) for hit in worth_keeping(hits)
        ]
        findings += [finding_of_facts(entry, facts, place, ended) for entry in entries]
        followers = self._tally.followers() - {hit.rank for hit in causes}
        if place.rank is not None:
            stopped = followers or any(entry.tier is Tier.SYMPTOM for entry in entries)
            return findings, {place.rank} if stopped and not causes else set()
        return findings, followers - {None} or (set() if causes else followers)


def _sees(match: Match, fate: Fate) -> bool:
    fatal = fate is not Fate.SURVIVED and fate is not Fate.THREAD
    return fatal or match.entry.rule.sees != "fatal" or match.entry.tier is Tier.HARMLESS


def _chosen(matches: list[Match], fate: Fate) -> list[Match]:
    """A rule that cannot see the event must not crowd out one that can."""
    seeing = [match for match in matches if _sees(match, fate)]
    return choose(matches if all(match.entry.conditional for match in seeing) else seeing)


def _rows_of(text: str) -> list[bytes]:
    rows = Rows()
    return [row for block, _ in itertools.chain(rows.feed(text), rows.close()) for row in block]
