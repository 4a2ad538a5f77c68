"""`failclass backtest`: what a policy would have done with old jobs."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator

from .._loading import load_policy
from .._policy import Policy

_PROGRESS_EVERY = 0.2


def add_backtest_options(add: Callable[..., object]) -> None:
    add("paths", nargs="+", metavar="PATH", help="a folder of logs, a log, or a .jsonl manifest")
    add("--against", metavar="FILE", help="list the jobs where this other policy's verdict differs")
    form = {"dest": "form", "action": "store_const"}
    add("--json", const="json", help="print the whole report as JSON", **form)
    add("--drafts", const="drafts", help="print only the draft rules, as a policy file", **form)
    add("--top", type=_positive, default=5, metavar="N", help="rows in each list; default: 5")
    add("--workers", type=_positive, metavar="N", help="processes; default: one for each core")


def backtest(options: argparse.Namespace, policy: Policy) -> int:
    # Imported here, so that the other commands start no slower.
    from .._backtest.drafts import as_policy
    from .._backtest.inputs import open_jobs
    from .._backtest.screen import screen
    from .._backtest.summary import Summary
    from .._backtest.workers import cores, replay_all

    against = None if options.against is None else load_policy(options.against)
    summary = Summary(compares=against is not None)
    with open_jobs(options.paths, summary.add_problem) as (total, jobs), _progress(total) as show:
        workers = min(options.workers or cores(), total)
        with contextlib.closing(replay_all(jobs, policy, against, workers)) as outcomes:
            for done, outcome in enumerate(outcomes, 1):
                summary.add(outcome)
                show(done)
    report = summary.report()
    problems = report["problems"][: options.top]
    if not report["jobs"]:
        raise ValueError("\n".join([*problems, "found no job that could be read"]))
    if options.form == "drafts":
        print(as_policy(summary.drafts()), end="")
        for problem in problems:
            print(f"failclass: {problem}", file=sys.stderr)
    else:
        print(json.dumps(report, indent=2) if options.form else screen(report, options.top))
    return 0


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    terminal, due = sys.stderr and sys.stderr.isatty(), 0.0

    def show(done: int) -> None:
        nonlocal due
        if terminal and time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_EVERY
            print(f"\r{done:,} of {total:,} jobs", end="", file=sys.stderr, flush=True)

    try:
        show(0)
        yield show
    finally:
        if terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)
