"""How often, and for how long, each kind of failure may come back."""

from __future__ import annotations

import enum
from typing import NamedTuple

from .._values import USUAL_VERDICT, Category, Verdict
from .state import Case

OUTSIDE = (
    Category.NETWORK,
    Category.STORAGE,
    Category.HANG,
    Category.HARDWARE,
    Category.PREEMPTION,
)
_RESTARTS_FOR_AN_OUTAGE = 5
_RESTARTS_AFTER_WORK = 4


class Kind(enum.Enum):
    ORDER = enum.auto()  # A person's cancel, or the user's own abort.
    PLAIN_BUG = enum.auto()
    LIKELY_BUG = enum.auto()  # An input, a service, a host or timing could cause it too.
    FAULT = enum.auto()


class Terms(NamedTuple):
    """Abort at so many `sightings`, but not before `patience` seconds. `restarts` share those."""

    sightings: int | None
    patience: float
    restarts: int


def kind_of(case: Case) -> Kind:
    blame, root = case.blame, case.blame.root
    if blame.doubt:
        bug = root is not None and root.verdict is Verdict.ABORT and root.entry.is_bug
        return Kind.LIKELY_BUG if bug else Kind.FAULT
    if blame.verdict is not Verdict.ABORT:
        return Kind.FAULT
    chosen = root is None or not root.entry.shipped or blame.category in case.policy.verdicts
    if chosen or blame.category is Category.CANCELLED:
        return Kind.ORDER
    return Kind.PLAIN_BUG if blame.plain else Kind.LIKELY_BUG


def terms_of(case: Case, worked: bool) -> Terms:
    policy, kind = case.policy, kind_of(case)
    row = _row(case.blame.category, kind)
    sightings, patience = policy.abort_after[row], policy.patience[row]
    is_bug = kind is not Kind.FAULT
    forgiven = policy.second_chance and (worked or kind is Kind.LIKELY_BUG)
    if is_bug and sightings and (forgiven or case.blame.doubt):
        sightings = max(sightings, 2)
    # A bare kill or a silent exit may be anything, and no two of them are known to be the same.
    nameless = case.blame.fingerprint is None
    if nameless:
        sightings = None
    if worked or nameless:
        patience = max(policy.patience.values())
    if not policy.backoff or case.preempted or (is_bug and not policy.second_chance):
        patience = 0
    if sightings is None or row in OUTSIDE:
        restarts = _RESTARTS_FOR_AN_OUTAGE
    else:
        restarts = _RESTARTS_AFTER_WORK if worked else 1
    return Terms(sightings, patience, max(restarts, (sightings or 0) - 1))


def _row(category: Category, kind: Kind) -> Category:
    """Give the row of `abort_after` and `patience` that holds for the failure."""
    usually_aborts = USUAL_VERDICT[category] is Verdict.ABORT
    if kind is Kind.FAULT:  # The verdict was to try again, so a limit of one would undo it.
        return Category.UNKNOWN if usually_aborts else category
    return category if usually_aborts else Category.CONFIG  # As with a tensor that fits no GPU.
