"""The jobs' rows as CSV in which a spreadsheet finds no formula."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Mapping
from typing import TextIO

COLUMNS = (
    *("job", "job_id", "group", "outcome", "failed_attempts", "attempt", "verdict", "category"),
    *("rule", "basis", "reason", "cause", "file", "line", "fingerprint", "host", "runtime"),
    *("gpus", "logs", "fleet"),
)
_FROM_A_LOG = ("cause", "fingerprint")
# Where the list separator is no comma, a cell also starts after a semicolon or a tab.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t]))(?=[\s"]*[-=+@\uff1d\uff0b\uff0d\uff20])""")
_NUMBER_OR_DATE = re.compile(r"[\d\s.,:/%eE+-]+|true|false", re.IGNORECASE)


def write_csv(rows: Iterable[Mapping[str, object]], out: TextIO) -> None:
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([_cell(column, row[column]) for column in COLUMNS] for row in rows)


def _cell(column: str, value: object) -> object:
    if not isinstance(value, str):
        return value
    if column in _FROM_A_LOG and _NUMBER_OR_DATE.fullmatch(value):
        return f"'{value}"
    return _FORMULA.sub("'", value)
