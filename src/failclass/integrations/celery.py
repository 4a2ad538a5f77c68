"""Celery: `@app.task(base=by_cause(policy))`."""

from __future__ import annotations

import json
import time
from typing import Any

from .. import History, Policy, Verdict
from ._deciding import checked, decide
from ._hosts import require

require("celery", "5.7")

from celery import Task
from celery.exceptions import MaxRetriesExceededError, Reject, Retry, TaskPredicate

__all__ = ["by_cause"]

_HEADER = "failclass"


def by_cause(policy: Policy | None = None) -> type[Any]:
    """Give a base class for tasks. Their `max_retries` then counts only a worker's deaths."""
    limits = checked(policy)

    class ByCause(Task):
        retry_on_worker_lost = True

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
            if self.request.called_directly:
                return super().__call__(*args, **kwargs)
            started = time.monotonic()
            try:
                return self.run(*args, **kwargs)
            except (TaskPredicate, MaxRetriesExceededError):  # The task has decided for itself.
                raise
            except Exception as error:
                _retry_unless_aborted(self, error, limits, time.monotonic() - started)
                raise

    return ByCause


def _retry_unless_aborted(task: Any, error: Exception, policy: Policy, runtime: float) -> None:
    request = task.request
    # These leave out the headers that a broker would take for a loop.
    headers = request.as_execution_options()["headers"] or {}
    history = History.from_dict(json.loads(headers[_HEADER])) if _HEADER in headers else None
    decision = decide(error, policy, history, runtime, f"{task.name}[{request.id}]")
    if decision.verdict is Verdict.ABORT:
        return
    headers = {**headers, _HEADER: json.dumps(decision.history.to_dict())}
    # `task.retry` would spend `max_retries`, and leave none for a worker's death.
    again = task.signature_from_request(countdown=decision.delay, headers=headers)
    if not request.is_eager:
        try:
            again.apply_async()
        except Exception as fault:
            raise Reject(fault, requeue=task.acks_late) from error
    raise Retry(exc=error, when=decision.delay, is_eager=request.is_eager, sig=again) from error
