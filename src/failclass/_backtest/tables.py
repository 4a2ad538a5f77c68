"""Text files, and the tables in them: CSV as a spreadsheet saves it, and what `sacct` prints."""

from __future__ import annotations

import contextlib
import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from .._schema import plain_word
from .._text import encoding_of

HEAD_LINES = 12  # A title and a few notes may stand above the header.
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError)
_DELIMITERS = ",;\t|"
_RULE = re.compile(r" *-+(?: +-+)+\s*")
_GZIP = b"\x1f\x8b"


class Header(NamedTuple):
    """`line` counts from 1. A table has a `delimiter`, or else `columns` of fixed widths."""

    line: int
    names: list[str]
    delimiter: str = ""
    columns: tuple[tuple[int, int], ...] = ()


@contextlib.contextmanager
def open_text(path: str) -> Iterator[io.TextIOWrapper]:
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        data = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        encoding = encoding_of(data.peek(2))
        # Bytes that are no UTF-8 are kept, since they may spell a file's name.
        errors = "replace" if encoding == "utf-16" else "surrogateescape"
        with io.TextIOWrapper(data, encoding, errors) as text:
            yield text


def header_in(head: Sequence[str], fits: Callable[[list[str]], bool]) -> Header | None:
    """Find the first line whose cells `fit` as a header. Of its readings, take the widest."""
    for number, (line, below) in enumerate(zip(head, [*head[1:], ""], strict=False), 1):
        if "job" not in line.lower():  # Every header names the job, and most files have none.
            continue
        readings = []
        for delimiter in _DELIMITERS:
            with contextlib.suppress(csv.Error):
                cells = next(_reader([line], delimiter), [])
                readings.append(Header(number, list(map(plain_word, cells)), delimiter))
        if _RULE.fullmatch(below):
            columns = tuple(dashes.span() for dashes in re.finditer("-+", below))
            names = [plain_word(line[start:end]) for start, end in columns]
            readings.append(Header(number, names, columns=columns))
        if fitting := [header for header in readings if fits(header.names)]:
            return max(fitting, key=lambda header: len(header.names))
    return None


def rows_of(lines: Iterable[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Give the line number and the cells of each row below the header, less the empty ones."""
    number = 0

    def below_header() -> Iterator[str]:
        nonlocal number
        for number, line in enumerate(lines, 1):
            if number > header.line and not _RULE.fullmatch(line):
                yield line.lstrip("\ufeff")  # Joined files have a mark at each seam.

    rows = (
        _reader(below_header(), header.delimiter, strict=True)
        if header.delimiter
        else ([line[start:end] for start, end in header.columns] for line in below_header())
    )
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells) and list(map(plain_word, cells)) != header.names:
                yield number, cells
    except csv.Error as error:
        raise ValueError(f"line {number}: not valid CSV ({error}); the rest is not read") from None


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == "|":  # sacct quotes nothing, and a job's name may start with a quote.
        return ([_unquoted(cell) for cell in line.split("|")] for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _unquoted(cell: str) -> str:
    return re.sub(r'^\s*"(.*)"\s*$', r"\1", cell) if '"' in cell else cell
