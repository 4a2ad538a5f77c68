"""A job's attempts as a fleet would meet them, and what comes of them under one judge."""

from __future__ import annotations

import re
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from .._classify import classify
from .._decision import Decision
from .._failure import Failure
from .._policy import Policy
from .._values import Category, Findings, Verdict
from .jobs import Attempt, Job

OWN_FAULTS = (
    *(Category.CODE, Category.CONFIG, Category.MEMORY, Category.CRASH, Category.NUMERICS),
    *(Category.DATA, Category.UNKNOWN),
)
_MOST_RESTARTS = 20
Left = list[Failure | Findings]


class Fate(NamedTuple):
    """The failed `attempts` that would have run, and the `restarts` that are assumed after them."""

    attempts: int = 0
    restarts: int = 0
    aborted: bool = False
    own_fault: bool = False


class Life(NamedTuple):
    """`finish` is a last attempt that shows no failure. `alone` is the job's fate with no fleet.

    Without a time for each attempt, `started` is None, and `order` holds the job id's numbers.
    """

    job: str
    group: str | None
    started: float | None
    order: tuple[int, int]
    failures: Sequence[tuple[Attempt, Left]]
    finish: Attempt | None
    succeeded: bool
    alone: Fate = Fate()


class Death(NamedTuple):
    """An attempt to decide about. `number` counts from 1; `is_real` is false if it is assumed."""

    at: float
    number: int
    attempt: Attempt
    left: Left
    is_real: bool

    @property
    def facts(self) -> dict[str, Any]:
        names = ("progress", "runtime", "spare_hosts", "setup")
        return {"attempt": self.number, **{name: getattr(self.attempt, name) for name in names}}


def life_of(
    job: Job,
    failures: Sequence[tuple[Attempt, Left]],
    success: Attempt | None,
    unproven: Attempt | None,
    policy: Policy,
) -> Life | None:
    """Give None for a job that has no place in the order of jobs."""
    finish = success or unproven
    attempts = [attempt for attempt, _ in failures] + ([finish] if finish else [])
    is_timed = all(attempt.started is not None for attempt in attempts)
    numbers = [int(number) for number in re.findall("[0-9]{1,18}", job.job_id or "")]
    still_runs = unproven is not None and not unproven.sources
    if not attempts or not (is_timed or numbers) or (still_runs and not failures):
        return None
    started, order = attempts[0].started if is_timed else None, (*numbers, 0, 0)
    finish = None if still_runs or not finish else finish._replace(sources=())
    life = Life(job.name, job.group, started, (order[0], order[1]), failures, finish, bool(success))
    return life._replace(alone=_alone(life, policy))


def deaths(life: Life, start: float) -> Generator[Death, Decision, tuple[Fate, float]]:
    """Yield each failed attempt, and be sent its decision. Give the fate, and the time then.

    A job that never finished is assumed to fail again, if its last failure was its own.
    """
    fate, clock = Fate(), start
    for attempt, left in life.failures:
        begin = clock if life.started is None else attempt.started or 0
        clock = begin + (attempt.runtime or 0)
        decision = yield (death := Death(clock, fate.attempts + 1, attempt, left, is_real=True))
        aborted = decision.verdict is Verdict.ABORT
        fate = Fate(fate.attempts + 1, 0, aborted, decision.category in OWN_FAULTS)
        clock += decision.delay
        if aborted:
            return fate, clock
    while (
        not life.finish and fate.own_fault and not fate.aborted and fate.restarts < _MOST_RESTARTS
    ):
        clock += death.attempt.runtime or 0
        decision = yield (death := death._replace(at=clock, number=death.number + 1, is_real=False))
        fate = fate._replace(restarts=fate.restarts + 1, aborted=decision.verdict is Verdict.ABORT)
        clock += decision.delay
    return fate, clock


def _alone(life: Life, policy: Policy) -> Fate:
    course, history = deaths(life, 0), None
    try:
        death = next(course)
        while True:
            decision = classify(death.left, policy, history, **death.facts)
            death, history = course.send(decision), decision.history
    except StopIteration as end:
        fate: Fate = end.value[0]
        return fate
