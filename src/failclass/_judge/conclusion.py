"""Conclude one process's scan: judge its hits, add what its exit shows, and keep the best few."""

from __future__ import annotations

from typing import NamedTuple

import attrs

from .. import _exit_codes
from .._match.hits import Hit
from .._match.process_scan import Scanned
from .._match.rulebook import Entry, Tier
from .._read.last_words import last_words
from .._values import Category, Evidence, Finding, Standing, Verdict
from .ending import Ending, ending_of
from .errors import ends_the_log
from .findings import Place, evidence_of_line, finding_of_facts, finding_of_hit, host_of
from .ranking import best_few
from .standing import Judged, judge

_MAX_FINDINGS = 6
_MAX_HOSTS = 64


class Conclusion(NamedTuple):
    found: tuple[Finding, ...]
    followers: frozenset[int | None]  # The ranks that showed only symptoms.
    last_words: Evidence | None
    complained: bool
    warnings: frozenset[str]


def conclude(scanned: Scanned, place: Place, ended: float | None) -> Conclusion:
    facts, warnings = scanned.facts, scanned.outline.warnings
    judged = judge(scanned, ending := ending_of(facts.exit_code, facts.stopped_for))
    sure = [each for each in judged if each.standing < Standing.DOUBTFUL]
    causes = [each.hit for each in sure if not each.hit.entry.is_symptom]
    entries = _by_facts(scanned, sure)
    found = []
    for each in best_few([(each, each.hit.entry) for each in judged], _MAX_FINDINGS):
        finding = finding_of_hit(each, scanned, place, ended)
        if each.hit.entry.rule.host_bound and each.standing < Standing.DOUBTFUL:
            hosts = {host_of(hit, scanned, place) for hit in causes if hit.entry is each.hit.entry}
            others = sorted(host for host in hosts if host and host != finding.evidence.host)
            if len(others) >= _MAX_HOSTS:
                warnings |= {f"over {_MAX_HOSTS} hosts are to blame; not all are excluded"}
            finding = attrs.evolve(finding, other_hosts=tuple(others[: _MAX_HOSTS - 1]))
        found.append(finding)
    found += [finding_of_facts(entry, facts, place, ended) for entry in entries]
    followers = _followers(scanned, causes, entries, place.rank)
    words = _last_words(scanned, judged, ending, place)
    return Conclusion(tuple(found), followers, *words, warnings)


def _by_facts(scanned: Scanned, sure: list[Judged]) -> list[Entry]:
    """Give the rules that the exit code, the reason and the flags meet, less those overruled."""
    entries = list(scanned.met_by_facts)
    if scanned.facts.stopped_for:  # A cancel is how the launcher stopped it.
        entries = [e for e in entries if not e.shipped or e.rule.category is not Category.CANCELLED]
    if entries and any(map(_says_more_than_the_exit_code, sure)):
        entries = [e for e in entries if not e.shipped or e.tier is not Tier.FALLBACK]
    return entries


def _says_more_than_the_exit_code(judged: Judged) -> bool:
    entry = judged.hit.entry
    unproved = judged.standing is Standing.UNPROVED and entry.verdict is Verdict.ABORT
    return ends_the_log(judged.hit) and not entry.is_symptom and not unproved


def _followers(
    scanned: Scanned, causes: list[Hit], entries: list[Entry], rank: int | None
) -> frozenset[int | None]:
    followers = scanned.followers - {hit.rank for hit in causes}
    if rank is None:
        return followers - {None} or (frozenset() if causes else followers)
    stopped = scanned.facts.stopped_for == "peer" or any(entry.is_symptom for entry in entries)
    return frozenset([rank] if (followers or stopped) and not causes else [])


def _last_words(
    scanned: Scanned, judged: list[Judged], ending: Ending, place: Place
) -> tuple[Evidence | None, bool]:
    """Where no rule names a cause, give the last telling line, and whether it is a complaint."""
    code, death = scanned.facts.exit_code, scanned.outline.first_death_at
    sure = [each.hit for each in judged if each.standing < Standing.DOUBTFUL]
    if code == 0 or ending.stopped_for == "peer" or any(h.entry.says_why(h.raised) for h in sure):
        return None, False
    outlived = any(each.hit.row == death and each.standing >= Standing.DOUBTFUL for each in judged)
    outlived = outlived and any(
        hit.row == death and not hit.entry.is_symptom for hit in scanned.hits
    )
    rows = scanned.tail if outlived else scanned.before_death
    if last := last_words(rows, {hit.row for hit in scanned.hits}):
        line, complains = last
        killed = ending.killed or any(hit.entry.is_kill for hit in sure)
        return evidence_of_line(line, place, code), complains and not killed
    if code and (place.rank is not None or place.host or place.source):
        return Evidence(text=_exit_codes.describe(code), exit_code=code, **place._asdict()), False
    return None, False
