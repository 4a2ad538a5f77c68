"""Replay jobs on several cores, in order, with only a few of them in memory."""

from __future__ import annotations

import collections
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from .._policy import Policy
from .jobs import Job
from .replay import Outcome, replay

_AHEAD = 32  # Jobs in hand for each worker, so that one long log doesn't idle the others.
_policies: tuple[Policy, Policy | None]  # A worker's; sent once, as they may be large.


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def replay_all(
    jobs: Iterable[Job], policy: Policy, against: Policy | None, workers: int
) -> Generator[Outcome, None, None]:
    if workers < 2:
        yield from (replay(job, policy, against) for job in jobs)
        return
    pool = ProcessPoolExecutor(workers, initializer=_start, initargs=(policy, against))
    waiting: collections.deque[Future[Outcome]] = collections.deque()
    try:
        for job in jobs:
            waiting.append(pool.submit(_replay, job))
            if len(waiting) >= _AHEAD * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenProcessPool:
        raise OSError("a worker process died; try again with --workers 1") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(policy: Policy, against: Policy | None) -> None:
    global _policies
    _policies = policy, against
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, with no traceback.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Or a worker whose parent was killed would wait for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _replay(job: Job) -> Outcome:
    return replay(job, *_policies)
