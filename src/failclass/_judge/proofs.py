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

from .._match.hits import AT_ONCE, Hit
from .._match.rulebook import Tier
from .._read.events import Handling, Line
from .._read.progress import ENOUGH_STEPS
from .._read.timeline import Timeline
from .._values import Category, Role, Verdict

JUST_BEFORE = 30
_AT_LENGTH = 100
_CAUGHT = (Handling.CAUGHT, Handling.IGNORED)
_NO_EFFECT_OF_A_CANCEL = (Category.HARDWARE, Category.MEMORY, Category.HANG)


class Ending(NamedTuple):
    """What is known of how the process ended."""

    killed: bool  # Its exit code shows a signal from outside, or a time limit.
    terminated: bool  # That signal was SIGTERM.
    crashed: bool
    interrupted: bool  # Its exit code, if it has one, fits a Ctrl-C.
    stopped_for: str | None
    last_work: Callable[[int], Line | None]  # After the given row.


def judge(hits: Sequence[Hit], timeline: Timeline, ending: Ending) -> None:
    """Take the hits of one log, in order."""
    for hit in hits:
        _judge_alone(hit, timeline, ending)
    if not (sure := [hit for hit in hits if hit.sure and hit.entry.shipped]):
        return
    # Most ranks' errors stand alone at the end, where no work can follow.
    alone_at_the_end = len(sure) == 1 and not sure[0].point.output_after
    work = None if alone_at_the_end else ending.last_work(sure[0].row)
    outlived = {(hit.entry, hit.handling) for hit in hits if hit.outlived}
    # Ray prints a repeated traceback only once, and after that just its last line.
    outlived |= {
        (h.entry, Handling.UNKNOWN) for h in hits if h.handling in _CAUGHT and h.has_frames
    }
    # Ranks print the same errors, so the last of each kind stands for the other processes.
    last = {(h.entry, h.handling, timeline.attempts.is_teardown(h.row)): h for h in sure}
    streams: dict[object, list[Hit]] = {}
    for hit in sure:
        streams.setdefault(hit.point.stream, []).append(hit)
    for hit in sure:
        later = [h for h in (*streams[hit.point.stream], *last.values()) if h.row > hit.row]
        went_on = work is not None and _shows_work_after(work, hit)
        if hit.entry.tier is Tier.STATED:
            _doubt_a_stale_notice(hit, later, went_on)
            continue
        if hit.entry.verdict is Verdict.RETRY:
            _doubt_an_outlived_fault(hit, later)
        if went_on:
            hit.unproved = "the job went on after it"
        repeated = (hit.entry, hit.handling) in outlived
        hit.unproved = hit.unproved or _not_last_word(hit, later, timeline, ending, repeated)


def _judge_alone(hit: Hit, timeline: Timeline, ending: Ending) -> None:
    entry, stated = hit.entry, hit.entry.tier is Tier.STATED
    enough_steps = ENOUGH_STEPS if stated else 1 if hit.handling is Handling.CAUGHT else 2
    if hit.handling is Handling.QUOTED:
        hit.survived, hit.doubt = True, "the job only quoted these words"
    elif entry.rule.sees != "survived" and timeline.steps_since(hit.point) >= enough_steps:
        hit.outlived, hit.doubt = True, "work went on after it"
        hit.survived = hit.handling is not Handling.UNCAUGHT  # Buffered steps are printed late.
    elif entry.rule.sees == "fatal" and hit.handling is Handling.IGNORED:
        hit.survived = True
    elif hit.row <= timeline.attempts.guessed_boundary:
        hit.doubt = "it may belong to an earlier attempt in the same log"
    elif entry.rule.sees == "fatal" and hit.handling is Handling.IN_THREAD:
        hit.doubt = "it ended only a thread"
    elif not entry.shipped:
        return
    elif ending.stopped_for and (entry.rule.category is Category.CANCELLED or entry.is_kill):
        hit.survived, hit.doubt = True, "the launcher itself stopped the process"
    elif ending.stopped_for == "peer" and not stated:
        hit.doubt = "the launcher was stopping this process, because another had failed"
    elif _wrote_on(hit, timeline):
        hit.outlived, hit.doubt = True, "the job went on writing long after it"


def _wrote_on(hit: Hit, timeline: Timeline) -> bool:
    uncaught = hit.handling is Handling.UNCAUGHT
    reported = uncaught and hit.rank is not None and timeline.attempts.error_exit_at is not None
    if reported and not timeline.steps_of_all_since(hit.point):
        return False  # A rank died, as the launcher says. The output is the other ranks'.
    aborts = hit.entry.verdict is Verdict.ABORT
    most = _AT_LENGTH // 2 if aborts and not uncaught else _AT_LENGTH
    # A script may go on after the launcher's own line, as after one failed `srun`.
    launchers_line = hit.entry.tier is Tier.STATED or (
        aborts and hit.row == timeline.attempts.first_death_at
    )
    return timeline.output_since(hit.point, to_the_end=launchers_line) > most


def _shows_work_after(work: Line, hit: Hit) -> bool:
    """An error is often reported in several lines, and a script may go on after its child died."""
    rows, uncaught = work.position - hit.row, hit.handling is Handling.UNCAUGHT
    if work.syntax.error:
        follows = rows > (AT_ONCE if hit.raised and not uncaught else JUST_BEFORE // 2)
    else:
        follows = rows > 0 and not uncaught
    return follows and all(map(operator.eq, work.stream, hit.point.stream))


def _doubt_a_stale_notice(notice: Hit, later: list[Hit], went_on: bool) -> None:
    """Other output and then a failure, after the platform's notice, may be the next attempt's."""
    output = notice.point.output_after
    cancel = notice.entry.verdict is Verdict.ABORT
    for other in sorted(later, key=lambda other: other.row):
        entry = other.entry
        if entry.aborts_as_a_bug:
            stale = went_on or output >= (2 * AT_ONCE if entry.rule.depends_on_value else 2)
        else:
            own_failure = entry.tier is Tier.CAUSE or cancel
            stale = went_on and own_failure and other.handling is Handling.UNCAUGHT
        if stale:
            notice.doubt = other.doubt = "the log may hold two attempts"
        if not other.raised:  # A notice often comes as several lines.
            output = max(output, other.point.output_after)


def _doubt_an_outlived_fault(fault: Hit, later: list[Hit]) -> None:
    """No retry is free where the process then died of something that the fault can't explain."""
    uncaught = fault.handling is Handling.UNCAUGHT
    for other in later:
        if not other.raised or not _may_be_one_process(fault, other):
            continue
        rule = other.entry.rule
        if other.entry.aborts_as_a_bug and not (uncaught and rule.depends_on_value):
            fault.doubt = "the job went on after it, and a bug ended it"
            if other.row - fault.row <= JUST_BEFORE:
                other.doubt = (
                    f"it may be an effect of the {fault.entry.rule.category} fault before it"
                )
        elif not uncaught and other.handling is Handling.UNCAUGHT:
            own_connection = (
                fault.raised and rule.category is Category.NETWORK and not other.speaks_of_peers
            )
            if own_connection or rule.category is Category.MEMORY:
                fault.doubt = "the job went on after it, and died of something else"


def _not_last_word(
    hit: Hit, later: list[Hit], timeline: Timeline, ending: Ending, outlived_before: bool
) -> str | None:
    if timeline.passed_bounds:
        return "part of the log could not be followed"
    attempts = timeline.attempts
    reported = attempts.error_exit_at is not None  # The launcher saw a worker exit by itself.
    # A launcher may stop a rank that is slow to exit, and a process may crash as it exits.
    fits = hit.ends_the_log and (ending.crashed or (ending.terminated and hit.rank is not None))
    if ending.stopped_for:  # Or it may hang as it exits.
        fits = hit.handling is Handling.UNCAUGHT and not hit.point.output_after
    if (ending.killed or ending.crashed or ending.stopped_for) and not (reported or fits):
        return "the process was killed after it, so it may have survived the error"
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
    one_process = _may_be_one_process(hit, other)
    if other.entry is hit.entry or other.entry.verdict is Verdict.ABORT:
        # A process dies once, of its last uncaught bug. The same uncaught one again is an echo.
        echo = other.entry is hit.entry and uncaught
        return one_process and other.handling is Handling.UNCAUGHT and not echo
    if other.entry.rule.category is Category.CRASH and not caught:
        # A process often crashes as it exits on an error, and an assertion ends in `Aborted`.
        return not symptom and not hit.ends_the_log
    if not one_process:
        # Another process's failure may have killed this one, unless this one was seen to die.
        return caught if symptom else not uncaught
    return not (uncaught and symptom) or _is_own_symptom(other, hit, has_launcher)


def _is_own_symptom(symptom: Hit, error: Hit, has_launcher: bool) -> bool:
    """Whether a symptom after an uncaught error may be from that process, and not from a peer."""
    if symptom.rank is not None and symptom.has_frames:
        # One rank does not die twice. And where ranks have prefixes, the first error is no rank's.
        return symptom.handling is Handling.UNCAUGHT and error.rank in (None, symptom.rank)
    if error.rank is not None:
        return False
    if has_launcher:  # Its ranks share one stream, and soon notice a death.
        return symptom.point.output - error.point.output > JUST_BEFORE
    return not (symptom.speaks_of_peers and symptom.start - error.row <= AT_ONCE)


def _may_be_one_process(a: Hit, b: Hit) -> bool:
    """A line with fewer prefixes may be the same process's."""
    return all(map(operator.eq, a.point.stream, b.point.stream))
