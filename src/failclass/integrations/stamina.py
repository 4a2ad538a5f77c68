"""stamina: `@by_cause(policy)` in place of `@stamina.retry(...)`."""

from __future__ import annotations

import functools
import inspect
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .. import History, Policy, Verdict
from ._deciding import checked, decide
from ._hosts import require

require("stamina", "25.2")

import stamina

__all__ = ["by_cause"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def by_cause(policy: Policy | None = None) -> Callable[[_Function], _Function]:
    """Give a decorator. stamina's instrumentation, `set_active` and `set_testing` still apply."""
    policy = checked(policy)

    def decorate(function: _Function) -> _Function:
        def retrying() -> Any:
            # stamina tells its hook nothing of the call, so each call gets a hook of its own.
            hook = _hook(policy, getattr(function, "__name__", "call"))
            return stamina.retry(on=hook, attempts=None, timeout=None)(function)

        def plain(*args: Any, **kwargs: Any) -> Any:
            return retrying()(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await retrying()(*args, **kwargs)

        wrapper = coroutine if inspect.iscoroutinefunction(function) else plain
        return cast(_Function, functools.wraps(function)(wrapper))

    return decorate


def _hook(policy: Policy, name: str) -> Callable[[BaseException], bool | float]:
    history: History | None = None
    started = time.monotonic()

    def backoff(error: BaseException) -> bool | float:
        nonlocal history, started
        if not isinstance(error, Exception):  # A request to stop.
            return False
        decision = decide(error, policy, history, time.monotonic() - started, name)
        history, started = decision.history, time.monotonic() + decision.delay
        return False if decision.verdict is Verdict.ABORT else float(decision.delay)

    return backoff
