"""Parsl: `Config(retry_handler=by_cause(policy))`."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import Any

from .. import Failure, History, Policy, Verdict
from ._alarms import Alarms
from ._deciding import checked, decide
from ._hosts import require

require("parsl", "2026.11")

from parsl.app.errors import BashExitFailure
from parsl.dataflow.errors import DependencyError

__all__ = ["by_cause"]

_TAIL = 1 << 18  # The handler holds up other tasks' results, so it reads little.
_ATTEMPT_BEGINS = b"--> end executable <--\n"


def by_cause(policy: Policy | None = None) -> Callable[[Exception, Any], float]:
    """Give a retry handler. The config's `retries` then has no effect."""
    policy, alarms = checked(policy), Alarms()
    histories: weakref.WeakKeyDictionary[Any, History] = weakref.WeakKeyDictionary()

    def cost(error: Exception, task: Any) -> float:
        kernel, future = task["dfk"], task["app_fu"]
        too_much = float(kernel.config.retries + 1)
        if isinstance(error, DependencyError):  # The task never ran, and Parsl will not retry it.
            return too_much
        began, ended = task["try_time_launched"], task["try_time_returned"]
        runtime = ended.timestamp() - began.timestamp() if began and ended else None
        name = f"{task['func_name']}[{task['id']}]"
        decision = decide(_failure(error, task), policy, histories.get(future), runtime, name)
        if decision.verdict is Verdict.ABORT:
            return too_much
        histories[future] = decision.history
        if decision.delay:
            # A sleep would stop the executor's results. So the task gets one more dependency.
            alarm = alarms.after(decision.delay)
            task["depends"] = [*task["depends"], alarm]
            alarm.add_done_callback(lambda _: kernel.launch_if_ready(task))
        return 0

    return cost


def _failure(error: Exception, task: Any) -> Exception | Failure:
    if not isinstance(error, BashExitFailure):
        return error
    stderr = task["kwargs"].get("stderr")
    path = stderr[0] if isinstance(stderr, tuple) else stderr
    if not isinstance(path, (str, os.PathLike)) or not os.path.isfile(path):
        return Failure(exit_code=error.exitcode)
    try:
        with open(path, "rb") as file:
            file.seek(max(os.path.getsize(path) - _TAIL, 0))
            log = file.read(_TAIL).rpartition(_ATTEMPT_BEGINS)[2]
    except OSError as fault:
        return Failure(exit_code=error.exitcode, warnings=[f"unreadable log: {fault}"])
    return Failure(exit_code=error.exitcode, log=log, source=os.fspath(path))
