"""Manifests: JSON lines or rows of CSV, in any order, gathered into jobs."""

from __future__ import annotations

import itertools
import json
import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .._schema import suggestion
from .jobs import Attempt, Job
from .manifest_line import KEYS, attempt_of, fields_of, name_of
from .tables import Header, header_in, rows_of

_JOB = re.compile(r'"job"\s*:\s*(?:"([^"\\]+)"|(\d+))')
_JOB_ID = re.compile(r"([0-9]{1,12})(_[0-9]{1,12})?")
_TOTALS = ("total", "totals", "grand total")
_AMOUNTS = ("runtime", "gpus", "progress")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
# A line's number, and its fields, or else its fault and its job if that can be told.
_Line = tuple[int, dict[str, Any] | tuple[str, str | None]]


def looks_like_manifest(head: Sequence[str]) -> bool:
    """Whether these first lines are a manifest's, and not a log's that happens to name a job."""
    try:
        keys = _fields(head[0]).keys()
    except ValueError:
        header = header_of(head)
        keys = fields_of(dict.fromkeys(filter(None, header.names), 1) if header else {}).keys()
    return "job" in keys and len(keys & KEYS.keys()) > len(keys) / 2


def header_of(head: Sequence[str]) -> Header | None:
    def fits(names: list[str]) -> bool:
        keys = fields_of(dict.fromkeys(names, 1)).keys()
        return "job" in keys and len(keys & KEYS.keys()) > 1

    is_json = any(line.lstrip().startswith('{"') for line in head)
    return None if is_json else header_in(head, fits)


class Manifests:
    """The lines wait in a temporary file, so that sorting a long manifest takes no memory."""

    def __init__(self) -> None:
        self._store = sqlite3.connect("")
        self._store.execute("create table lines (job, line)")

    def close(self) -> None:
        self._store.close()

    def read(
        self, path: str, lines: Iterable[str], header: Header | None, report: Callable[[str], None]
    ) -> None:
        """Take in a manifest, as CSV if it has a `header`. Faults of no job go to `report`."""
        folder = os.path.dirname(path) if os.path.isfile(path) else ""
        unknown: set[str] = set()
        for number, fields in _csv_lines(lines, header) if header else _json_lines(lines):
            place = f"{'stdin' if path == '-' else path}: line {number}"
            if isinstance(fields, tuple):
                fault, job = fields
                if job:  # A line that is cut short may have told of its job's success.
                    self._keep(job, place, folder, fault)
                else:
                    report(f"line {number}: {fault}")
                continue
            try:
                job = name_of(fields.get("job"))
            except ValueError:
                report(f'line {number}: job: give a name or a number, such as "job": "train-7"')
                continue
            for key in sorted(fields.keys() - KEYS.keys() - unknown):
                unknown.add(key)
                report(f"line {number}: the key {key!r} is not used{suggestion(key, KEYS)}")
            self._keep(job, place, folder, fields)

    def _keep(self, job: str, *line: object) -> None:
        self._store.execute("insert into lines values (?, ?)", (json.dumps(job), json.dumps(line)))

    def job_ids(self) -> Iterator[str | None]:
        """Give each job's name if it is a scheduler's id, and else None."""
        names = (
            json.loads(job) for (job,) in self._store.execute("select distinct job from lines")
        )
        return (name if _JOB_ID.fullmatch(name) else None for name in names)

    def __iter__(self) -> Iterator[Job]:
        rows = self._store.execute("select job, line from lines order by job, rowid")
        for job, its_rows in itertools.groupby(rows, key=lambda row: row[0]):
            yield _job(json.loads(job), (json.loads(line) for _, line in its_rows))


def _json_lines(lines: Iterable[str]) -> Iterator[_Line]:
    for number, text in enumerate(lines, 1):
        try:
            if text.strip():
                yield number, _fields(text)
        except ValueError as error:
            named = _JOB.search(text)
            yield number, (str(error), named[1] or named[2] if named else None)


def _csv_lines(lines: Iterable[str], header: Header) -> Iterator[_Line]:
    named = [name for name in header.names if name]
    if twice := next((name for name in named if name in KEYS and named.count(name) > 1), None):
        raise ValueError(f"line {header.line}: the column {twice!r} is given twice")
    for number, cells in rows_of(lines, header):
        fields = fields_of({k: v for k, v in zip(header.names, cells, strict=False) if k})
        job = fields.get("job", "")
        if any(cells[len(header.names) :]):
            fault = f"more cells than the header has; quote those that hold {header.delimiter!r}"
            yield number, (fault, job)
        elif job.lower() in _TOTALS or len(cells) == 1:
            yield number, (f"{job!r:.40} is taken for a total or a note, and left out", None)
        elif header.delimiter != ";":
            yield number, fields
        elif unclear := [key for key in _AMOUNTS if _THOUSANDS.fullmatch(fields.get(key, ""))]:
            value = fields[unclear[0]]
            fault = f"{unclear[0]}: {value} may be thousands or a fraction; write a plain number"
            yield number, (fault, job)
        else:  # A spreadsheet separates by semicolons where the comma is the decimal mark.
            amounts = {key: fields[key].replace(",", ".") for key in _AMOUNTS if key in fields}
            yield number, fields | amounts


def _fields(text: str) -> dict[str, Any]:
    try:
        table = json.loads(text.lstrip("\ufeff"))  # Joined files have a mark at each seam.
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not valid JSON ({error.msg}, column {error.pos + 1}); write one object on each line"
        ) from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not isinstance(table, dict):
        raise ValueError("expected one object on each line; `jq -c '.[]'` splits a list")
    return fields_of(table)


def _job(name: str, lines: Iterable[tuple[str, str, dict[str, Any] | str]]) -> Job:
    """Each line is its place, its manifest's folder, and its fields or else its fault."""
    parts, problems, groups = [], [], set()
    for place, folder, fields in lines:
        try:
            if isinstance(fields, str):
                raise ValueError(fields)
            parts.append((place, attempt_of(fields, folder)))
            groups |= {name_of(fields["group"])} if "group" in fields else set()
        except ValueError as error:
            problems.append(f"{place}: {error}")
    numbered = any(part.number >= 0 for _, part in parts)
    by_number: dict[int, list[Attempt]] = {}
    for index, (place, part) in enumerate(parts, 1):
        if numbered and part.number < 0:
            problems.append(f"{place}: attempt: missing, but this job's other lines have one")
        else:
            by_number.setdefault(part.number if numbered else index, []).append(part)
    attempts = [_joined(number, its_parts) for number, its_parts in sorted(by_number.items())]
    job_id = _JOB_ID.fullmatch(name)
    array = f"array {job_id[1]}" if job_id and job_id[2] else None
    group = min(groups) if groups else array
    return Job(name, tuple(attempts), tuple(problems), name if job_id else None, group)


def _joined(number: int, parts: list[Attempt]) -> Attempt:
    """Lines about one attempt add up, and their order doesn't matter."""

    def given(field: str) -> list[Any]:
        return [value for part in parts if (value := getattr(part, field)) is not None]

    return Attempt(
        number=number,
        sources=tuple(source for part in parts for source in part.sources),
        succeeded=min(given("succeeded"), default=None),
        runtime=max(given("runtime"), default=None),
        started=max(given("started"), default=None),
        gpus=max(given("gpus"), default=None),
        progress=max(given("progress"), default=None),
        spare_hosts=max(given("spare_hosts"), default=None),
        setup=max(given("setup"), default=None),
        hosts=tuple(sorted({host for part in parts for host in part.hosts})),
    )
