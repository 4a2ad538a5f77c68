"""`failclass backtest`: what a policy would have done with old jobs."""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import sys
import time
from collections.abc import Callable, Iterator

from .._loading import load_policy
from .._policy import Policy

_PROGRESS_EVERY = 0.2
_PATTERN_GROUPS = ("job", "task", "attempt", "group")


def add_backtest_options(add: Callable[..., object]) -> None:
    add("paths", nargs="+", metavar="PATH", help="logs, folders, manifests, or sacct's output")
    add("--pattern", type=_pattern, metavar="REGEX", help="finds (?P<job>...) in each log's path")
    add("--against", metavar="FILE", help="list the jobs where this other policy's verdict differs")
    form = {"dest": "form", "action": "store_const"}
    add("--json", const="json", help="print the whole report as JSON", **form)
    add("--csv", const="csv", help="print only a row for each job, as CSV", **form)
    add("--drafts", const="drafts", help="print only the draft rules, as a policy file", **form)
    add("--top", type=_positive, default=5, metavar="N", help="rows in each list; default: 5")
    add("--workers", type=_positive, metavar="N", help="processes; default: one for each core")


def backtest(options: argparse.Namespace, policy: Policy) -> int:
    # Imported here, so that the other commands start no slower.
    from .._backtest.drafts import as_policy
    from .._backtest.fleet_replay import FleetReplay
    from .._backtest.inputs import Inputs
    from .._backtest.screen import screen
    from .._backtest.spreadsheet import write_csv
    from .._backtest.summary import Summary
    from .._backtest.workers import cores, replay_all

    against = None if options.against is None else load_policy(options.against)
    summary = Summary(compares=against is not None, keeps_rows=options.form in ("json", "csv"))
    with (
        _progress() as show,
        contextlib.closing(Inputs(summary.add_problem)) as inputs,
        contextlib.closing(FleetReplay(policy)) as fleet,
    ):
        inputs.read(options.paths, options.pattern, lambda files: show(f"{files:,} files found"))
        total = inputs.count
        show(f"0 of {total:,} jobs", at_once=True)
        workers = min(options.workers or cores(), total)
        with contextlib.closing(replay_all(inputs.jobs(), policy, against, workers)) as outcomes:
            for number, outcome in enumerate(outcomes):
                summary.add(outcome)
                fleet.add(number, outcome.life)
                show(f"{number + 1:,} of {total:,} jobs")
        effect = fleet.run(lambda done: show(f"{done:,} of {total:,} jobs, as a fleet"))
    report = summary.report(inputs.grouping, effect)
    problems = report["problems"][: options.top]
    if not report["jobs"]:
        example = report["grouping"]["skipped_example"]
        skipped = f"; skipped other files, such as {example}" if example else ""
        raise ValueError("\n".join([*problems, f"found no job that could be read{skipped}"]))
    if options.form in (None, "json"):
        print(json.dumps(report, indent=2) if options.form else screen(report, options.top))
        return 0
    if options.form == "csv":
        write_csv(report["rows"], sys.stdout)
    else:
        print(as_policy(summary.drafts()), end="")
    for problem in problems:
        print(f"failclass: {problem}", file=sys.stderr)
    return 0


@contextlib.contextmanager
def _progress() -> Iterator[Callable[..., None]]:
    terminal, due = sys.stderr and sys.stderr.isatty(), time.monotonic() + _PROGRESS_EVERY

    def show(text: str, at_once: bool = False) -> None:
        nonlocal due
        if terminal and (at_once or time.monotonic() >= due):
            due = time.monotonic() + _PROGRESS_EVERY
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from None
    if "job" not in pattern.groupindex or set(pattern.groupindex) - set(_PATTERN_GROUPS):
        raise argparse.ArgumentTypeError(
            "mark the job, as in 'run-(?P<job>[0-9]+)'; the other names that a group may have are "
            + ", ".join(_PATTERN_GROUPS[1:])
        )
    return pattern


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)
