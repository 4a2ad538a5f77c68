"""Manifests: JSON lines in any order, gathered into jobs."""

from __future__ import annotations

import codecs
import contextlib
import io
import itertools
import json
import os
import re
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._schema import suggestion
from .jobs import Attempt, Job
from .manifest_line import KEYS, attempt_of, fields_of, name_of

SUFFIXES = (".json", ".jsonl", ".ndjson")
_SNIFF = 1 << 16
_JOB = re.compile(r'"job"\s*:\s*(?:"([^"\\]+)"|(\d+))')


def looks_like_manifest(path: str) -> bool:
    """Whether the first line is a manifest's, and not a JSON log's that happens to name a job."""
    with _text(path) as file:
        first = file.read(_SNIFF).lstrip().partition("\n")[0]
    try:
        keys = _fields(first).keys()
    except ValueError:
        return False
    return "job" in keys and len(keys & KEYS.keys()) > len(keys) / 2


class Manifests:
    """The lines wait in a temporary file, so that sorting a long manifest takes no memory."""

    def __init__(self) -> None:
        self._store = sqlite3.connect("")
        self._store.execute("create table lines (job, line)")

    def close(self) -> None:
        self._store.close()

    def read(self, path: str, report: Callable[[str], None]) -> None:
        """Take in a manifest. Faults that belong to no job go to `report`."""
        folder = os.path.dirname(path) if os.path.isfile(path) else ""
        unknown: set[str] = set()
        with _text(path) as file:
            for number, text in enumerate(file, 1):
                if not text.strip():
                    continue
                place = f"{'stdin' if path == '-' else path}: line {number}"
                try:
                    fields = _fields(text)
                    job = _job_name(fields)
                except ValueError as error:
                    # A line that is cut short may have told of its job's success.
                    if named := _JOB.search(text):
                        self._keep(named[1] or named[2], place, folder, str(error))
                    else:
                        report(f"{place}: {error}")
                    continue
                for key in sorted(fields.keys() - KEYS.keys() - unknown):
                    unknown.add(key)
                    report(f"{place}: the key {key!r} is not used{suggestion(key, KEYS)}")
                self._keep(job, place, folder, fields)

    def _keep(self, job: str, *line: object) -> None:
        self._store.execute("insert into lines values (?, ?)", (json.dumps(job), json.dumps(line)))

    def __len__(self) -> int:
        return int(self._store.execute("select count(distinct job) from lines").fetchone()[0])

    def __iter__(self) -> Iterator[Job]:
        rows = self._store.execute("select job, line from lines order by job, rowid")
        for job, its_rows in itertools.groupby(rows, key=lambda row: row[0]):
            yield _job(json.loads(job), (json.loads(line) for _, line in its_rows))


@contextlib.contextmanager
def _text(path: str) -> Iterator[io.TextIOWrapper]:
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        # Bytes that are no UTF-8 are kept, since they may spell a file's name.
        encoding = ("utf-16", "replace") if wide else ("utf-8-sig", "surrogateescape")
        with io.TextIOWrapper(file, *encoding) as text:
            yield text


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


def _job_name(fields: dict[str, Any]) -> str:
    try:
        return name_of(fields.get("job"))
    except ValueError:
        raise ValueError('job: give a name or a number, such as "job": "train-7"') from None


def _job(name: str, lines: Iterable[tuple[str, str, dict[str, Any] | str]]) -> Job:
    """Each line is its place, its manifest's folder, and its fields or else its fault."""
    parts, problems = [], []
    for place, folder, fields in lines:
        try:
            if isinstance(fields, str):
                raise ValueError(fields)
            parts.append((place, attempt_of(fields, folder)))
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
    return Job(name, tuple(attempts), tuple(problems))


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
    )
