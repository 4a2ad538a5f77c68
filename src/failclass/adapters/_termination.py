"""Findings in the 4 KB that Kubernetes keeps of a container's termination message."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import attrs

from .._text import fit
from .._values import Evidence, Finding, Findings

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


def _shorter(source: Findings, size: int) -> Findings:
    def place(evidence: Evidence) -> Evidence:
        return attrs.evolve(
            evidence,
            text=fit(evidence.text, size),
            frame=evidence.frame and evidence.frame[-size:],
            source=evidence.source and evidence.source[-size:],
        )

    def shorter(finding: Finding) -> Finding:
        return attrs.evolve(
            finding,
            evidence=place(finding.evidence),
            doubt=finding.doubt and fit(finding.doubt, size),
            unproved=finding.unproved and fit(finding.unproved, size),
        )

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
