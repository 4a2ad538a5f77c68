"""Give the text in a JSON log record: a logger's, a container runtime's or a log service's."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from .._text import lazy
from .quoting import DATA_LABELS, is_quoted

_MESSAGE_KEYS = (
    *("log", "message", "msg", "MESSAGE", "@message", "textPayload", "line", "body", "Body"),
    *("stringValue", "event"),
)
_TRACEBACK_KEYS = ("exc_info", "exception", "stack_trace", "stacktrace", "traceback")
_DETAIL_KEYS = ("error", "err", "reason", "cause", "detail", "details")
_LEVEL_KEYS = ("level", "levelname", "severity", "severityText", "severity_text", "log.level")
_POD_KEYS = ("pod", "pod_name", "logStreamName")
_MAX_DEPTH = 12
_KEYS = "|".join(_MESSAGE_KEYS)
HAS_MESSAGE = re.compile(rf'"(?:{_KEYS}|values)" ?:'.encode())
_FIELD = lazy(rf'\s+"(?:{_KEYS})" ?: ?(".*"),?')
_RECORD = lazy(r'\[?\{ ?"')
_SAMPLE_KEY = lazy(rf"role|reward|(?!context|env|config|label|user|args)(?:{DATA_LABELS})")
_ENVELOPE_KEY = lazy(r"(?i:.*time.*|.*id|ts|date|stream|name|logger|rank)|[_@A-Z].*")
_PART_OF_TRACEBACK = lazy(r"\s|$|Traceback|\S*(?:Error|Exception|Interrupt)\b|.*exception.*:$")


def unwrap(row: str, in_document: bool) -> str:
    """`in_document` says that the log is one indented JSON document, with a field on each line."""
    try:
        if in_document and (field := _FIELD().fullmatch(row)):
            return str(json.loads(field[1]))
        if not (start := _RECORD().search(row, 0, 300)) or is_quoted(row, 0, start.start()):
            return row
        record = json.loads(row[start.start() :].rstrip(", "))
    except (ValueError, RecursionError):
        return row
    lines = [line for text in _texts(record, "", "", 0) for line in text.splitlines() or [""]]
    return "\n".join(row[: start.start()] + line for line in lines) if lines else row


def _texts(value: Any, pod: str, level: str, depth: int) -> Iterator[str]:
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, list):
        if len(value) > 1 and isinstance(value[1], str) and str(value[0]).isdigit():
            value = [{"line": value[1]}]  # Loki's pair of a time and a line.
        for item in value:
            yield from _texts(item, pod, level, depth + 1)
    elif isinstance(value, dict):
        pod = _pod_in(value, 2) or pod
        level = next(iter(_strings(value, _LEVEL_KEYS)), level)
        if not _strings(value, _MESSAGE_KEYS):
            for key, item in value.items():
                if key not in ("attributes", "resource") and not _SAMPLE_KEY().fullmatch(key):
                    yield from _texts(item, pod, level, depth + 1)
        elif not any(map(_SAMPLE_KEY().fullmatch, value)) or level:
            rank = value.get("rank")
            who = (f"[pod/{pod}] " if pod else "") + (
                f"[rank{rank}]: " if type(rank) is int else ""
            )
            yield from (who + line for line in _text(value, level).splitlines() or [""])


def _strings(record: dict[str, Any], keys: tuple[str, ...]) -> list[str]:
    return [record[key] for key in keys if isinstance(record.get(key), str)]


def _pod_in(record: dict[str, Any], depth: int) -> str:
    inner = (_pod_in(item, depth - 1) for item in record.values() if depth and type(item) is dict)
    names = _strings(record, _POD_KEYS) or filter(None, inner)
    return re.sub(r"[\s\]]", "", next(iter(names), ""))[:200]


def _text(record: dict[str, Any], level: str) -> str:
    message = _strings(record, _MESSAGE_KEYS)[0].removesuffix("\n")
    if message.startswith('{"') and not level:  # A logger's record, in a runtime's.
        return unwrap(message, False)
    words = [level.upper()] * bool(level) + [message, *_strings(record, _DETAIL_KEYS)]
    known = (*_MESSAGE_KEYS, *_TRACEBACK_KEYS, *_DETAIL_KEYS, *_LEVEL_KEYS, *_POD_KEYS)
    fields = {
        key: item
        for key, item in record.items()
        if key not in known
        and isinstance(item, (str, int, float))
        and not _ENVELOPE_KEY().fullmatch(key)
    }
    if fields and "\n" not in message and not _PART_OF_TRACEBACK().match(message):
        words.append(json.dumps(fields, ensure_ascii=False))
    return "\n".join([" ".join(words), *_strings(record, _TRACEBACK_KEYS)])
