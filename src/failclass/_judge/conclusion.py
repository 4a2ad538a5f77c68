"""Conclude one process's scan: judge its hits, add what its exit shows, and keep the best few."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import attrs

from .. import _exit_codes
from .._match.hits import Hit
from .._match.matcher import Facts, met_by_facts
from .._match.process_scan import ProcessScan
from .._match.rulebook import Entry, Rulebook, Tier
from .._read.events import Line
from .._read.last_words import last_words, last_work
from .._read.retry_after import retry_after
from .._values import Category, Evidence, Finding
from .findings import Place, evidence_of_line, finding_of_facts, finding_of_hit, host_of
from .proofs import Ending, judge
from .ranking import best_few

_MAX_FINDINGS = 6
_MAX_HOSTS = 64
_HEADER_REACH = 20  # Rows between an error and the reply's headers.
_SIGINT, _SIGABRT, _SIGTERM = 130, 134, 143
_TIMED_OUT = 124  # By coreutils' `timeout`.
_CRASHES = (132, 135, 136, 139)
_SIGNALS = range(129, 160)


class Conclusion(NamedTuple):
    found: list[Finding]
    followers: set[int | None]  # The ranks that showed only symptoms.
    last_words: Evidence | None
    complained: bool


def conclude(
    scan: ProcessScan, book: Rulebook, facts: Facts, place: Place, ended: float | None
) -> Conclusion:
    scan.close()
    timeline = scan.timeline
    if facts.stopped_for:
        facts = facts._replace(exit_code=None)  # The launcher brought it about.
    hits = scan.hits.of_last_attempt(facts)
    judge(hits, timeline, ending := _ending(facts, lambda row: last_work(scan.last_rows(), row)))
    causes = [hit for hit in hits if hit.sure and hit.entry.tier < Tier.SYMPTOM]
    entries = _by_facts(scan, book, facts, causes)
    found = [
        _finding(scan, hit, causes, place, ended)
        for hit in best_few([(hit, hit.entry) for hit in hits], _MAX_FINDINGS)
    ]
    found += [finding_of_facts(entry, facts, place, ended) for entry in entries]

    followers = scan.hits.followers() - {hit.rank for hit in causes}
    if place.rank is not None:
        stopped = (
            followers or facts.stopped_for == "peer" or any(e.tier is Tier.SYMPTOM for e in entries)
        )
        followers = {place.rank} if stopped and not causes else set()
    else:
        followers = followers - {None} or (set() if causes else followers)
    explained = any(hit.sure and hit.entry.says_why(hit.raised) for hit in hits)
    if explained or facts.exit_code == 0 or facts.stopped_for == "peer":
        return Conclusion(found, followers, None, False)
    if last := last_words(scan.last_rows(), {hit.row for hit in hits}):
        line, complains = last
        words = evidence_of_line(line, place, facts.exit_code)
        killed = ending.killed or any(hit.sure and hit.entry.is_kill for hit in hits)
        return Conclusion(found, followers, words, complains and not killed)
    if facts.exit_code and (place.rank is not None or place.host or place.source):
        text = _exit_codes.describe(facts.exit_code)
        silent = Evidence(text=text, exit_code=facts.exit_code, **place._asdict())
        return Conclusion(found, followers, silent, False)
    return Conclusion(found, followers, None, False)


def _ending(facts: Facts, last_work: Callable[[int], Line | None]) -> Ending:
    code = None if facts.exit_code is None else _exit_codes.normal(facts.exit_code)
    by_itself = code in (_SIGINT, _SIGABRT, *_CRASHES)
    return Ending(
        killed=code == _TIMED_OUT or (code is not None and code in _SIGNALS and not by_itself),
        terminated=code == _SIGTERM,
        crashed=code in _CRASHES,
        interrupted=code in (None, _SIGINT),
        stopped_for=facts.stopped_for,
        last_work=last_work,
    )


def _by_facts(scan: ProcessScan, book: Rulebook, facts: Facts, causes: list[Hit]) -> list[Entry]:
    """Give the rules that the exit code, the reason and the flags meet."""
    if not (met := met_by_facts(book, facts)):
        return []
    boundary = scan.timeline.attempts.guessed_boundary
    vetoed = {rule for rule, runs in scan.matcher.context.items() if runs[-1][1] > boundary}
    entries = [entry for entry in met if entry.rule.id not in vetoed]
    if facts.stopped_for:  # A cancel is how the launcher stopped it.
        entries = [e for e in entries if not e.shipped or e.rule.category is not Category.CANCELLED]
    if any(hit.ends_the_log for hit in causes):
        # An uncaught exception at the very end says more than the exit code that followed it.
        return [entry for entry in entries if not entry.shipped or entry.tier is not Tier.FALLBACK]
    return entries


def _wait_asked_for(scan: ProcessScan, hit: Hit) -> float | None:
    exception = hit.match.exception
    lines = [*exception.lines, *exception.later_lines] if exception else [hit.match.line]
    asked = retry_after(line.text for line in lines)
    if asked or hit.entry.is_symptom or hit.entry.is_bug:
        return asked
    near = [
        row.decode("latin-1")
        for row, position, _ in scan.last_rows()
        if hit.start - _HEADER_REACH <= position <= hit.row + _HEADER_REACH
    ]
    return retry_after(reversed(near))


def _finding(
    scan: ProcessScan, hit: Hit, causes: list[Hit], place: Place, ended: float | None
) -> Finding:
    by_rank = scan.timeline.summary.hosts
    finding = finding_of_hit(hit, place, ended, by_rank, _wait_asked_for(scan, hit))
    if not (hit.entry.rule.host_bound and hit.sure):
        return finding
    hosts = {host_of(other, place, by_rank) for other in causes if other.entry is hit.entry}
    others = sorted(host for host in hosts if host and host != finding.evidence.host)
    if len(others) >= _MAX_HOSTS:
        scan.timeline.warnings.add(f"over {_MAX_HOSTS} hosts are to blame; not all are excluded")
    return attrs.evolve(finding, other_hosts=tuple(others[: _MAX_HOSTS - 1]))
