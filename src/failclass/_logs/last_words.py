"""Read a log's last rows: its last telling line, and its last sign of work."""

from __future__ import annotations

from collections.abc import Container, Iterable

from .._text import lazy
from .events import Line
from .launchers import sign_in
from .line_syntax import Kind
from .progress import counters_in
from .quoting import is_quoted

ROWS = 40
_REACH = 8  # A complaint is often followed by advice, a banner or a time.
_TELLS = lazy(r"[^\W\d_]{2}")
_COMMAND = lazy(r"\++ [a-z./]+[ /]")
_WAY_DOWN = lazy(
    r"(?i)shut|stop|exit|clean|clear|clos|kill|terminat|abort|fail|error|cancel|releas|remov|delet"
    r"|finish|sync|destroy|dispos|unregist|status|time|usage|help|\brm\b|\becho\b|\bdate\b"
)
_COMPLAINT = lazy(
    r"(?i)\b(?:error|fatal|fail(?:ed|ure|s)?|cannot|can.t|could(?: not|n.t)|unable|invalid|illegal"
    r"|unknown|unexpected|unsupported|unrecogni[sz]ed|missing|denied|refused|expired|exceed(?:ed|s)"
    r"|panic(?:ked)?|abort(?:ed|ing)?|died|giving up|bad|wrong|corrupt|mismatch|must|too \w+"
    r"|not|no (?!errors?\b)\w+|exception|usage)\b(?!s?\W{1,3}(?:0|none|false)\b)|\wError\b"
)


def last_words(
    rows: Iterable[tuple[bytes, int, int]], known: Container[int]
) -> tuple[Line, bool] | None:
    """Take rows with their positions and numbers, last first. Say whether the line is a complaint.

    `known` holds the positions of lines that a rule has explained.
    """
    telling: list[Line] = []
    for row, position, number in rows:
        line = Line(row, position, number, ())
        prose = line.syntax.kind is Kind.TEXT and _TELLS().search(line.body)
        if not prose or position in known or sign_in(line.text):
            continue
        if _complains(line):
            return line, True
        telling.append(line)
        if len(telling) >= _REACH or counters_in(line.text):
            break
    return (telling[0], False) if telling else None


def last_work(rows: Iterable[tuple[bytes, int, int]]) -> Line | None:
    """Give the last line that shows the job going on: a shell's next command, or a plain notice."""
    for row, position, number in rows:
        line = Line(row, position, number, ())
        notice = line.syntax.quiet and not line.syntax.warning and not line.syntax.recovers
        command = _COMMAND().match(line.text, line.syntax.own)
        if (
            (notice or command)
            and line.syntax.kind is Kind.TEXT
            and not _WAY_DOWN().search(line.text)
        ):
            return line
    return None


def _complains(line: Line) -> bool:
    syntax = line.syntax
    if syntax.error or syntax.quiet or counters_in(line.text)[1:]:
        return syntax.error
    found = _COMPLAINT().search(line.text, syntax.own)
    return found is not None and not is_quoted(line.text, syntax.own, found.start())
