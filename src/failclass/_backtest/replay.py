"""Decide each failed attempt of one job, in order, with its history."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from .._classify import classify
from .._decision import Decision
from .._failure import Failure
from .._policy import Policy, book_of
from .._values import Category, Findings, Verdict
from ..files import scan_file
from .folders import log_files
from .jobs import Attempt, Job, Log, Record
from .records import read_record

_Left = list[Failure | Findings]


class Step(NamedTuple):
    """A failed attempt, and the decision on it. `own_rule` says that a user's rule made it."""

    attempt: Attempt
    decision: Decision
    own_rule: bool

    @property
    def unrecognized(self) -> bool:
        return self.decision.category is Category.UNKNOWN and not self.own_rule


class Outcome(NamedTuple):
    """`steps` go on past an abort, as the real job did. They are None if the job is unreadable.

    `other` has the second policy's steps, or None where they can't be compared.
    """

    job: str
    steps: list[Step] | None
    other: list[Step] | None
    success: Attempt | None
    problems: list[str]


def until_abort(steps: list[Step]) -> list[Step]:
    """Give the attempts that would have run."""
    verdicts = [step.decision.verdict for step in steps]
    return steps[: verdicts.index(Verdict.ABORT) + 1] if Verdict.ABORT in verdicts else steps


def replay(job: Job, policy: Policy, against: Policy | None) -> Outcome:
    problems = list(job.problems)
    success = next((attempt for attempt in job.attempts if attempt.succeeded), None)
    failed = [a for a in job.attempts if not success or a.number < success.number]
    if success and success is not job.attempts[-1]:
        problems.append(
            f"{job.name}: attempt {success.number} succeeded, so the later ones are left out; "
            "give each run its own job name"
        )
    left = _read_all(failed, policy, problems)
    if problems and not left:
        return Outcome(job.name, None, None, None, problems)
    other = None
    if against and book_of(against).digest == book_of(policy).digest:
        other = _decide(failed, left, against)
    elif against:
        again = _read_all(failed, against, [])
        if _scanned_with(left, policy) and _scanned_with(again, against):
            other = _decide(failed, again, against)
    success = success and success._replace(sources=())
    return Outcome(job.name, _decide(failed, left, policy), other, success, problems)


def _read_all(attempts: list[Attempt], policy: Policy, problems: list[str]) -> list[_Left]:
    """Stop at an attempt that can't be read: the later ones would have a false history."""
    lefts = (_read(attempt, policy, problems) for attempt in attempts)
    return list(itertools.takewhile(bool, lefts))


def _read(attempt: Attempt, policy: Policy, problems: list[str]) -> _Left:
    """Give all that the attempt left, which is nothing only if none of its files can be read."""
    left: _Left = []
    known = len(problems)
    for source in attempt.sources:
        if not isinstance(source, (Log, Record)):
            left.append(source)
            continue
        for path in log_files(source.path, problems) if isinstance(source, Log) else [source.path]:
            try:
                if isinstance(source, Log):
                    left.append(scan_file(path, policy, source.facts))
                else:
                    left += read_record(source, policy)
            except OSError as error:
                problems.append(f"{path}: {error.strerror}")
            except ValueError as error:
                problems.append(str(error))
    if left or len(problems) > known:
        return left
    return [Failure(warnings=["the record shows no failure"] if attempt.sources else [])]


def _scanned_with(attempts: list[_Left], policy: Policy) -> bool:
    """Findings that were made elsewhere hold only what their own rules matched."""
    digest = book_of(policy).digest
    return all(s.digest == digest for left in attempts for s in left if isinstance(s, Findings))


def _decide(attempts: list[Attempt], lefts: list[_Left], policy: Policy) -> list[Step]:
    steps, history = [], None
    for attempt, left in zip(attempts, lefts, strict=False):
        decision = classify(
            left,
            policy,
            history,
            progress=attempt.progress,
            runtime=attempt.runtime,
            spare_hosts=attempt.spare_hosts,
            setup=attempt.setup,
        )
        history = decision.history
        entry = book_of(policy).by_id.get(decision.rule or "")
        own_rule = entry is not None and not entry.shipped
        steps.append(Step(attempt._replace(sources=()), decision, own_rule))
    return steps
