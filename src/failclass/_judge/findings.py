"""Turn hits and facts into findings that are safe to show and to send."""

from __future__ import annotations

import functools
from typing import NamedTuple

from .. import _exit_codes
from .._match.hits import Hit
from .._match.matcher import Facts
from .._match.rulebook import Entry
from .._read.events import Line
from .._read.hosts import is_valid_host
from .._text import clean, fit
from .._values import Evidence, Finding

_MAX_JSON = 500  # Escapes make other scripts six times as long.


class Place(NamedTuple):
    """Where a source comes from, as far as the platform knows."""

    source: str | None
    rank: int | None
    host: str | None


def finding_of_facts(entry: Entry, facts: Facts, place: Place, ended: float | None) -> Finding:
    rule, parts = entry.rule, []
    if rule.preempted is not None:
        parts.append("preempted" if rule.preempted else "not preempted")
    if facts.reason and (rule.reason or rule.preempted):
        parts.append(facts.reason)
    if facts.exit_code is not None and (rule.exit_code or rule.not_exit_code):
        parts.append(_exit_codes.describe(facts.exit_code))
    if rule.stopped_for:
        parts.append(f"stopped for a {facts.stopped_for}")
    if rule.phase:
        parts.append(f"phase {facts.phase}")
    parts += [f"{key}={dict(facts.labels)[key]}" for key in rule.labels]
    text = clean(", ".join(parts)[:4096])
    evidence = Evidence(text=text, source=place.source, rank=place.rank, host=place.host)
    return Finding(rule=rule.id, evidence=evidence, ended=ended)


def host_of(hit: Hit, place: Place, hosts: dict[int | None, str]) -> str | None:
    """A host that the message names goes before the one that printed it."""
    if (named := hit.match.named_host) and is_valid_host(named):
        return named
    return (
        place.host
        or hit.match.line.host
        or hosts.get(hit.rank if place.rank is None else place.rank)
    )


def evidence_of_line(line: Line, place: Place, exit_code: int | None) -> Evidence:
    text = clean(line.text[line.syntax.own :].lstrip(":]"))  # What closes a level.
    return Evidence(
        text=text if text.isascii() else fit(text, _MAX_JSON),
        source=place.source,
        line=line.number or None,
        rank=line.rank if place.rank is None else place.rank,
        host=place.host or line.host,
        exit_code=exit_code,
    )


def finding_of_hit(
    hit: Hit,
    place: Place,
    ended: float | None,
    hosts: dict[int | None, str],
    retry_after: float | None,
) -> Finding:
    entry, line, found, exception = hit.match
    start = hit.match.start
    text = clean(line.text[start:], focus=found.start() - start if found else 0)
    rank = hit.rank if place.rank is None else place.rank
    host = host_of(hit, place, hosts)
    evidence = Evidence(
        text=text if text.isascii() else fit(text, _MAX_JSON),
        source=place.source,
        line=line.number or None,
        rank=rank,
        host=host,
        frame=_frame(exception.frames[-1]) if exception and exception.frames else None,
    )
    return Finding(
        rule=entry.rule.id,
        evidence=evidence,
        raised=exception is not None,
        survived=hit.survived,
        doubt=hit.doubt,
        ended=ended,
        unproved=hit.unproved,
        retry_after=retry_after,
    )


@functools.lru_cache(maxsize=256)
def _frame(frame: str) -> str:
    return clean(frame, 120, len(frame))
