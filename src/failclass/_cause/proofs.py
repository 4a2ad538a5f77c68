"""Judge each match by what followed it in its own log. This is the first proof: was it fatal?

The result is written on the hit, from the strongest word to the weakest:

    survived   it is no evidence at all
    doubt      it may not be what ended the job, so it gives count_and_retry at most
    unproved   it may well be, but that is not sure enough for an abort

A user's own rule does what it says, so only `_judge_alone` applies to it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._logs.events import Handling, Line
from .._logs.progress import ENOUGH_STEPS
from .._logs.timeline import Timeline
from .._matching.hits import Hit
from .._matching.rulebook import Tier
from .._values import Category, Role, Verdict

AT_ONCE = 5  # Rows.
JUST_BEFORE = 30
_AT_LENGTH = 100
_AT_LENGTH_IF_NOT_UNCAUGHT = 50
_NO_EFFECT_OF_A_CANCEL = (Category.HARDWARE, Category.MEMORY, Category.HANG)


class Ending(NamedTuple):
    """What is known of how the process ended."""

    killed: bool  # Its exit code shows a signal from outside, or a time limit.
    terminated: bool  # That signal was SIGTERM.
    crashed: bool
    interrupted: bool  # Its exit code, if it has one, fits a Ctrl-C.
    stopped_for: str | None
    last_work: Callable[[], Line | None]


def judge(hits: Sequence[Hit], timeline: Timeline, ending: Ending) -> None:
    """Take the hits of one log, in order."""
    for hit in hits:
        _judge_alone(hit, timeline, ending)
    outlived = {(hit.entry, hit.handling) for hit in hits if hit.outlived}
    # Ray prints a repeated traceback only once, and after that just its last line.
    outlived |= {
        (h.entry, Handling.UNKNOWN)
        for h in hits
        if h.has_frames and h.handling in (Handling.CAUGHT, Handling.IGNORED)
    }
    sure = [hit for hit in hits if hit.sure and hit.entry.shipped]
    # Ranks print the same errors, so the last of each kind stands for the other processes.
    last = {(h.entry, h.handling, timeline.attempts.is_teardown(h.row)): h for h in sure}
    streams: dict[object, list[Hit]] = {}
    for hit in sure:
        streams.setdefault(hit.point.stream, []).append(hit)
    for hit in sure:
        later = [h for h in (*streams[hit.point.stream], *last.values()) if h.row > hit.row]
        if hit.entry.tier is Tier.STATED or hit.entry.verdict is Verdict.RETRY:
            _doubt_if_a_bug_follows(hit, later)
        if hit.entry.tier is not Tier.STATED:
            hit.unproved = hit.unproved or _not_last_word(
                hit, later, timeline, ending, (hit.entry, hit.handling) in outlived
            )


def _judge_alone(hit: Hit, timeline: Timeline, ending: Ending) -> None:
    entry, uncaught = hit.entry, hit.handling is Handling.UNCAUGHT
    stated = entry.tier is Tier.STATED
    enough_steps = ENOUGH_STEPS if stated else 1 if hit.handling is Handling.CAUGHT else 2
    at_length = (
        _AT_LENGTH if uncaught or entry.verdict is not Verdict.ABORT else _AT_LENGTH_IF_NOT_UNCAUGHT
    )
    if hit.handling is Handling.QUOTED:
        hit.survived, hit.doubt = True, "the job only quoted these words"
    elif entry.rule.sees != "survived" and timeline.steps_since(hit.point) >= enough_steps:
        hit.outlived, hit.survived, hit.doubt = True, not uncaught, "work went on after it"
    elif entry.rule.sees == "fatal" and hit.handling is Handling.IGNORED:
        hit.survived = True
    elif hit.row <= timeline.attempts.guessed_boundary:
        hit.doubt = "it may belong to an earlier attempt in the same log"
    elif entry.rule.sees == "fatal" and hit.handling is Handling.IN_THREAD:
        hit.doubt = "it ended only a thread"
    elif not entry.shipped:
        return
    elif ending.stopped_for == "peer" and not stated:
        hit.doubt = "the launcher was stopping this process, because another had failed"
    elif (
        ending.stopped_for
        and not stated
        and (entry.rule.category is Category.CANCELLED or entry.is_kill)
    ):
        hit.doubt = "the launcher was stopping this process, because it hung"
    elif timeline.output_since(hit.point, to_the_end=stated) > at_length:
        hit.outlived, hit.doubt = True, "the job went on writing long after it"


def _doubt_if_a_bug_follows(hit: Hit, later: list[Hit]) -> None:
    """No retry is free where a bug ended the job. But errors on the way down are no bugs."""
    stated, output = hit.entry.tier is Tier.STATED, hit.point.output_after
    for other in sorted(later, key=lambda other: other.row):
        if other.entry.is_bug and other.entry.verdict is Verdict.ABORT and other.match.exception:
            by_value = other.entry.rule.depends_on_value
            if stated:
                ended_the_job = output >= (2 * AT_ONCE if by_value else 2)
            else:
                own_effect = by_value and hit.handling is Handling.UNCAUGHT
                ended_the_job = _may_be_one_process(hit, other) and not own_effect
            if ended_the_job:
                hit.doubt = "the job went on after it, and a bug ended it"
                if stated or other.row - hit.row <= JUST_BEFORE:
                    other.doubt = f"it may be an effect of the {hit.entry.rule.category} before it"
        elif not other.match.exception:  # A notice often comes as several lines.
            output = max(output, other.point.output_after)


def _not_last_word(
    hit: Hit, later: list[Hit], timeline: Timeline, ending: Ending, outlived_before: bool
) -> str | None:
    if timeline.passed_bounds:
        return "part of the log could not be followed"
    attempts = timeline.attempts
    reported = attempts.error_exit_at is not None  # The launcher saw a worker exit by itself.
    died_at_once = hit.handling is Handling.UNCAUGHT and hit.point.output_after <= AT_ONCE
    # A launcher may stop a rank that is slow to exit, and a process may crash as it exits.
    fits = died_at_once and (ending.crashed or (ending.terminated and hit.rank is not None))
    if (ending.killed or ending.crashed) and not (reported or fits):
        return "the process was killed after it, so it may have survived the error"
    work = None if hit.handling is Handling.UNCAUGHT else ending.last_work()
    if work and work.position > hit.row and all(map(operator.eq, work.stream, hit.point.stream)):
        return "the job went on after it"
    others = [
        other
        for other in later
        if other.entry.rule.role is not Role.WRAPPER and not attempts.is_teardown(other.row)
    ]
    if outlived_before and (others or hit.handling is not Handling.UNCAUGHT):
        return "the job had survived such errors before"
    if hit.entry.rule.category is Category.CANCELLED and ending.interrupted:
        others = [other for other in others if other.entry.rule.category in _NO_EFFECT_OF_A_CANCEL]
    if any(_died_of(other, hit, timeline.has_launcher) for other in others):
        return "another failure came after it, so the job may have survived this one"
    return None


def _died_of(other: Hit, hit: Hit, has_launcher: bool) -> bool:
    """Whether `other`, and not the earlier `hit`, may be what ended the process."""
    uncaught, symptom = hit.handling is Handling.UNCAUGHT, other.entry.tier is Tier.SYMPTOM
    caught = hit.has_frames and not uncaught
    if other.entry is hit.entry or other.entry.verdict is Verdict.ABORT:
        differs = other.entry is not hit.entry or not uncaught
        return other.handling is Handling.UNCAUGHT and differs and _may_be_one_process(hit, other)
    if other.entry.rule.category is Category.CRASH and not caught:
        return not symptom and not (uncaught and hit.point.output_after <= AT_ONCE)  # Its effect.
    if not _may_be_one_process(hit, other):
        return caught if symptom else not uncaught
    if not (uncaught and symptom):
        return True
    if other.rank is not None and other.has_frames:
        # One rank does not die twice. And where ranks have prefixes, the first error is no rank's.
        return other.handling is Handling.UNCAUGHT and hit.rank in (None, other.rank)
    # Where streams mix, it may be a peer's.
    between = other.point.output - hit.point.output
    if has_launcher:
        return between > JUST_BEFORE and hit.rank is None
    return hit.rank is None and not (other.speaks_of_peers and other.start - hit.row <= AT_ONCE)


def _may_be_one_process(a: Hit, b: Hit) -> bool:
    """A line with fewer prefixes may be the same process's."""
    return all(map(operator.eq, a.point.stream, b.point.stream))
