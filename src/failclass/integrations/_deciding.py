"""What all plug-ins do with a failed attempt."""

from __future__ import annotations

import logging
from collections.abc import Callable

from .. import Decision, Failure, History, Policy, Scanner, classify

OUT_OF_REACH = 10**6  # For a host's own limit, where the policy keeps the budget.
_IF_UNLIMITED = 100
_LOG = logging.getLogger("failclass")


def checked(policy: Policy | None) -> Policy:
    """Refuse a wrong policy when the task is defined, not on the day that it fails."""
    Scanner(policy)
    return policy or Policy()


def longest_streak(policy: Policy) -> int:
    """How many restarts in a row the policy may ask for, preemptions aside."""
    limits = (policy.max_failures, policy.free_retries["other"])
    return sum(_IF_UNLIMITED if limit is None else limit for limit in limits)


def decide(
    failure: BaseException | Failure,
    policy: Policy,
    history: History | None,
    runtime: float | None,
    task: object,
    log: Callable[[str], object] = _LOG.warning,
) -> Decision:
    """Classify, and log the decision under the task's name."""
    runtime = None if runtime is None else max(runtime, 0)
    decision = classify(failure, policy, history, runtime=runtime)
    log(f"failclass: {task}: {decision}")
    return decision
