"""Replay whole lives on a simulated clock, under failclass and other launchers, and add them up.

The clock starts when the first attempt fails. A restart waits for the launcher's delay, and then
takes START_UP seconds to reach the fault. If the fault is over by then, the job is saved.
"""

import math
import re
import statistics
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple

from failclass import Failure, classify

from .cases import passing

START_UP = 10
DURATIONS = (2, 20, 90, 300, 900)  # Each is tried for a passing fault that has no `lasts`.
ENDLESS = 50  # A launcher that restarts a permanent failure this often is taken never to stop.
LISTED_TYPES = re.compile(
    r"\b(?:Assertion|Attribute|FileNotFound|Import|Index|Key|ModuleNotFound|Name|NotImplemented"
    r"|Syntax|Type|Value|ZeroDivision)Error\b"
)
EXCEPTION = re.compile(r"^(?:\[\w+\]: ?)?\s*([\w.]+(?:Error|Exception))\b", re.MULTILINE)


class Step(NamedTuple):
    """A launcher's answer to one failure. Only failclass names a cause."""

    verdict: str
    delay: float = 0
    category: str | None = None
    rule: str | None = None


# A launcher takes a job's failures, as pairs of log and exit code, and yields a Step for each.
def with_failclass(failures, worked=START_UP):
    """`worked` is how long the first attempt ran."""
    history, runtime = None, worked
    for log, exit_code in failures:
        decision = classify(Failure(log=log, exit_code=exit_code), None, history, runtime=runtime)
        history, runtime = decision.history, START_UP
        yield Step(decision.verdict.value, decision.delay, decision.category.value, decision.rule)


def with_delays(failures, delays):
    """Restart once for each delay, whatever failed."""
    for delay, _ in zip(delays, failures, strict=False):
        yield Step("count_and_retry", delay)
    yield Step("abort")


torchrun = partial(with_delays, delays=(0, 0, 0))
kubernetes = partial(with_delays, delays=(10, 20, 40, 80, 160, 320))


def with_listed_types(failures):
    """As torchrun, but abort if the last exception, past torchrun's own wrapper, is listed."""
    for restarts, (log, _) in enumerate(failures):
        types = [name for name in EXCEPTION.findall(log) if not name.endswith("ChildFailedError")]
        listed = types and LISTED_TYPES.search(types[-1])
        yield Step("abort" if listed or restarts >= 3 else "count_and_retry")


LAUNCHERS = {
    "failclass, a new job": with_failclass,
    "failclass, a job that had worked for two hours": partial(with_failclass, worked=7200),
    "torchrun, 3 restarts": torchrun,
    "Kubernetes Job, defaults": kubernetes,
    "abort on a list of exception types": with_listed_types,
}


def failures(case):
    """Every attempt under the fault. The last log that was recorded stands for all later ones."""
    first = again = case["log"], case["exit_code"]
    if "lasts" in case:
        again = case["second_log"], case["second_exit_code"]
    elif not passing(case):
        again = case.get("restart_log", case["log"]), case["restart_exit_code"]
    return chain([first], repeat(again))


def durations(case):
    """The seconds that a passing fault may last, all equally likely."""
    return (case["lasts"],) if "lasts" in case else DURATIONS


class Life(NamedTuple):
    steps: list
    aborted_at: float  # On the clock; infinite if the launcher did not give up.

    @property
    def restarts(self):
        return sum(step.verdict != "abort" for step in self.steps)


def life(case, launcher):
    """Follow a job until it is aborted, or outlasts its longest fault, or has ENDLESS restarts."""
    steps, clock = [], 0
    for step in launcher(failures(case)):
        steps.append(step)
        if step.verdict == "abort":
            return Life(steps, clock)
        clock += step.delay + START_UP
        if (clock >= max(durations(case))) if passing(case) else (len(steps) >= ENDLESS):
            break
    return Life(steps, math.inf)


class Loss(NamedTuple):
    """A job that was aborted while its fault would still have passed."""

    lasting: list  # The fault's durations at which that happens,
    weight: float  # and their share of all its durations.
    abort: Step


class Score(NamedTuple):
    """Cases are named by their ids."""

    lost: dict  # The Loss of each passing fault that has one.
    permanent: dict  # The Life of each permanent failure.

    def stopped_by(self, attempt):
        return [name for name, lived in self.permanent.items() if lived.restarts < attempt]

    @property
    def free(self):
        return [
            name
            for name, lived in self.permanent.items()
            if any(step.verdict == "retry" for step in lived.steps)
        ]


def score(cases, launcher):
    result = Score({}, {})
    for case in cases:
        lived = life(case, launcher)
        if not passing(case):
            result.permanent[case["id"]] = lived
        elif lasting := [seconds for seconds in durations(case) if seconds > lived.aborted_at]:
            weight = len(lasting) / len(durations(case))
            result.lost[case["id"]] = Loss(lasting, weight, lived.steps[-1])
    return result


def share(count, total):
    return f"{round(count, 1):g} ({count / total:.0%})" if total else "-"


def row(result, passing_faults):
    cells = [share(sum(loss.weight for loss in result.lost.values()), passing_faults)]
    if lives := result.permanent.values():
        median = statistics.median(lived.aborted_at for lived in lives)
        cells.append(f"{statistics.mean(lived.restarts for lived in lives):.2f}")
        cells.append("never" if median == math.inf else f"{median:.0f} s")
    else:
        cells += ["-", "-"]
    groups = result.stopped_by(1), result.stopped_by(2), result.free
    return cells + [share(len(names), len(lives)) for names in groups]


def list_misses(launcher, result):
    lines = [f"\nLost by {launcher}:" + ("" if result.lost else " none")]
    for name, (lasting, _, abort) in result.lost.items():
        seconds = ", ".join(f"{duration:g}" for duration in lasting)
        lines.append(f"- {name}, lasting {seconds} s: {abort.category}, {abort.rule or 'no rule'}")
    return [*lines, f"\nRetried free by {launcher}: {', '.join(result.free) or 'none'}"]


def report(cases, launchers=LAUNCHERS, misses=False):
    """A Markdown table with a row for each launcher, and perhaps failclass's misses by name."""
    passing_faults = sum(map(passing, cases))
    scores = {name: score(cases, launcher) for name, launcher in launchers.items()}
    lines = [
        f"{passing_faults} passing faults, {len(cases) - passing_faults} permanent failures\n",
        "| launcher | passing faults lost | mean restarts wasted | median time to abort"
        " | stopped at once | stopped by the second attempt | retried free |",
        "| --- " * 7 + "|",
    ]
    for name, result in scores.items():
        lines.append(f"| {' | '.join([name, *row(result, passing_faults)])} |")
    for name, result in scores.items():
        if misses and name.startswith("failclass"):
            lines += list_misses(name, result)
    return "\n".join(lines)
