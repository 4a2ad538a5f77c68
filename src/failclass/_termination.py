"""Findings in the 4 KB that Kubernetes keeps of a container's termination message."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import Any

import attrs

from ._failure import Failure
from ._text import clean, clean_name, fit
from ._values import Evidence, Finding, Findings

_LIMIT = 4096


def pack(sources: Sequence[Findings]) -> str:
    """Shorten the evidence until it fits. What can bear on the verdict is never dropped."""
    for size in (250, 120, 60, 20):
        packed = [_without_blanks(_shorter(source, size).to_dict()) for source in sources]
        message = json.dumps({"failclass": packed}, separators=(",", ":"))
        if len(message) <= _LIMIT:
            return message
    # With no digest to vouch for them, these decide as count_and_retry.
    return pack([Findings(digest="", warnings=("the findings did not fit",))])


def unpack(message: str) -> list[Findings] | None:
    """Give what `pack` wrote, or None for any other message."""
    try:
        return [Findings.from_dict(source) for source in json.loads(message)["failclass"]]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


def read_termination_message(
    message: str, failure: Failure | None = None, *, own_names: Collection[str] = ()
) -> list[Findings] | None:
    """Read what `failclass run --termination-log` wrote, or give None for any other message.

    One that is cut short or damaged is a `ValueError`. `failure` has what `run` could not know in
    its container: rank, host, source and times. Its host replaces the container's `own_names`.
    """
    sources = unpack(message)
    if sources:
        return [_placed(source, failure or Failure(), own_names) for source in sources]
    if message.startswith('{"failclass"'):
        raise ValueError("the termination message of `failclass run` is cut short or damaged")
    return None


def _placed(source: Findings, facts: Failure, own_names: Collection[str]) -> Findings:
    def placed(evidence: Evidence) -> Evidence:
        # Another name is that of a peer, which the line blames.
        here = evidence.host is None or evidence.host.partition(".")[0] in own_names
        return attrs.evolve(
            evidence,
            rank=facts.rank if evidence.rank is None else evidence.rank,
            host=clean_name(facts.host, 253) if facts.host and here else evidence.host,
            source=clean(":".join(filter(None, (facts.source, evidence.source)))) or None,
        )

    return attrs.evolve(
        source,
        found=tuple(
            attrs.evolve(one, evidence=placed(one.evidence), ended=facts.ended or one.ended)
            for one in source.found
        ),
        last_words=source.last_words and placed(source.last_words),
        rank=source.rank if facts.rank is None else facts.rank,
        started=facts.started or source.started,
        ended=facts.ended or source.ended,
    )


def _shorter(source: Findings, size: int) -> Findings:
    def place(evidence: Evidence) -> Evidence:
        return attrs.evolve(
            evidence,
            text=fit(evidence.text, size),
            frame=evidence.frame and evidence.frame[-size:],
            source=evidence.source and evidence.source[-size:],
        )

    def shorter(finding: Finding) -> Finding:
        finding = finding.standing_as(finding.standing, finding.why and fit(finding.why, size))
        return attrs.evolve(finding, evidence=place(finding.evidence))

    return attrs.evolve(
        source,
        found=tuple(shorter(finding) for finding in source.found if not finding.survived),
        last_words=source.last_words and place(source.last_words),
        warnings=tuple(fit(warning, size) for warning in source.warnings),
    )


def _without_blanks(data: Any) -> Any:
    """Leave out the fields that read back the same when absent."""
    if isinstance(data, dict):
        return {
            key: _without_blanks(item)
            for key, item in data.items()
            if item is not None and item is not False and item != []
        }
    return [_without_blanks(item) for item in data] if isinstance(data, list) else data
