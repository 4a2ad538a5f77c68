"""Decide each failed attempt of one job, in order, with its history."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from .._classify import classify
from .._decision import Decision
from .._failure import Failure
from .._history import History
from .._match.rulebook import book_of
from .._policy import Policy
from .._values import Category, Findings, Verdict
from ..adapters._records import read_record
from ..files import scan_file
from .folders import log_files
from .jobs import Attempt, Job, Log, Record
from .lives import Left, Life, life_of
from .signs import outcome_in

_Files = dict[str | None, str]  # Whole paths, by the shortened ones that evidence has.
_MOST_RESTARTS = 1000
_NO_FAILURE = Failure(warnings=["the record shows no failure"])


class Step(NamedTuple):
    """A failed attempt, and the decision on it. `own_rule` says that a user's rule made it.

    An attempt is `waited_out` if it was over before failclass would have restarted the job.
    `file` is the log that the evidence is in.
    """

    attempt: Attempt
    decision: Decision
    own_rule: bool
    waited_out: bool
    file: str | None = None

    @property
    def unrecognized(self) -> bool:
        return self.decision.category is Category.UNKNOWN and not self.own_rule


class Outcome(NamedTuple):
    """`steps` go on past an abort, as the real job did. They are None if the job is unreadable.

    `other` has the second policy's steps, or None where they can't be compared.
    `gave_up_early` is the seconds from an abort to the success, had the last failure lasted.
    `unproven` is a last attempt that shows no failure, though nothing says that it succeeded.
    """

    job: Job
    steps: list[Step] | None
    other: list[Step] | None
    success: Attempt | None
    problems: list[str]
    gave_up_early: float | None = None
    unproven: Attempt | None = None
    life: Life | None = None


def until_abort(steps: list[Step]) -> list[Step]:
    """Give the attempts that would have run."""
    steps = [step for step in steps if not step.waited_out]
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
    files: _Files = {}
    left = _read_all(failed, policy, problems, files)
    if problems and not left:
        return Outcome(job, None, None, None, problems)
    unproven = None
    if left and len(left) == len(failed) and not success:
        succeeded = _outcome_of(failed[-1], left[-1], policy)
        if succeeded is not False:
            last, left = failed.pop(), left[:-1]
            success, unproven = (last, None) if succeeded else (None, last)
    other = None
    if against and book_of(against).digest == book_of(policy).digest:
        other = _decide(failed, left, against)
    elif against:
        again = _read_all(failed, against, [], {})
        if _scanned_with(left, policy) and _scanned_with(again, against):
            other = _decide(failed, again, against)
    success = success and success._replace(sources=())
    steps = [_with_file(step, files) for step in _decide(failed, left, policy)]
    early = _gave_up_early(steps, left[-1], success, policy) if steps and success else None
    ran = [(s.attempt, each) for s, each in zip(steps, left, strict=True) if not s.waited_out]
    life = None if problems else life_of(job, ran, success, unproven, policy)
    return Outcome(job, steps, other, success, problems, early, unproven, life)


def _outcome_of(attempt: Attempt, left: Left, policy: Policy) -> bool | None:
    """Give True for a success, False for a failure, and None where there is no sign of either."""
    if not attempt.needs_evidence:
        return None if attempt.succeeded is None and left == [_NO_FAILURE] else False
    paths = [source.path for source in attempt.sources if isinstance(source, Log)]
    return outcome_in(paths, [each for each in left if isinstance(each, Findings)], policy)


def _with_file(step: Step, files: _Files) -> Step:
    evidence = step.decision.evidence
    if not evidence or not evidence.source or evidence.line is None:
        return step
    return step._replace(file=files.get(evidence.source, evidence.source))


def _read_all(
    attempts: list[Attempt], policy: Policy, problems: list[str], files: _Files
) -> list[Left]:
    """Stop at an attempt that can't be read: the later ones would have a false history."""
    lefts = (_read(attempt, policy, problems, files) for attempt in attempts)
    return list(itertools.takewhile(bool, lefts))


def _read(attempt: Attempt, policy: Policy, problems: list[str], files: _Files) -> Left:
    """Give all that the attempt left, which is nothing only if none of its files can be read."""
    left: Left = []
    known = len(problems)
    for source in attempt.sources:
        if not isinstance(source, (Log, Record)):
            left.append(source)
            continue
        for path in log_files(source.path, problems) if isinstance(source, Log) else [source.path]:
            try:
                if isinstance(source, Log):
                    left.append(found := scan_file(path, policy, source.facts))
                    quoted = [found.last_words, *(each.evidence for each in found.found)]
                    files |= {each.source: path for each in quoted if each}
                else:
                    left += read_record(source.kind, path, policy)
            except OSError as error:
                problems.append(f"{path}: {error.strerror}")
            except ValueError as error:
                problems.append(str(error))
    if left or len(problems) > known:
        return left
    return [_NO_FAILURE if attempt.sources else Failure()]


def _scanned_with(attempts: list[Left], policy: Policy) -> bool:
    """Findings that were made elsewhere hold only what their own rules matched."""
    digest = book_of(policy).digest
    return all(s.digest == digest for left in attempts for s in left if isinstance(s, Findings))


def _decide(attempts: list[Attempt], lefts: list[Left], policy: Policy) -> list[Step]:
    steps, history, restart = [], None, -math.inf
    for attempt, left in zip(attempts, lefts, strict=False):
        decision, end = _classify(attempt, left, policy, history), _end_of(attempt)
        if not (waited_out := end is not None and end < restart):
            history = decision.history
            restart = -math.inf if end is None else end + decision.delay
        entry = book_of(policy).by_id.get(decision.rule or "")
        own_rule = entry is not None and not entry.shipped
        steps.append(Step(attempt._replace(sources=()), decision, own_rule, waited_out))
    return steps


def _gave_up_early(steps: list[Step], left: Left, success: Attempt, policy: Policy) -> float | None:
    """Repeat the last failure until the time of the success. The input can't say when it ended."""
    last, again = until_abort(steps)[-1], steps[-1].attempt
    decision, clock = last.decision, _end_of(last.attempt)
    if clock is None or success.started is None or decision.verdict is not Verdict.COUNT_AND_RETRY:
        return None
    for _ in range(_MOST_RESTARTS):
        clock += decision.delay + (again.runtime or 0)
        if clock >= success.started:
            break
        decision = _classify(again, left, policy, decision.history)
        if decision.verdict is Verdict.ABORT:
            return success.started - clock
    return None


def _end_of(attempt: Attempt) -> float | None:
    return None if attempt.started is None else attempt.started + (attempt.runtime or 0)


def _classify(attempt: Attempt, left: Left, policy: Policy, history: History | None) -> Decision:
    return classify(
        left,
        policy,
        history,
        progress=attempt.progress,
        runtime=attempt.runtime,
        spare_hosts=attempt.spare_hosts,
        setup=attempt.setup,
    )
