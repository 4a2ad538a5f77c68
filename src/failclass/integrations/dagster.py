"""Dagster: `@by_cause(op, policy)` in place of `@op`, and likewise for `asset`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from typing import Any

from .. import History, Policy, Verdict
from ._deciding import checked, decide, longest_streak
from ._hosts import require

require("dagster", "1.13")

import dagster

__all__ = ["by_cause"]

_ASSET = dagster.AssetKey("failclass")  # Its observations hold the histories.
_DEATHS = 3
_Function = Callable[..., Any]


def by_cause(
    decorator: _Function, policy: Policy | None = None, **keywords: Any
) -> Callable[[_Function], Any]:
    """Stand in for `decorator`, such as `op`, `asset` or `multi_asset`, which gets the keywords.

    The `max_retries` of a `retry_policy` among them then counts only the deaths of the process.
    """
    policy = checked(policy)
    if not callable(decorator) or "retry_policy" not in inspect.signature(decorator).parameters:
        raise TypeError("by_cause takes Dagster's decorator first, as in @by_cause(op, policy)")
    own = keywords.pop("retry_policy", None) or dagster.RetryPolicy(_DEATHS, policy.backoff)
    # After a death, Dagster counts all earlier attempts. So it gets room for ours, and we count.
    limit = own.max_retries + longest_streak(policy)
    roomy = dagster.RetryPolicy(limit, own.delay, own.backoff, own.jitter)
    attempt = functools.partial(_attempt, policy, own.max_retries)
    return lambda function: decorator(retry_policy=roomy, **keywords)(_within(attempt, function))


@contextlib.contextmanager
def _attempt(policy: Policy, max_deaths: int) -> Iterator[None]:
    context = _running_step()
    if context is None:
        yield
        return
    seen, history = _recall(context)
    if (deaths := context.retry_number - seen) > max_deaths:
        reason = f"failclass: {deaths} attempts were killed, or failed outside the function"
        raise dagster.Failure(reason, allow_retries=False)
    started = time.monotonic()
    try:
        yield
    except dagster.RetryRequested:
        _remember(context, seen + 1, history, "the step asked for a retry")
        raise
    except Exception as error:
        if isinstance(error, dagster.Failure) and not error.allow_retries:
            raise
        runtime, log = time.monotonic() - started, context.log.warning
        decision = decide(error, policy, history, runtime, _step(context), log)
        if decision.verdict is Verdict.ABORT:
            metadata = error.metadata if isinstance(error, dagster.Failure) else None
            raise dagster.Failure(decision.reason, metadata, allow_retries=False) from error
        _remember(context, seen + 1, decision.history, str(decision))
        raise dagster.RetryRequested(context.retry_number + 1, decision.delay) from error


def _running_step() -> Any:
    try:
        return dagster.OpExecutionContext.get()
    except dagster.DagsterInvariantViolationError:  # Called directly, as in a unit test.
        return None


def _step(context: Any) -> str:
    """Only the logger's tags tell two aliases of one op apart."""
    key = getattr(context.log, "metadata", {}).get("step_key")
    return str(key or f"{context.op_def.name}[{context.get_mapping_key()}]")


def _partition(context: Any) -> str:
    return f"{context.run.run_id}/{_step(context)}"


def _recall(context: Any) -> tuple[int, History | None]:
    """Give how many attempts of this step ended within our sight, and their history."""
    if context.retry_number:
        query = dagster.AssetRecordsFilter(_ASSET, asset_partitions=[_partition(context)])
        for record in context.instance.fetch_observations(query, limit=1).records:
            seen, stored = json.loads(record.asset_observation.metadata["state"].value)
            return seen, History.from_dict(stored) if stored else None
    return 0, None


def _remember(context: Any, seen: int, history: History | None, description: str) -> None:
    state = json.dumps([seen, history.to_dict() if history else None])
    event = dagster.AssetObservation(_ASSET, description, {"state": state}, _partition(context))
    context.instance.report_runless_asset_event(event)  # A failed step drops its own events.


def _within(
    attempt: Callable[[], contextlib.AbstractContextManager[None]], function: _Function
) -> _Function:
    """Keep the function's kind, since Dagster runs each kind in its own way."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        with attempt():
            return function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with attempt():
            return (yield from function(*args, **kwargs))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with attempt():
            return await function(*args, **kwargs)

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with attempt():
            async for item in function(*args, **kwargs):
                yield item

    wraps = functools.wraps(function)
    if inspect.isasyncgenfunction(function):
        return wraps(async_generator)
    if inspect.iscoroutinefunction(function):
        return wraps(coroutine)
    return wraps(generator) if inspect.isgeneratorfunction(function) else wraps(plain)
