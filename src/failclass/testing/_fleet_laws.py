"""The laws of a fleet."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

import attrs
from hypothesis import strategies as st

from .._classify import classify
from .._decision import Decision
from .._failure import Failure
from .._fleet.fleet import Fleet
from .._match.rulebook import book_of
from .._policy import Policy
from .._values import Verdict
from ._policy_laws import with_short_limits
from ._search import Case, Trial
from ._strategies import known_failures, lives

_DAY = 86400
_HOSTS = [f"gpu-{number:02}" for number in range(20)]
_MOST_EXCLUDED = 3  # Of those hosts.
_LONGEST_EXCLUSION = 7 * _DAY
_LONGEST_LIFE = 120  # Attempts, with limits cut short.
_STALE, _ECC, _KEY = (
    Failure(log=log)
    for log in ("Stale file handle", "uncorrectable ECC error encountered", "KeyError: 'label'")
)
_NEVER_FREE = (Failure(reason="CANCELLED"), Failure(log="NameError: name 'rate' is not defined"))


class Report(NamedTuple):
    """An attempt's end, `gap` seconds after the last one. With no `failure` it is a success."""

    job: int
    group: int
    host: str
    failure: Failure | None
    gap: float = 10


_OUTAGE = [Report(n, n, _HOSTS[n], _STALE) for n in range(4)]
_BAD_HOSTS = [Report(n, n, host, _ECC) for n, host in enumerate(_HOSTS)]


def _stories(policy: Policy) -> st.SearchStrategy[list[Report]]:
    """Few jobs, groups, hosts and failures, so that they meet."""
    failures = st.sampled_from([None, _STALE, _ECC, _KEY]) | known_failures(policy)
    gaps = st.sampled_from([10, 0, -2, 200, 4000])
    small = st.integers(0, 5)
    return st.lists(st.builds(Report, small, small, small.map(_HOSTS.__getitem__), failures, gaps))


def _told(fleet: Fleet, story: list[Report], now: float = 0) -> Iterator[tuple[float, object]]:
    """Give the time, and the fleet's answer, after each report."""
    for job, group, host, failure, gap in story:
        now += gap
        if failure is None:
            fleet.succeeded(job, now=now, group=group, hosts=[host])
        yield now, failure and _failed(fleet, Report(job, group, host, failure), now)


def _failed(fleet: Fleet, report: Report, now: float) -> Decision:
    failure = attrs.evolve(report.failure or Failure(), host=report.host)
    return fleet.failed(report.job, failure, now=now, group=report.group, runtime=10)


def ending(policy: Policy) -> Trial:
    """Every life with no progress ends, whatever the other jobs report; preemptions aside."""
    policy = with_short_limits(policy)

    def complaint(failure: Failure, others: list[Report]) -> str | None:
        alone = classify(failure, policy)
        entry = book_of(policy).by_id.get(alone.rule or "")
        if "bounded" in policy.waive or (entry and entry.is_preemption) or not alone.teardown:
            return None
        fleet, now = Fleet(policy), 0.0
        for _ in range(_LONGEST_LIFE):
            now = max([now, *(at for at, _ in _told(fleet, others, now))]) + 1
            decision = _failed(fleet, Report(99, 99, _HOSTS[0], failure), now)
            if decision.verdict is Verdict.ABORT:
                return None
        return f"after {_LONGEST_LIFE} attempts it still gives\n{decision}"

    sweep = [{"failure": _STALE, "others": others} for others in (_OUTAGE, _BAD_HOSTS[:1])]
    others = _stories(policy).map(lambda story: story[:4])
    cases = {"failure": st.just(_STALE) | known_failures(policy), "others": others}
    return Trial(complaint, st.fixed_dictionaries(cases), sweep)


def lone(policy: Policy) -> Trial:
    """A lone job decides as `classify` does."""

    def complaint(life: list[Case]) -> str | None:
        fleet, history = Fleet(policy), None
        for number, attempt in enumerate(life):
            attempt = attempt | {"attempt": number}
            expected = classify(policy=policy, history=history, **attempt)
            if (got := fleet.failed("job", now=100 * number, group="g", **attempt)) != expected:
                return f"classify gives\n{expected}\nbut the fleet gives\n{got}"
            if expected.verdict is Verdict.ABORT:
                break
            history = expected.history
        return None

    sweep = [{"life": [{"failure": attrs.evolve(f, host="a")}] * 20} for f in (_STALE, _ECC, _KEY)]
    return Trial(complaint, st.fixed_dictionaries({"life": lives(policy)}), sweep)


def never_free(policy: Policy) -> Trial:
    """No other job makes a cancel or a plain bug free."""

    def complaint(story: list[Report]) -> str | None:
        fleet = Fleet(policy)
        now = max([0, *(at for at, _ in _told(fleet, story))])
        for job, failure in enumerate(_NEVER_FREE, 90):
            if classify(failure, policy).verdict is Verdict.RETRY:
                continue  # The policy itself says so.
            decision = _failed(fleet, Report(job, 0, _HOSTS[0], failure), now)
            if decision.verdict is Verdict.RETRY:
                return f"it gives\n{decision}"
        return None

    sweep = [{"story": _OUTAGE}, {"story": _BAD_HOSTS}]
    return Trial(complaint, st.fixed_dictionaries({"story": _stories(policy)}), sweep)


def few_excluded(policy: Policy) -> Trial:
    """Exclusions stay under their cap, and expire."""

    def complaint(story: list[Report]) -> str | None:
        fleet = Fleet(policy)
        fleet.succeeded("first", now=0, hosts=_HOSTS)
        for now, _ in _told(fleet, story):
            if len(bad := fleet.bad_hosts(now)) > _MOST_EXCLUDED:
                return f"it keeps out {bad}, of {len(_HOSTS)} hosts"
            if bad := fleet.bad_hosts(now + _LONGEST_EXCLUSION + _DAY):
                return f"it still keeps out {bad} after 8 days"
        return None

    sweep = [{"story": _BAD_HOSTS}, {"story": [_BAD_HOSTS[0]._replace(gap=5 * _DAY)] * 12}]
    return Trial(complaint, st.fixed_dictionaries({"story": _stories(policy)}), sweep)


def storable(policy: Policy) -> Trial:
    """A stored fleet decides as the original does."""

    def complaint(story: list[Report], sequel: list[Report]) -> str | None:
        fleet = Fleet(policy)
        start = max([0, *(at for at, _ in _told(fleet, story))])
        copy = Fleet.from_dict(json.loads(json.dumps(fleet.to_dict(), sort_keys=True)), policy)
        answers = [
            [
                (got, each.bad_hosts(now), each.held(0, now))
                for now, got in _told(each, sequel, start)
            ]
            for each in (fleet, copy)
        ]
        pairs = zip(*answers, strict=True)
        return next((f"{ours}\nbecame\n{theirs}" for ours, theirs in pairs if ours != theirs), None)

    sweep = [{"story": story, "sequel": story} for story in (_OUTAGE, _BAD_HOSTS)]
    cases = {"story": _stories(policy), "sequel": _stories(policy)}
    return Trial(complaint, st.fixed_dictionaries(cases), sweep)
