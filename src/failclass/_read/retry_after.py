"""How long a service asked its client to wait."""

from __future__ import annotations

from collections.abc import Iterable

from .._text import lazy

_ASKED = lazy(
    r"(?:retry[-_ ]?after|retry_?delay|(?:try again|please retry) (?:in|after))"
    r"(?P<in_ms>-ms)?(?:[-_]?seconds)?[\\\"' :=,]{1,8}(?:b')?"
    r"(?P<amount>(?:\d{1,9}(?:\.\d{1,9})? ?[a-z]{0,12} ?){1,3})(?![\d:/-])"
)
_PART = lazy(r"(\d+(?:\.\d+)?) ?([a-z]*)")
_UNITS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
}


def retry_after(lines: Iterable[str]) -> float | None:
    """Give the seconds of the last request in the lines. A date is not read: we have no clock."""
    text = "\n".join(lines).lower()
    if "retry" not in text and "try again" not in text:
        return None
    if not (requests := list(_ASKED().finditer(text))):
        return None
    (number, unit), *rest = _PART().findall(requests[-1]["amount"])
    if unit not in _UNITS:
        counts_tries = unit.startswith(("attempt", "tri", "retr", "time", "fail", "error"))
        return None if counts_tries else float(number) / (1000 if requests[-1]["in_ms"] else 1)
    return sum(float(n) * _UNITS.get(u, 0) for n, u in [(number, unit), *rest])
