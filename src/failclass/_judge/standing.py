"""Step 1 of blame: each finding is fatal, doubtful or survived.

`proofs` has judged it by its own log. This adds what the policy and the whole attempt show.
"""

from __future__ import annotations

import enum
from collections.abc import Collection

from .._match.hits import Hit
from .._match.rulebook import Entry, Tier
from .._values import Category, Finding, Verdict

# Slurm prints the same line for its warning signal as for scancel. Only the job's state tells.
_NOT_CANCELLED = (
    *("FAILED", "COMPLETED", "TIMEOUT", "DEADLINE", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "REQUEUED", "SPECIAL_EXIT", "RUNNING"),
)


class Standing(enum.IntEnum):
    FATAL = enum.auto()
    DOUBTFUL = enum.auto()
    SURVIVED = enum.auto()


def is_overruled(entry: Entry, exited_well: bool, reasons: Collection[str | None]) -> bool:
    """Whether its process exited 0 while another failed, or the platform knows of no cancel."""
    cancel = entry.shipped and entry.rule.category is Category.CANCELLED and not entry.reasons
    if cancel and any(state in reasons for state in _NOT_CANCELLED):
        return True
    return exited_well and entry.tier is not Tier.STATED


def standing(finding: Finding | Hit, entry: Entry, verdict: Verdict, overruled: bool) -> Standing:
    if finding.survived or overruled:
        return Standing.SURVIVED
    if doubt_of(finding, verdict):
        return Standing.DOUBTFUL
    if entry.tier is Tier.SYMPTOM and entry.rule.category is Category.UNKNOWN:
        # It names no cause. But a rank's own exception is where that rank's peers lost it.
        return Standing.FATAL if finding.raised and finding.rank is not None else Standing.DOUBTFUL
    return Standing.FATAL


def doubt_of(finding: Finding | Hit, verdict: Verdict) -> str | None:
    return finding.doubt or (finding.unproved if verdict is Verdict.ABORT else None)
