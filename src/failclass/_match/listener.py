"""Turn the lines and chains that the reader finds into sightings of rules."""

from __future__ import annotations

from .._read.events import Chain, Handling, Line
from .._read.timeline import Bookmark, Timeline
from .._text import EVIDENCE_SIZE
from .chains import choose
from .hits import Sighting, Sightings
from .matcher import Match, Matcher
from .rulebook import Rulebook, Tier

_PASSED_OVER = (Handling.IGNORED, Handling.IN_THREAD)
_MAX_REMEMBERED = 1000


class Listener:
    """It holds no reference to the reader, so a finished scan is freed at once."""

    def __init__(
        self, book: Rulebook, matcher: Matcher, timeline: Timeline, sightings: Sightings
    ) -> None:
        self._book = book
        self._matcher = matcher
        self._timeline = timeline
        self._sightings = sightings
        self._warned: set[tuple[int, ...]] = set()

    def on_line(self, line: Line) -> None:
        quiet, timeline = line.syntax.quiet, self._timeline
        if quiet and line.candidates in self._warned:
            return  # One of a flood is enough to say that it did not count.
        handling = Handling.IGNORED if quiet else Handling.UNKNOWN
        if entry := self._book.remembered.get(line.syntax.form):
            self._add(Match(entry, line), handling, timeline.mark(line))
            return
        if not (matches := self._matcher.line(line)):
            return
        unmarked = Bookmark(line.position, line.stream)
        if not (said := [match for match in matches if not match.quoted]):
            self._add(matches[0], handling, unmarked, quoted=True)
        for match in _chosen(said, handling):
            if not _sees(match, handling):
                self._add(match, handling, unmarked)
            elif match.entry.conditional:
                self._add(match, handling, timeline.watch(line))
            else:
                self._add(match, handling, timeline.mark(line))
                if len(matches) == 1:
                    self._remember(line.syntax.form, match, ())
            room = len(self._warned) < _MAX_REMEMBERED
            if quiet and room and self._book.ignores_warnings(line.candidates):
                self._warned.add(line.candidates)

    def _add(
        self, match: Match, handling: Handling, bookmark: Bookmark, quoted: bool = False
    ) -> None:
        line = match.line
        self._sightings.add(Sighting(match, handling, quoted, line.rank, line.position, bookmark))

    def on_chain(self, chain: Chain, bookmark: Bookmark) -> None:
        root, key = chain.exceptions[0], None
        simple = len(chain.exceptions) == len(root.lines) == 1 and not root.later_lines
        if simple and not self._matcher.context:
            form = root.lines[0].syntax.form
            key = (form, root.types, root.frames, root.statement, chain.handling)
        if entry := self._book.remembered.get(key):
            chosen = [Match(entry, root.lines[0], None, root)]
        else:
            matches = [match for match in self._matcher.chain(chain) if not match.quoted]
            chosen = _chosen(matches, chain.handling)
            if key and len(chosen) == 1 and not chosen[0].in_a_value:
                self._remember(key, chosen[0], root.types)
        for match in chosen:
            quoted = chain.quoted and match.entry.shipped
            start = match.line.position if match.on_later_line else chain.start
            self._sightings.add(
                Sighting(match, chain.handling, quoted, chain.rank, start, bookmark)
            )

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


def _sees(match: Match, handling: Handling) -> bool:
    rule = match.entry.rule
    return handling not in _PASSED_OVER or rule.sees != "fatal" or match.entry.tier is Tier.HARMLESS


def _chosen(matches: list[Match], handling: Handling) -> list[Match]:
    """A rule that cannot see the event must not crowd out one that can."""
    seeing = [match for match in matches if _sees(match, handling)]
    return choose(matches if all(match.entry.conditional for match in seeing) else seeing)
