"""The object that keeps each job's history, and learns across jobs."""

from __future__ import annotations

import datetime
import math
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from .._classify import FailureLike, examine
from .._decide.decision import decide
from .._decide.state import Case
from .._decision import Decision
from .._history import History
from .._policy import Policy
from .._read.hosts import is_valid_host
from .._scanner import checked_policy
from .._storage import Stored
from .._text import clean, digest
from .._values import Basis, Category, Verdict
from .advice import advise
from .events import DAY, MINUTE, Failed, Succeeded, trim
from .memory import Memory

Moment = float | datetime.datetime
_MAX_ENDED = 1000
_MAX_IDLE = 35 * DAY
_REPORTS = 4
_LATE_REPORT = 10 * MINUTE
_CONFIRMING = (Basis.CAUSE, Basis.REPEAT)


@attrs.frozen
class Job:
    """`reports` name its last failures, so that one is known if it is reported again."""

    at: float
    reports: tuple[str, ...]
    decision: Decision


@attrs.define(getstate_setstate=False)
class State(Stored):
    memory: Memory = attrs.field(metadata={"required": True})
    running: dict[str, Job] = attrs.Factory(dict)
    ended: dict[str, Job] = attrs.Factory(dict)
    tidied: float = 0


class Fleet:
    """Decides for many jobs, keeps their histories, and learns from each about the others.

    It has no I/O and no clock: `now` is seconds or a datetime. Threads may share one. A `group` is
    the jobs that run the same program: a sweep, an array, or each night's run.
    """

    def __init__(self, policy: Policy | None = None) -> None:
        self._policy = checked_policy(policy)
        self._state = State(Memory())
        self._lock = threading.Lock()

    def failed(
        self,
        job: str | int,
        failure: FailureLike | Iterable[FailureLike],
        *,
        now: Moment,
        group: str | int | None = None,
        attempt: str | int | None = None,
        progress: float | None = None,
        runtime: float | None = None,
        spare_hosts: int | None = None,
        setup: str | None = None,
    ) -> Decision:
        """Decide about a job's failed attempt. The other keywords are those of `classify`."""
        job, at = name_of("job", job), seconds(now)
        case = examine(failure, self._policy, attempt, progress, runtime, spare_hosts, setup)
        event = failure_of(case, job, None if group is None else name_of("group", group), at)
        is_named = attempt is not None or case.run.times[1] is not None
        report = digest(repr((case.run, case.blame.evidence)), None if is_named else at)
        with self._lock:
            state = self._state
            known = state.running.get(job) or state.ended.get(job)
            is_late = known and job in state.ended and at - known.at > _LATE_REPORT
            if known and is_late and (case.run.times[1] is None or report not in known.reports):
                known = None  # It is a new run under the same name.
            if known and report in known.reports and case.probes is None:
                return known.decision
            again = (
                known and attempt is not None and known.decision.history.attempt == case.run.attempt
            )
            history = known.decision.history if known and (again or job in state.running) else None
            decision, _ = decide_among(state.memory, event, case, history)
            reports = (*(known.reports if known else ()), report)[-_REPORTS:]
            self._keep(job, Job(at, reports, decision), decision.verdict is Verdict.ABORT)
        return decision

    def succeeded(
        self,
        job: str | int,
        *,
        now: Moment,
        group: str | int | None = None,
        hosts: Iterable[str] = (),
        setup: str | None = None,
    ) -> None:
        """Note a success, and forget the job's history."""
        job, at = name_of("job", job), seconds(now)
        group = None if group is None else name_of("group", group)
        hosts = tuple(filter(is_valid_host, [hosts] if isinstance(hosts, str) else hosts))
        with self._lock:
            known = self._state.running.get(job)
            after = known.decision.fingerprint if known else None
            event = Succeeded(
                job=job, at=at, group=group, setup=setup_of(setup), hosts=hosts, after=after
            )
            self._state.memory.note(event)
            if known:
                self._keep(job, attrs.evolve(known, at=at), ended=True)

    def bad_hosts(self, now: Moment) -> tuple[str, ...]:
        """Give the hosts to keep new jobs off."""
        with self._lock:
            return tuple(self._state.memory.hosts.bad(seconds(now)))

    def held(self, group: str | int, now: Moment, *, setup: str | None = None) -> str | None:
        """Say why to start no more jobs of the group yet, or give None.

        Ask once for each job that you would start: now and then the answer lets one through.
        """
        at = seconds(now)
        with self._lock:
            known = self._state.memory.groups.get(name_of("group", group))
            why = known.why_held(at, None if setup is None else setup_of(setup)) if known else None
            return None if known and why and known.lets_one_through(at) else why

    def lift(self, name: str) -> None:
        """End the hold on a group, the exclusion of a host, or the outage of a rule's id."""
        with self._lock:
            self._state.memory.lift(name_of("name", name))

    def to_dict(self) -> dict[str, Any]:
        """Give plain JSON data, with a format version."""
        with self._lock:
            return {**self._state.to_dict(), "policy": self._policy.to_dict()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], policy: Policy | None = None) -> Fleet:
        """Read what `to_dict` gave. A `policy` replaces the stored one. Damage: `ValueError`."""
        state = State.from_dict(data)
        fleet = cls(policy or Policy.from_dict(data.get("policy", {})))
        fleet._state = state
        return fleet

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)

    def _keep(self, name: str, job: Job, ended: bool) -> None:
        state = self._state
        (state.running if ended else state.ended).pop(name, None)
        (state.ended if ended else state.running)[name] = job
        trim(state.ended, _MAX_ENDED, lambda each: each.at)
        if job.at - state.tidied > DAY:  # Some jobs are never heard of again.
            state.running = {k: v for k, v in state.running.items() if job.at - v.at < _MAX_IDLE}
            state.tidied = job.at


def failure_of(case: Case, job: str, group: str | None, at: float) -> Failed:
    blame = case.blame
    host = blame.evidence.host if blame.evidence else None
    rule, spares = blame.root.entry.rule if blame.root else None, case.run.spare_hosts
    return Failed(
        job=job,
        at=at,
        category=str(blame.category),
        group=group,
        setup=case.run.setup or "",
        rule=rule.id if rule else None,
        fingerprint=blame.fingerprint,
        host=host if host and is_valid_host(host) else None,
        blamed=blame.hosts if blame.category is Category.HARDWARE else (),
        host_may_cause=rule is not None and rule.host_may_cause,
        has_no_spare=spares is not None and spares <= 0,
    )


def decide_among(
    memory: Memory, event: Failed, case: Case, history: History | None
) -> tuple[Decision, Failed | None]:
    """Decide with the memory's advice, and note the outcome in it. Give that event too."""
    if case.probes is not None and not (alone := decide(case, history)).teardown:
        return alone, None
    memory.note_place(event)
    decision = decide(case, history, advise(memory, event, case).as_steps())
    if decision.verdict is Verdict.ABORT:
        event = attrs.evolve(event, confirmed=decision.basis in _CONFIRMING)
    else:
        runtime = case.run.runtime
        due = None if runtime is None else event.at + decision.delay + 2 * runtime
        event = attrs.evolve(event, restarted=True, due=due)
    memory.note(event)
    return decision, event


def seconds(now: Moment) -> float:
    if isinstance(now, datetime.datetime):
        return now.timestamp()
    if isinstance(now, (str, bytes)) or now is None:
        raise TypeError(f"now must be seconds or a datetime, not {type(now).__name__}")
    if not -1e15 < now < 1e15 or math.isnan(now):
        raise ValueError("now must be a finite number of seconds")
    return float(now)


def name_of(argument: str, name: str | int) -> str:
    """A name comes back in reasons, so it must be printable; and long ones must stay apart."""
    if not isinstance(name, (str, int)):
        raise TypeError(f"{argument} must be a string or a whole number, not {type(name).__name__}")
    text = str(name)
    if len(text) <= 200 and text.isprintable():
        return text
    return f"{''.join(filter(str.isprintable, clean(text, 100)))} {digest(text)}"


def setup_of(setup: str | None) -> str:
    if setup is not None and not isinstance(setup, str):
        raise TypeError(f"setup must be a string, not {type(setup).__name__}")
    return "" if setup is None else digest(setup)
