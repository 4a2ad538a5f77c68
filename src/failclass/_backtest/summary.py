"""Add up the outcomes, one at a time, into the report as plain JSON data."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import attrs

from .._decision import Decision
from .._storage import FORMAT
from .._text import clean, clean_name
from .._values import Category, Verdict
from .drafts import Draft, draft
from .fleet_replay import FleetEffect
from .inputs import Grouping
from .jobs import Log
from .replay import Outcome, Step, until_abort
from .savings import wasted
from .spreadsheet import COLUMNS

_MAX_SAMPLES = 3
_MAX_PROBLEMS = 1000
# Where these happened says nothing about the host.
_NOT_THE_HOSTS = (
    Category.PREEMPTION,
    Category.DATA,
    Category.TIME_LIMIT,
    Category.CODE,
    Category.CONFIG,
    Category.CANCELLED,
)
_Key = TypeVar("_Key", bound=Hashable)
Row = dict[str, Any]


@attrs.define
class _Group:
    """`job` and `file` are where the first sample is from."""

    job: str
    file: str | None = None
    count: int = 0
    jobs: int = 0
    samples: list[str] = attrs.Factory(list)


class _Tally(Generic[_Key]):
    """Counts failures and jobs by a key, and keeps a few different lines of each."""

    def __init__(self) -> None:
        self._groups: dict[_Key, _Group] = {}

    def add(self, job: str, items: Iterable[tuple[_Key, str, str | None]]) -> None:
        seen = set()
        for key, sample, file in items:
            group = self._groups.setdefault(key, _Group(job))
            group.count += 1
            group.jobs += key not in seen
            seen.add(key)
            if sample and not group.samples:
                group.job, group.file = job, file
            if sample and sample not in group.samples and len(group.samples) < _MAX_SAMPLES:
                group.samples.append(sample)

    def ranked(self) -> list[tuple[_Key, _Group]]:
        return sorted(self._groups.items(), key=lambda item: (-item[1].jobs, -item[1].count))


class Summary:
    def __init__(self, compares: bool, keeps_rows: bool) -> None:
        self._rows: list[Row] | None = [] if keeps_rows else None
        self._no_sign: list[str] = []
        self._compares = compares
        self._counts: collections.Counter[str] = collections.Counter()
        self._verdicts = dict.fromkeys(map(str, Verdict), 0)
        self._categories: collections.Counter[str] = collections.Counter()
        self._causes: _Tally[tuple[str | None, Category]] = _Tally()
        self._unrecognized: _Tally[str] = _Tally()
        self._no_cause: _Tally[str | None] = _Tally()
        self._warnings: _Tally[str] = _Tally()
        self._hosts: _Tally[str] = _Tally()
        self._excluded: collections.Counter[str] = collections.Counter()
        self._gpu_seconds = 0.0
        self._wrong_aborts: list[Row] = []
        self._at_risk: list[Row] = []
        self._differences: list[Row] = []
        self._problems: list[str] = []

    def add_problem(self, text: str) -> None:
        self._counts["problems"] += 1
        if len(self._problems) < _MAX_PROBLEMS:
            self._problems.append(_shown(text))

    def add(self, outcome: Outcome) -> None:
        for problem in dict.fromkeys(outcome.problems):
            self.add_problem(problem)
        if self._rows is not None:
            self._rows.append(_job_row(outcome))
        if outcome.steps is None:
            self._counts["left_out"] += 1
            return
        job, steps = _shown(outcome.job.name), outcome.steps
        self._counts.update(jobs=1, attempts=len(steps), failed_jobs=bool(steps))
        if not steps and outcome.unproven:
            self._counts["no_sign"] += 1
            self._no_sign += [job] * (len(self._no_sign) < _MAX_PROBLEMS)
        elif not steps:
            self._counts["never_failed"] += 1
        if any(attempt.succeeded is not None for attempt in outcome.job.attempts):
            self._counts["with_outcome"] += 1
        if not steps:
            return
        ran = until_abort(steps)
        self._verdicts[ran[-1].decision.verdict] += 1
        self._categories[str(ran[-1].decision.category)] += 1
        self._add_causes(job, steps)
        self._add_hosts(job, [step.decision for step in steps])
        if ran[-1].decision.verdict is Verdict.ABORT:
            self._add_abort(job, outcome, ran[-1])
        if outcome.gave_up_early is not None:
            row = {"job": job, "seconds_early": round(outcome.gave_up_early)}
            self._at_risk.append(row | _decided(steps[-1].decision))
        self._counts["waited_out"] += sum(step.waited_out for step in steps)
        if self._compares:
            self._compare(job, outcome, ran)

    def _add_causes(self, job: str, steps: list[Step]) -> None:
        known = [step for step in steps if not step.unrecognized]
        named = [step for step in steps if step.unrecognized and step.decision.fingerprint]
        bare = [step for step in steps if step.unrecognized and not step.decision.fingerprint]
        self._causes.add(job, [((s.decision.rule, s.decision.category), *_quote(s)) for s in known])
        self._unrecognized.add(job, [(s.decision.fingerprint or "", *_quote(s)) for s in named])
        self._no_cause.add(job, [(s.decision.rule, *_quote(s)) for s in bare])
        self._warnings.add(job, [(_shown(w), "", None) for s in steps for w in s.decision.warnings])

    def _add_hosts(self, job: str, decisions: list[Decision]) -> None:
        sightings: list[tuple[str, str, None]] = []
        excluded: set[str] = set()
        for decision in decisions:
            hosts = set(decision.exclude_hosts) - excluded
            excluded |= hosts
            host = decision.evidence and decision.evidence.host
            if host and decision.category not in _NOT_THE_HOSTS:
                hosts.add(host)
            sightings += [(host, str(decision.category), None) for host in sorted(hosts)]
        self._hosts.add(job, sightings)
        self._excluded.update(excluded)

    def _add_abort(self, job: str, outcome: Outcome, abort: Step) -> None:
        if success := outcome.success:
            row = {"job": job, "attempt": abort.attempt.number, **_decided(abort.decision)}
            changed = len({success.setup, abort.attempt.setup} - {None}) == 2
            self._wrong_aborts.append(
                row | {"succeeded_at": success.number, "setup_changed": changed}
            )
        elif (attempts := wasted(outcome)) is None:
            self._counts["unproven"] += 1
        elif attempts:
            self._counts.update(saved_jobs=1, saved_attempts=len(attempts))
            for attempt in attempts:
                if attempt.runtime is None or attempt.gpus is None:
                    self._counts["unmeasured"] += 1
                else:
                    self._gpu_seconds += attempt.runtime * attempt.gpus

    def _compare(self, job: str, outcome: Outcome, ran: list[Step]) -> None:
        if outcome.other is None:
            self._counts["not_compared"] += 1
            return
        for ours, theirs in zip(ran, until_abort(outcome.other), strict=False):
            if ours.decision.verdict is not theirs.decision.verdict:
                self._differences.append(
                    {
                        "job": job,
                        "attempt": ours.attempt.number,
                        "policy": _decided(ours.decision),
                        "against": _decided(theirs.decision),
                        "later_succeeded": outcome.success is not None,
                    }
                )
                return

    def drafts(self) -> Iterator[Draft]:
        groups = self._unrecognized.ranked()
        return filter(None, (draft(key, group.samples) for key, group in groups if group.samples))

    def report(self, grouping: Grouping, fleet: FleetEffect) -> Row:
        counts = self._counts
        outcomes = {
            "jobs": counts["with_outcome"],
            "aborted_but_succeeded": sorted(self._wrong_aborts, key=lambda r: r["setup_changed"]),
            "at_risk": sorted(self._at_risk, key=lambda row: row["seconds_early"]),
            "attempts_waited_out": counts["waited_out"],
            "jobs_stopped_sooner": counts["saved_jobs"],
            "attempts_saved": counts["saved_attempts"],
            "gpu_hours_saved": round(self._gpu_seconds / 3600, 3),
            "attempts_without_gpu_hours": counts["unmeasured"],
            "aborts_unproven": counts["unproven"],
        }
        against = {"differences": self._differences, "not_compared": counts["not_compared"]}
        return {
            "format": FORMAT,
            "jobs": counts["jobs"],
            "failed_jobs": counts["failed_jobs"],
            "failed_attempts": counts["attempts"],
            "never_failed": counts["never_failed"],
            "no_sign_of_failure": counts["no_sign"],
            "left_out": counts["left_out"],
            "grouping": {
                **attrs.asdict(grouping, recurse=False),
                "skipped_example": grouping.skipped_example and _shown(grouping.skipped_example),
                "fullest_folder": grouping.fullest_folder and _shown(grouping.fullest_folder),
            },
            "verdicts": self._verdicts,
            "categories": dict(sorted(self._categories.items(), key=lambda c: (-c[1], c[0]))),
            "outcomes": outcomes if counts["with_outcome"] else None,
            "against": against if self._compares else None,
            "fleet": _fleet(fleet),
            "causes": [
                {"rule": rule, "category": str(category), **_counted(group)}
                for (rule, category), group in self._causes.ranked()
            ],
            "hosts": [
                {
                    "host": _shown(host),
                    "jobs": group.jobs,
                    "excluded": self._excluded[host],
                    "categories": group.samples,
                }
                for host, group in self._hosts.ranked()
                if group.jobs > 1
            ],
            "unrecognized": [
                {"fingerprint": key, **_counted(group), "draft": _drafted(key, group)}
                for key, group in self._unrecognized.ranked()
            ],
            "no_cause": [
                {"rule": rule, **_counted(group)} for rule, group in self._no_cause.ranked()
            ],
            "warnings": [
                {"text": text, "jobs": group.jobs, "job": group.job}
                for text, group in self._warnings.ranked()
            ],
            "no_sign": self._no_sign,
            "problem_count": counts["problems"],
            "problems": self._problems,
            "rows": [
                row | {"fleet": fleet.by_job.get(number)}
                for number, row in enumerate(self._rows or ())
            ],
        }


def _shown(text: str) -> str:
    """Spell out the bytes of a file's name that are no UTF-8, so that the file can be found."""
    spelled = (f"\\x{ord(c) & 0xFF:02x}" if "\udc80" <= c <= "\udcff" else c for c in text)
    return clean_name("".join(spelled), 1000)


def _cause(decision: Decision) -> str:
    # Findings from a manifest may have been written by anything, so they are masked again.
    return clean(decision.evidence.text) if decision.evidence else ""


def _quote(step: Step) -> tuple[str, str | None]:
    """Give the line of the cause, and the file that it is in."""
    return _cause(step.decision), step.file and _shown(step.file)


def _job_row(outcome: Outcome) -> Row:
    job, steps = outcome.job, outcome.steps or []
    ending = "succeeded" if outcome.success else "no_sign" if outcome.unproven else "failed"
    runtimes = [attempt.runtime for attempt in job.attempts if attempt.runtime is not None]
    gpus = [attempt.gpus for attempt in job.attempts if attempt.gpus is not None]
    row: Row = dict.fromkeys(COLUMNS) | {
        "job": _shown(job.name),
        "job_id": job.job_id and _shown(job.job_id),
        "group": job.group and _shown(job.group),
        "outcome": "unreadable" if outcome.steps is None else ending,
        "failed_attempts": len(steps),
        "runtime": sum(runtimes) if runtimes else None,
        "gpus": max(gpus, default=None),
        "logs": len({s.path for a in job.attempts for s in a.sources if isinstance(s, Log)}),
    }
    if not steps:
        return row
    last = until_abort(steps)[-1]
    evidence, file = last.decision.evidence, _quote(last)[1]
    return row | {
        **_decided(last.decision),
        "attempt": last.attempt.number,
        "fingerprint": last.decision.fingerprint,
        "host": _shown(evidence.host) if evidence and evidence.host else None,
        "file": file,
        "line": evidence.line if evidence and file else None,
    }


def _fleet(effect: FleetEffect) -> Row | None:
    if not effect.jobs:
        return None
    row = attrs.asdict(effect, recurse=False, filter=lambda field, _: field.name != "by_job")
    for key in ("wrongly_held", "lost", "rescued", "bad_hosts"):
        row[key] = list(map(_shown, row[key]))
    held = effect.held_groups.most_common()
    return row | {"held_groups": [{"group": _shown(name), "jobs": jobs} for name, jobs in held]}


def _decided(decision: Decision) -> Row:
    return {
        "verdict": str(decision.verdict),
        "category": str(decision.category),
        "rule": decision.rule,
        "basis": str(decision.basis),
        "reason": decision.reason,
        "cause": _cause(decision),
    }


def _counted(group: _Group) -> Row:
    sample = group.samples[0] if group.samples else None
    where = {"job": group.job, "file": group.file}
    return {"count": group.count, "jobs": group.jobs, "sample": sample, **where}


def _drafted(fingerprint: str, group: _Group) -> str | None:
    found = draft(fingerprint, group.samples) if group.samples else None
    return str(found) if found else None
