"""Ray's exceptions: of tasks, actors and nodes, and of Ray Train."""

from __future__ import annotations

import re

import attrs

from .. import Failure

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
    whole, *members = Failure(exception=error).split()
    # A group's own text quotes the addresses of all its members.
    failures = [whole, *map(_with_host, members)] if members else [_with_host(whole)]
    ranks = getattr(getattr(error, "preemption_info", None), "preempted_ranks", None)
    if isinstance(ranks, (list, tuple, set)):
        failures += [Failure(preempted=True, rank=rank) for rank in ranks if type(rank) is int]
    return failures


def _with_host(failure: Failure) -> Failure:
    """Find where the root was raised. Nested tracebacks name the callers first."""
    for class_names, message in failure.causes():
        if addresses := _ADDRESS.findall(message):
            return attrs.evolve(failure, host=addresses[-1].rstrip("."))
        if any(name.endswith(".RayError") for name in class_names):
            break  # Something died elsewhere; the task that noticed is not to blame.
    return failure
