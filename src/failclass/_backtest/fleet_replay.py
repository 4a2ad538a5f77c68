"""Replay the jobs in order through one `Fleet`, and count what it adds to deciding job by job."""

from __future__ import annotations

import collections
import heapq
import math
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator

import attrs

from .._fleet.fleet import Fleet
from .._policy import Policy
from .._values import Basis
from .jobs import Attempt
from .lives import Fate, Life, deaths

_ASSUMED_GAP = 60  # Seconds from one job's start to the next, where only their order is known.
_LATEST = 1e14  # A fleet takes no later time.


@attrs.define
class FleetEffect:
    """Savings are on top of those without a fleet. `by_job` goes by the number of a job's row."""

    jobs: int = 0
    jobs_with_assumed_times: int = 0
    held: int = 0
    held_groups: collections.Counter[str] = attrs.Factory(collections.Counter)
    attempts_saved: int = 0
    restarts_saved: int = 0
    wrongly_held: list[str] = attrs.Factory(list)
    lost: list[str] = attrs.Factory(list)
    rescued: list[str] = attrs.Factory(list)
    bad_hosts: list[str] = attrs.Factory(list)
    failures_on_bad_hosts: int = 0
    successes_on_bad_hosts: int = 0
    free_in_outages: int = 0
    by_job: dict[int, str] = attrs.Factory(dict)


class FleetReplay:
    """The jobs wait in a temporary file. Only those that run at one time are in memory."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._effect = FleetEffect()
        self._store = sqlite3.connect("")
        self._store.execute("create table lives (started, job_id, task, number, life)")

    def close(self) -> None:
        self._store.close()

    def add(self, number: int, life: Life | None) -> None:
        if life:
            row = (life.started, *life.order, number, pickle.dumps(life))
            self._store.execute("insert into lives values (?, ?, ?, ?, ?)", row)

    def run(self, on_job: Callable[[int], None]) -> FleetEffect:
        # Real times and assumed ones can't be compared, so each kind has a fleet of its own.
        for which in ("started is not null", "started is null"):
            query = (
                f"select number, life from lives where {which} order by started, job_id, task, 1"
            )
            rows = self._store.execute(query)
            self._run(((number, pickle.loads(life)) for number, life in rows), on_job)
        return self._effect

    def _run(self, lives: Iterable[tuple[int, Life]], on_job: Callable[[int], None]) -> None:
        fleet, effect = Fleet(self._policy), self._effect
        running: list[tuple[float, int, Iterator[float]]] = []

        def advance(index: int, course: Iterator[float]) -> None:
            if (due := next(course, None)) is not None:
                heapq.heappush(running, (due, index, course))

        def run_until(time: float) -> None:
            while running and running[0][0] <= time:
                advance(*heapq.heappop(running)[1:])

        for index, (number, life) in enumerate(lives):
            effect.jobs += 1
            effect.jobs_with_assumed_times += life.started is None
            start = index * _ASSUMED_GAP if life.started is None else life.started
            run_until(start)
            advance(index, self._live(fleet, number, life, start))
            on_job(effect.jobs)
        run_until(math.inf)

    def _live(self, fleet: Fleet, number: int, life: Life, start: float) -> Iterator[float]:
        """Yield the time of each of the job's events, and go on when that time has come."""
        first = life.failures[0][0] if life.failures else life.finish
        setup = first.setup if first else None
        if life.group and fleet.held(life.group, min(start, _LATEST), setup=setup):
            self._note_hold(number, life)
            return
        course, name = deaths(life, start), f"job {number}"
        try:
            death = next(course)
            while True:
                if death.is_real:
                    yield (begin := death.at - (death.attempt.runtime or 0))
                    self._effect.failures_on_bad_hosts += self._is_kept_off(
                        fleet, death.attempt, begin
                    )
                yield death.at
                now = min(death.at, _LATEST)
                decision = fleet.failed(name, death.left, now=now, group=life.group, **death.facts)
                self._effect.free_in_outages += death.is_real and decision.basis is Basis.OUTAGE
                self._note_bad_hosts(fleet, now)
                death = course.send(decision)
        except StopIteration as end:
            fate, clock = end.value
        self._note_fate(number, life, fate)
        if (finish := life.finish) and not fate.aborted:
            yield (begin := clock if life.started is None else finish.started or 0)
            self._effect.successes_on_bad_hosts += self._is_kept_off(fleet, finish, begin)
            yield (now := min(begin + (finish.runtime or 0), _LATEST))
            fleet.succeeded(name, now=now, group=life.group, hosts=finish.hosts, setup=finish.setup)

    @staticmethod
    def _is_kept_off(fleet: Fleet, attempt: Attempt, now: float) -> bool:
        return not set(attempt.hosts).isdisjoint(fleet.bad_hosts(min(now, _LATEST)))

    def _note_bad_hosts(self, fleet: Fleet, now: float) -> None:
        known = self._effect.bad_hosts
        known += [host for host in fleet.bad_hosts(now) if host not in known]

    def _note_hold(self, number: int, life: Life) -> None:
        effect = self._effect
        effect.held += 1
        effect.held_groups[life.group or ""] += 1
        effect.by_job[number] = "held"
        if life.finish:
            effect.wrongly_held.append(life.job)
        elif life.alone.own_fault:  # One that was cancelled or preempted might have finished.
            effect.attempts_saved += life.alone.attempts
            effect.restarts_saved += life.alone.restarts

    def _note_fate(self, number: int, life: Life, fate: Fate) -> None:
        effect, alone = self._effect, life.alone
        if not life.finish:
            effect.attempts_saved += alone.attempts - fate.attempts
            effect.restarts_saved += alone.restarts - fate.restarts
            if (sooner := alone.attempts + alone.restarts - fate.attempts - fate.restarts) != 0:
                effect.by_job[number] = "stopped_sooner" if sooner > 0 else "stopped_later"
        elif life.succeeded and fate.aborted != alone.aborted:
            (effect.lost if fate.aborted else effect.rescued).append(life.job)
            effect.by_job[number] = "lost" if fate.aborted else "rescued"
