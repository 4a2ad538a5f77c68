"""Airflow: `@task(**by_cause(policy))`."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import Any

from .. import History, Policy, Verdict
from ._deciding import OUT_OF_REACH, checked, decide, longest_streak
from ._hosts import require

require("airflow", "1.3", "apache-airflow-task-sdk", of="Airflow 3.3")

from airflow.sdk import RetryDecision, RetryPolicy

__all__ = ["by_cause"]

_SPARE_TRIES = 5  # For a worker's death, which no retry policy sees.


def by_cause(policy: Policy | None = None, *, retries: int | None = None) -> dict[str, Any]:
    """Give the keywords for a task, an operator or a DAG's `default_args`.

    Airflow never goes past `retries`. By default they cover the policy's limits, and five more.
    """
    policy = checked(policy)
    if retries is None:
        retries = longest_streak(policy) + _SPARE_TRIES
    return {"retries": retries, "retry_policy": _ByCause(policy)}


class _ByCause(RetryPolicy):
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> Any:
        if context is None:
            return RetryDecision.default()  # With no history, no budget would ever be spent.
        # Clearing a task raises `max_tries`, and so starts a new history.
        store, key, task = context["task_state_store"], f"failclass-{max_tries}", context["ti"]
        history = History.from_dict(stored) if (stored := store.get(key)) else None
        runtime = time.time() - task.start_date.timestamp()
        decision = decide(exception, self._policy, history, runtime, task.task_id)
        delay, reason = timedelta(seconds=decision.delay), str(decision)
        if decision.verdict is Verdict.ABORT:
            return RetryDecision.fail(reason)
        store.set(key, decision.history.to_dict())
        if decision.verdict is Verdict.RETRY and hasattr(RetryDecision, "reschedule"):  # From 3.4.
            return RetryDecision.reschedule(delay, max_reschedules=OUT_OF_REACH, reason=reason)
        return RetryDecision.retry(delay, reason)
