"""One log of `failclass run`, and which of it still counts if SIGTERM came from outside."""

from __future__ import annotations

import collections
import math
import time
from collections.abc import Iterator, Sequence

import attrs

from .._failure import Failure
from .._match.rulebook import Entry, Tier, book_of
from .._policy import Policy
from .._scanner import Scanner
from .._values import Category, Finding, Findings, Standing

_SIGTERM = 143
_OUTLIVED = 600  # Seconds. An error after which the job printed on for so long did not end it.


class Transcript:
    """`feed` cannot raise: the job's output must keep flowing whatever happens here."""

    def __init__(self, policy: Policy, source: str | None = None) -> None:
        self._book, self._source = book_of(policy), source
        self._early, self._late = Scanner(policy), Scanner(policy)
        self._fault: Exception | None = None
        self._lines = self._outlived_lines = 0
        self._recent: collections.deque[tuple[float, int]] = collections.deque()  # Time, lines.
        self.effects_from = math.inf  # Errors heard from this time on may be the signal's.

    def feed(self, data: bytes, late: bool = False) -> None:
        """`late` output came after SIGTERM."""
        try:
            if data and not self._fault:
                (self._late if late else self._early).feed(data)
        except Exception as fault:
            self._fault = fault
        if data and not late:
            self._count_lines(data)

    def findings(self, facts: Failure) -> Findings:
        if self._fault:
            raise self._fault
        return self._early.finish(attrs.evolve(facts, source=self._source))

    def findings_of_a_stop(self, facts: Failure, interrupted: bool) -> Findings:
        """Leave out the signal's effects. `interrupted` says that there was a SIGINT too."""
        early = self.findings(attrs.evolve(facts, exit_code=_SIGTERM))
        late = self._late.finish(attrs.evolve(facts, source=self._source))
        found = [each for each in early.found if self._still_counts(each, interrupted)]
        return attrs.evolve(
            early,
            found=(*found, *self._notices(late)),
            first_step=early.first_step or late.first_step,
        )

    def _count_lines(self, data: bytes) -> None:
        now, recent = round(time.monotonic(), 1), self._recent
        self._lines += data.count(b"\n")
        if recent and recent[-1][0] == now:
            recent.pop()
        recent.append((now, self._lines))
        while recent[0][0] < now - _OUTLIVED:
            self._outlived_lines = recent.popleft()[1]

    def _still_counts(self, finding: Finding, interrupted: bool) -> bool:
        entry, line = self._book.by_id[finding.rule], finding.evidence.line
        if not entry.shipped or entry.tier is Tier.STATED:
            return True
        # A signal to the whole job can reach the command, and its handler, before it reaches us.
        if entry.rule.category is Category.CANCELLED:
            return interrupted
        if not line or self.effects_from == math.inf:
            return not line or line > self._outlived_lines
        in_time = [lines for moment, lines in self._recent if moment < self.effects_from]
        return self._outlived_lines < line <= max(in_time, default=0)

    def _notices(self, late: Findings) -> Iterator[Finding]:
        """Give the platform's own lines. That the job then failed is no reason to doubt them."""
        for finding in late.found:
            entry, evidence = self._book.by_id[finding.rule], finding.evidence
            if entry.tier <= Tier.STATED and finding.standing < Standing.SURVIVED:
                if finding.standing is Standing.DOUBTFUL:
                    standing = Standing.UNCONFIRMED if entry.is_preemption else Standing.FATAL
                    finding = finding.standing_as(standing, finding.why)
                line = evidence.line and evidence.line + self._lines
                yield attrs.evolve(finding, evidence=attrs.evolve(evidence, line=line))


def names_a_cause(sources: Sequence[Findings], policy: Policy) -> bool:
    """Whether the findings of a stop say more than that it came."""
    by_id = book_of(policy).by_id
    return any(
        each.standing < Standing.DOUBTFUL and _is_a_cause(by_id[each.rule], each.raised)
        for source in sources
        for each in source.found
    )


def _is_a_cause(entry: Entry, raised: bool) -> bool:
    lost_a_peer = entry.is_symptom and entry.rule.category is Category.NETWORK  # Stopped first.
    return entry.tier < Tier.HARMLESS and entry.says_why(raised) and not lost_a_peer
