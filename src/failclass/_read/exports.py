"""Files that a log service exports: indented JSON, CSV, and records that come newest first."""

from __future__ import annotations

import json
import re

from .._text import lazy
from .json_records import HAS_MESSAGE, MESSAGE_KEYS, is_newest_first, unwrap

_SERVICE_KEYS = rb'"(?:events|results|resultType|values|insertId|textPayload|resourceLogs)" ?:'
_INDENTED_FIELD = lazy(rf'\s+(?:"(?:{"|".join(MESSAGE_KEYS)}|value)" ?: ?)?("(?:[^"\\]|\\.)*"),?')
_CSV_ROW = lazy(r'\d[^,]{0,40},(?:"(.*)"|(.*))')


class Export:
    """Knows a file's format from its first block."""

    def __init__(self, head: bytes) -> None:
        first_line = head[:80].partition(b"\n")[0].strip()
        self._indented = first_line in (b"{", b"[") and bool(re.search(_SERVICE_KEYS, head))
        self._csv = first_line.replace(b"@", b"") == b"timestamp,message"
        records = first_line.startswith(b"{") and head.count(b"\n{") > 0
        self.newest_first = (self._indented or records) and is_newest_first(head.decode("latin-1"))

    def wraps(self, data: bytes) -> bool:
        return self._indented or self._csv or (b"{" in data and bool(HAS_MESSAGE.search(data)))

    def text_of(self, row: bytes) -> str:
        text = row.decode(errors="replace")
        if self._csv and (cell := _CSV_ROW().fullmatch(text)):
            return cell[2] if cell[1] is None else cell[1].replace('""', '"')
        if self._indented and (field := _INDENTED_FIELD().fullmatch(text)):
            try:
                value = str(json.loads(field[1]))
            except ValueError:
                return text
            return text if value.isdigit() else value  # Loki gives a time before each line.
        return unwrap(text)
