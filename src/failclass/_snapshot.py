"""An exception as plain values, so that no frame stays alive."""

from __future__ import annotations

import itertools

import attrs

from ._storage import Picklable

MAX_FRAMES = 64


@attrs.frozen(kw_only=True, getstate_setstate=False)
class ExceptionSnapshot(Picklable):
    """One exception, or one worker's record. Those of one `chain` run from root to last.

    `handled` marks an exception that was only being handled when the next one was raised.
    """

    types: tuple[str, ...] = ()
    message: str = ""
    frames: tuple[str, ...] = ()
    chain: int = 0
    handled: bool = False
    preempted: bool = False
    rank: int | None = None
    exit_code: int | None = None
    ended: float | None = None
    output: str = ""
    statement: str = ""  # The code of the innermost frame.


Link = ExceptionSnapshot  # The name in released pickles.


def chains_of(snapshots: tuple[ExceptionSnapshot, ...]) -> list[list[ExceptionSnapshot]]:
    return [list(chain) for _, chain in itertools.groupby(snapshots, lambda item: item.chain)]
