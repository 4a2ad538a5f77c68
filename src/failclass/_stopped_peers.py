"""Tell the workers that a launcher stopped from those that died."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from ._failure import Failure
from ._worker_records import stopped_by_agent


def mark_stopped_peers(workers: Iterable[Failure]) -> list[Failure]:
    """Drop the exit codes that a launcher brought about itself, where its record does not say.

    It is for a launcher that answers a worker's death with SIGTERM (-15) to the others, and
    SIGKILL (-9) 30 seconds later. Give each worker's `exit_code` and `ended`, and as its `log` only
    the error that it recorded. A stopped worker that recorded none gets `stopped_for="peer"`.
    """
    failures = list(workers)
    stopped = stopped_by_agent([(f.exit_code, f.ended, bool(f.log)) for f in failures])
    # One that recorded an error may be the culprit, stopped as it lingered after its peers.
    return [
        attrs.evolve(failure, exit_code=None, stopped_for=None if failure.log else "peer")
        if by_launcher and not failure.stopped_for
        else failure
        for failure, by_launcher in zip(failures, stopped, strict=True)
    ]
