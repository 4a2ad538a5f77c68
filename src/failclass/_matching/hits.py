"""Keep one source's matches in bounded memory, and judge at its end which of them stand."""

from __future__ import annotations

import operator

from .._logs.events import Fate, Moment
from .._logs.timeline import ENOUGH_STEPS, Timeline
from .._values import Category, Verdict
from .matcher import Facts, Match, holds
from .rulebook import Tier

_MAX_HITS = 512
_MAX_RANKS = 100_000
_LONG_SILENCE = 100
_SHORT_SILENCE = 3
DIED_AT_ONCE = 5  # Rows after an uncaught exception, within which it explains any exit code.


class Hit:
    """A match, and what is known of its outcome."""

    __slots__ = ("doubt", "fate", "match", "moment", "rank", "survived")

    def __init__(self, match: Match, fate: Fate, moment: Moment, rank: int | None) -> None:
        self.match = match
        self.fate = fate
        self.moment = moment
        self.rank = rank
        self.survived = False
        self.doubt: str | None = None

    @property
    def sure(self) -> bool:
        return not self.survived and not self.doubt


class Tally:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        # The first and the latest of a kind: the first may be outlived, the latest an echo.
        self._first: dict[object, Hit] = {}
        self._latest: dict[object, Hit] = {}
        self._symptoms: dict[int | None, int] = {}

    def add(self, match: Match, fate: Fate, moment: Moment, rank: int | None) -> None:
        hit, entry = Hit(match, fate, moment, rank), match.entry
        key: object = (entry, fate, match.line.stream)
        first = self._first.get(key)
        # Symptoms may not use up the room: a cause's host and rank must survive a million of them.
        room = _MAX_HITS // 8 if entry.tier is Tier.SYMPTOM else _MAX_HITS
        if first is None and len(self._first) >= room:
            key = (entry, fate)
            first = self._first.get(key)
        if first is None or first.moment.position <= self._timeline.cut:
            self._first[key] = hit
        else:
            self._latest[key] = hit
        if entry.tier is Tier.SYMPTOM and len(self._symptoms) < _MAX_RANKS:
            self._symptoms[rank] = moment.position

    def followers(self) -> set[int | None]:
        """Give the ranks that showed symptoms. None stands for lines with no rank."""
        return {rank for rank, row in self._symptoms.items() if row > self._timeline.cut}

    def settle(self, facts: Facts, killed: bool) -> list[Hit]:
        """Give the last attempt's hits in order. `killed` says that the exit code names a cause."""
        hits = [
            hit
            for hit in (*self._first.values(), *self._latest.values())
            if hit.moment.position > self._timeline.cut
            and (not hit.match.entry.conditional or holds(hit.match.entry, facts))
        ]
        hits.sort(key=lambda hit: (hit.match.line.position, hit.match.entry.order))
        for hit in hits:
            self._judge_alone(hit)
        standing = [hit for hit in hits if hit.sure]
        for index, hit in enumerate(standing):
            entry = hit.match.entry
            if not entry.shipped or hit.doubt:
                continue
            if entry.tier is Tier.STATED:
                _doubt_if_rerun(hit, standing[index + 1 :])
            elif hit.fate is not Fate.FATAL:
                hit.doubt = _doubt(hit, standing[index + 1 :], killed)
            elif killed and entry.verdict is Verdict.ABORT and hit.moment.silence > DIED_AT_ONCE:
                hit.doubt = "the process went on, and was killed"
        return hits

    def _judge_alone(self, hit: Hit) -> None:
        entry = hit.match.entry
        if entry.rule.sees == "survived":
            return
        enough = ENOUGH_STEPS if entry.tier is Tier.STATED else 1 if hit.fate is Fate.CAUGHT else 2
        if self._timeline.steps_since(hit.moment) >= enough:
            hit.survived = hit.fate is not Fate.FATAL
            hit.doubt = "work went on after it"
        elif entry.rule.sees == "fatal":
            hit.survived = hit.fate is Fate.SURVIVED
            if hit.fate is Fate.THREAD:
                hit.doubt = "it ended only a thread"


def _doubt_if_rerun(notice: Hit, later: list[Hit]) -> None:
    """Ordinary output and then a plain bug, after the platform's notice, may be the next run's."""
    silence = notice.moment.silence
    for hit in later:
        entry = hit.match.entry
        bug = entry.tier is Tier.CAUSE and entry.rule.category in (Category.CODE, Category.CONFIG)
        if bug and hit.fate is Fate.FATAL and silence >= 2:
            notice.doubt = hit.doubt = "the log may hold two attempts"
        if (
            not hit.match.link
        ):  # A notice often comes as several lines; the output follows the last.
            silence = hit.moment.silence


def _doubt(hit: Hit, later: list[Hit], killed: bool) -> str | None:
    """Say why a line or a caught exception may not be what ended the job."""
    silence = hit.moment.silence
    if hit.match.entry.verdict is not Verdict.ABORT:
        outrun = silence > _LONG_SILENCE and any(
            other.fate is Fate.FATAL and other.match.entry.tier < Tier.SYMPTOM for other in later
        )
        return "the job went on long after it" if outrun else None
    cancelled = hit.match.entry.rule.category is Category.CANCELLED
    if cancelled and (silence <= _LONG_SILENCE or (hit.match.link and not later)):
        return None  # Errors on the way down are what an interrupt brings.
    if silence > _LONG_SILENCE:
        return "the job went on long after it"
    for other in later:
        entry = other.match.entry
        if entry.verdict is Verdict.ABORT or not entry.shipped:
            continue
        same_process_went_on = (
            hit.fate is Fate.CAUGHT
            and silence >= _SHORT_SILENCE
            and all(map(operator.eq, hit.moment.stream, other.moment.stream))
            and entry.rule.category is not Category.UNKNOWN
        )
        if entry.tier < Tier.SYMPTOM or same_process_went_on:
            return "another failure came after it"
    return "the process was killed after it" if killed else None
