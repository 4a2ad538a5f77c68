"""Ray's exceptions: of tasks, actors and nodes, and of Ray Train."""

from __future__ import annotations

import re
from collections.abc import Sequence

import attrs

from .._failure import Failure
from .._live_exceptions import snapshot
from .._snapshot import ExceptionSnapshot, chains_of

# In a task's traceback, an actor's death and a node's death.
_ADDRESS = re.compile(r"(?:\(pid=\d+, ip=|\tip: |Node IP: )([0-9A-Fa-f:.]{2,45})")


def from_ray(error: object) -> list[Failure]:
    """Read what `ray.get` or a trainer's `fit` raised: the error, then each failed rank.

    `host` is the node's IP address, which is what Ray's errors give.
    """
    if not isinstance(error, BaseException):
        raise TypeError(
            "from_ray takes an exception, such as a RayTaskError, a RayActorError or a "
            f"TrainingFailedError, not {type(error).__name__}"
        )
    chains = chains_of(snapshot(error))
    failures = [
        Failure(
            exception=tuple(attrs.evolve(link, chain=0) for link in links),
            preempted=any(link.preempted for link in links),
            rank=links[-1].rank,
            # A group's own text quotes the addresses of all its members.
            host=_host(links) if index or len(chains) == 1 else None,
            ended=links[-1].ended,
        )
        for index, links in enumerate(chains)
    ]
    ranks = getattr(getattr(error, "preemption_info", None), "preempted_ranks", None)
    if isinstance(ranks, (list, tuple, set)):
        failures += [Failure(preempted=True, rank=rank) for rank in ranks if type(rank) is int]
    return failures


def _host(chain: Sequence[ExceptionSnapshot]) -> str | None:
    """Find where the root was raised. Nested tracebacks name the callers first."""
    for link in chain:
        if link.handled:
            continue
        if addresses := _ADDRESS.findall(link.message):
            return str(addresses[-1]).rstrip(".")
        if any(name.endswith(".RayError") for name in link.types):
            return None  # Something died elsewhere; the task that noticed is not to blame.
    return None
