"""Step 1 of blame: did a match end the job? It is fatal, doubtful or survived.

`judge` reads what followed each match in its own log, and writes the result on it. `standing` adds
what only the whole attempt shows.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence

from .._logs.events import Handling
from .._logs.progress import ENOUGH_STEPS
from .._logs.timeline import Timeline
from .._matching.hits import Hit
from .._matching.rulebook import Entry, Tier
from .._values import Category, Finding, Verdict

_LONG_OUTPUT = 100
_SHORT_OUTPUT = 3
DIED_AT_ONCE = 5  # Rows after an uncaught exception, within which it explains any exit code.


class Standing(enum.IntEnum):
    FATAL = enum.auto()
    DOUBTFUL = enum.auto()
    SURVIVED = enum.auto()


def standing(finding: Finding | Hit, entry: Entry, exited_well: bool = False) -> Standing:
    """`exited_well` says that its process exited 0, while another failed."""
    if finding.survived or (exited_well and entry.tier is not Tier.STATED):
        return Standing.SURVIVED
    names_no_cause = entry.tier is Tier.SYMPTOM and entry.rule.category is Category.UNKNOWN
    return Standing.DOUBTFUL if finding.doubt or names_no_cause else Standing.FATAL


def judge(hits: Sequence[Hit], timeline: Timeline, killed: bool) -> None:
    """Take one log's hits in order. `killed` says that the exit code names a cause of its own."""
    for hit in hits:
        _judge_alone(hit, timeline.steps_since(hit.point))
    sure = [hit for hit in hits if hit.sure]
    for index, hit in enumerate(sure):
        if not hit.entry.shipped or hit.doubt:
            continue
        if hit.entry.tier is Tier.STATED:
            _doubt_if_rerun(hit, sure[index + 1 :])
        elif hit.handling is not Handling.UNCAUGHT:
            hit.doubt = _doubt(hit, sure[index + 1 :], killed)
        elif killed and hit.entry.is_bug and hit.point.output_after > DIED_AT_ONCE:
            hit.doubt = "the process went on, and was killed"


def _judge_alone(hit: Hit, steps: int) -> None:
    sees, stated = hit.entry.rule.sees, hit.entry.tier is Tier.STATED
    enough = ENOUGH_STEPS if stated else 1 if hit.handling is Handling.CAUGHT else 2
    if sees != "survived" and steps >= enough:
        hit.survived = hit.handling is not Handling.UNCAUGHT
        hit.doubt = "work went on after it"
    elif sees == "fatal":
        hit.survived = hit.handling is Handling.IGNORED
        if hit.handling is Handling.IN_THREAD:
            hit.doubt = "it ended only a thread"


def _doubt_if_rerun(notice: Hit, later: list[Hit]) -> None:
    """Ordinary output and then a plain bug, after the platform's notice, may be the next run's."""
    output = notice.point.output_after
    for hit in later:
        bug = hit.entry.tier is Tier.CAUSE and hit.entry.is_bug
        if bug and hit.handling is Handling.UNCAUGHT and output >= 2:
            notice.doubt = hit.doubt = "the log may hold two attempts"
        if not hit.match.exception:  # A notice often comes as several lines.
            output = hit.point.output_after


def _doubt(hit: Hit, later: list[Hit], killed: bool) -> str | None:
    """Say why a line or a caught exception may not be what ended the job."""
    output = hit.point.output_after
    if hit.entry.verdict is not Verdict.ABORT:
        outrun = output > _LONG_OUTPUT and any(
            other.handling is Handling.UNCAUGHT and other.entry.tier < Tier.SYMPTOM
            for other in later
        )
        return "the job went on long after it" if outrun else None
    cancelled = hit.entry.rule.category is Category.CANCELLED
    if cancelled and (output <= _LONG_OUTPUT or (hit.match.exception and not later)):
        return None  # Errors on the way down are what an interrupt brings.
    if output > _LONG_OUTPUT:
        return "the job went on long after it"
    for other in later:
        if other.entry.verdict is Verdict.ABORT or not other.entry.shipped:
            continue
        same_process_went_on = (
            hit.handling is Handling.CAUGHT
            and output >= _SHORT_OUTPUT
            and all(map(operator.eq, hit.point.stream, other.point.stream))
            and other.entry.rule.category is not Category.UNKNOWN
        )
        if other.entry.tier < Tier.SYMPTOM or same_process_went_on:
            return "another failure came after it"
    return "the process was killed after it" if killed else None
