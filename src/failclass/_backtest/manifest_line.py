"""One line of a manifest: its keys, and what each may hold."""

from __future__ import annotations

import contextlib
import datetime
import math
import os
from collections.abc import Mapping
from typing import Any

from .. import _exit_codes
from .._failure import Failure
from .._schema import Parser, PolicyError, filled, many, one_of, parse, plain_word, wrong
from .._values import Findings
from ..adapters._records import KINDS, stored_value
from .jobs import Attempt, Log, Record, Source

_YES_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_PLURALS = {"logs": "log", "records": "record"}


def fields_of(table: Mapping[str, Any]) -> dict[str, Any]:
    """Give the keys in one spelling, less those left empty, as exports from a table leave them."""
    words = ((plain_word(key), value) for key, value in table.items() if value not in (None, ""))
    return {_PLURALS.get(word, word): value for word, value in words}


def attempt_of(fields: Mapping[str, Any], folder: str) -> Attempt:
    """Read a line, or raise `ValueError`. The number is -1 where the line gives none."""
    values = _parsed({key: value for key, value in fields.items() if key in KEYS}, KEYS)
    facts = {key: values[key] for key in _FACTS if key in values}
    sources: list[Source] = []
    for log in values.get("log", ()):
        sources.append(Log(_beside(folder, log.pop("path")), Failure(**facts | log)))
    if facts and not sources:
        sources.append(Failure(**facts))
    for key, kind in (("record", values.get("from", "json")), ("findings", "json")):
        for item in values.get(key, ()):
            if not isinstance(item, str) and kind != "json":
                raise ValueError(f"record: give the path of the {kind} record")
            sources.append(Record(_beside(folder, item), kind) if isinstance(item, str) else item)
    codes = [log.facts.exit_code for log in sources if isinstance(log, Log)] or [None]
    codes = [values["exit_code"]] if "exit_code" in values else codes
    clean_exit = False if any(codes) else None if None in codes else True
    return Attempt(
        number=values.get("attempt", -1),
        sources=tuple(sources),
        succeeded=values.get("succeeded", clean_exit),
        **{key: values[key] for key in _OF_THE_ATTEMPT if key in values},
    )


def name_of(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)) or not str(value).strip():
        raise wrong("a name", value)
    return str(value).strip()


def _parsed(fields: Mapping[str, Any], parsers: Mapping[str, Parser]) -> dict[str, Any]:
    values, faults = parse(fields, parsers)
    if faults:
        raise PolicyError("; ".join(faults))
    return values


def _beside(folder: str, path: str) -> str:
    return os.path.join(folder, os.path.expanduser(path))


def _amount(value: Any, expected: str = "a number from 0") -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and 0 <= float(value) < 1e100:
            return float(value)
    raise wrong(expected, value)


def _moment(value: Any) -> float:
    """Only the times between attempts matter, so a time with no zone may be taken as UTC."""
    with contextlib.suppress(ValueError):
        return _amount(value)
    try:
        moment = datetime.datetime.fromisoformat(str(value).strip().replace("Z", "+00:00"))
    except ValueError:
        raise wrong("a time such as 2026-03-01T10:00:00, or seconds since 1970", value) from None
    return moment.replace(tzinfo=moment.tzinfo or datetime.timezone.utc).timestamp()


def _whole(value: object) -> int:
    number = _amount(value, "a whole number from 0")
    if number != math.floor(number):
        raise wrong("a whole number from 0", value)
    return int(number)


def _exit_code(value: Any) -> int:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and float(value).is_integer():
            return int(float(value))
    with contextlib.suppress(ValueError):
        (code,) = _exit_codes.span(value)
        return code
    raise wrong("a number or a signal's name", value)


def _flag(value: object) -> bool:
    if plain_word(value) not in _YES_NO:
        raise wrong("true or false", value)
    return _YES_NO[plain_word(value)]


def _path(value: object) -> str:
    with contextlib.suppress(UnicodeError):
        if not {0, 10} & set(os.fsencode(filled(value))):
            return filled(value)
    raise wrong("the path of a file", value)


def _log(value: object) -> dict[str, Any]:
    fields = fields_of(value) if isinstance(value, Mapping) else {"path": value}
    values = _parsed(fields, {"path": _path, **_FACTS})
    if "path" not in values:
        raise PolicyError("path: missing")
    return values


def _record(value: object) -> str | Failure | Findings:
    if isinstance(value, str):
        return _path(value)
    try:
        return stored_value(value)
    except (TypeError, ValueError) as error:
        raise PolicyError(str(error)) from None


_FACTS: dict[str, Parser] = {
    "exit_code": _exit_code,
    "preempted": _flag,
    "reason": filled,
    "host": name_of,
    "rank": _whole,
    "stopped_for": one_of(("peer", "hang")),
}
_OF_THE_ATTEMPT: dict[str, Parser] = {
    "runtime": lambda value: _amount(value, "a number of seconds"),
    "started": _moment,
    "gpus": _amount,
    "progress": _amount,
    "spare_hosts": _whole,
    "setup": name_of,
}
KEYS: dict[str, Parser] = {
    "job": name_of,
    "attempt": _whole,
    "succeeded": _flag,
    "log": many(_log),
    "record": many(_record),
    "from": one_of(KINDS),
    "findings": many(_record),
    **_FACTS,
    **_OF_THE_ATTEMPT,
}
