"""Turn a stream of raw bytes into blocks of short, plain rows.

Blocks are cut at fixed offsets, so the rows never depend on how the input was chunked.
"""

from __future__ import annotations

import codecs
import encodings.utf_8_sig
import encodings.utf_16  # noqa: F401  (A codec loads on first use, when no file may be left to open.)
import itertools
import re
import zlib
from collections.abc import Iterator, Sequence

from .._secrets import cut
from .._text import ESCAPE, encoding_of
from .exports import Export
from .quoting import is_quoted

_BLOCK = 1 << 18
_MAX_UNPACKED = 1 << 33
_MAX_ROW = 4096
_OVERLAP = 512
_NOT_LINE_ENDS = bytes(set(range(256)) - set(b"\r\n"))
_ONE_FOR_A_NEW_LINE = bytes.maketrans(b"\r\n", b"\0\1")
_ESC, _CR, _BACKSLASH = b"\x1b\r\\"  # `in` is much faster with a number.
_GZIP = b"\x1f\x8b\x08"
_ESCAPE = ESCAPE.encode()
_QUOTED_TRACEBACK = b"(most recent call last):\\n"
_NOT_TEXT = {
    b"\xfd7zXZ": "xz",
    **{b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)},
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"PK\x03\x04": "zip",
}
_MAGIC = tuple(_NOT_TEXT)

Block = tuple[list[bytes], Sequence[int]]
"""Rows, and the number of the line that each is on."""


class RowDecoder:
    """Undoes gzip, UTF-16, colours, JSON wrapping, odd line ends and very long lines."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._raw = bytearray()
        self._started = False
        self._gzip: zlib._Decompress | None = None
        self._unpacked = 0
        self._decoder: codecs.IncrementalDecoder | None = None
        self._rest = b""
        self._continued = False
        self._line = 0
        self._export: Export | None = None
        self.misread: str | None = None

    def feed(self, chunk: str | bytes) -> Iterator[Block]:
        for start in range(0, len(chunk), _BLOCK):
            piece = chunk[start : start + _BLOCK]
            self._raw += piece.encode(errors="replace") if isinstance(piece, str) else piece
            while len(self._raw) >= _BLOCK:
                raw = bytes(self._raw[:_BLOCK])
                del self._raw[:_BLOCK]
                for data in self._unpack(raw):
                    yield self._split(self._decode(data), last=False)

    def close(self) -> Iterator[Block]:
        for data in self._unpack(bytes(self._raw)):
            yield self._split(self._decode(data), last=not self._gzip)
        if self._gzip:
            if not self._gzip.eof and not self.warnings:
                self.warnings.append("the gzip data is cut short; the rest of the log is unread")
            yield self._split(b"", last=True)

    def _unpack(self, raw: bytes) -> Iterator[bytes]:
        if not self._started and raw.startswith(_GZIP):
            self._gzip = zlib.decompressobj(wbits=31)
        if not self._started and raw.startswith(_MAGIC):
            kind = next(kind for magic, kind in _NOT_TEXT.items() if raw.startswith(magic))
            self.warnings.append(f"the log is a {kind} file, and was not read; unpack it first")
        self._started = True
        if not self._gzip:
            yield b"" if self.warnings else raw
            return
        while raw and not self.warnings:
            if self._gzip.eof:  # Appending to a .gz file adds a member.
                self._gzip = zlib.decompressobj(wbits=31)
            intact = self._gzip.copy()
            try:
                data = self._gzip.decompress(raw, _BLOCK)
            except zlib.error:
                self.warnings.append("the gzip data is damaged; the rest of the log is unread")
                data = _salvage(intact, raw)
            raw = self._gzip.unused_data if self._gzip.eof else self._gzip.unconsumed_tail
            self._unpacked += len(data)
            if self._unpacked > _MAX_UNPACKED:
                self.warnings.append("the gzip data unpacks to over 8 GiB; the rest is unread")
            yield data

    def _decode(self, data: bytes) -> bytes:
        if self._decoder is None and data.isascii():  # It needs no work.
            return data
        if not self._decoder:
            head = b"" if self._line or self._rest else data
            self._decoder = codecs.getincrementaldecoder(encoding_of(head))(errors="replace")
        return self._decoder.decode(data).encode() if self._decoder else data

    def _split(self, data: bytes, last: bool) -> Block:
        data, continued = self._rest + data, self._continued
        data = data.replace(b"\0", b"")
        end = len(data) if last else data.rfind(b"\n") + 1
        if not end and len(data) < 4 * _BLOCK and not last:
            self._rest = data
            return [], ()
        self._continued = not end
        data, self._rest = (data[:end], data[end:]) if end else (data, cut(data, len(data) - _OVERLAP))
        if _ESC in data:
            data = re.sub(_ESCAPE, b"", data)
        rows, numbers = _number(data.removesuffix(b"\n"), self._line + (not continued))
        self._line = numbers[-1]
        if not (export := self._export):
            export = self._export = Export(data)
            if export.newest_first and last:
                rows, numbers = rows[::-1], numbers[::-1]
            elif export.newest_first:
                self.misread = (
                    "the log is newest first, and too long to reverse; export it oldest first"
                )
        wrapped = export.wraps(data)
        quoted = _BACKSLASH in data and _QUOTED_TRACEBACK in data
        if not wrapped and not quoted and not _has_a_long_row(data):
            return rows, numbers
        pieces = [_pieces(row, export if wrapped else None) for row in rows]
        repeated = map(itertools.repeat, numbers, map(len, pieces))
        return list(itertools.chain(*pieces)), list(itertools.chain(*repeated))


def _has_a_long_row(data: bytes) -> bool:
    """Hop from line end to line end, as far as a row may reach: far fewer steps than rows."""
    start = 0
    while len(data) - start > _MAX_ROW:
        end = start + _MAX_ROW + 1
        if not (start := data.rfind(b"\n", start, end) + 1 or data.rfind(b"\r", start, end) + 1):
            return True
    return False


def _number(data: bytes, first: int) -> Block:
    """Split into rows. A bare CR starts a row but, as in an editor, no new line."""
    if _CR not in data:
        rows = data.split(b"\n")
        return rows, range(first, first + len(rows))
    data = re.sub(rb"\r\r?\n", b"\n", data).rstrip(b"\r")
    line_ends = data.translate(_ONE_FOR_A_NEW_LINE, _NOT_LINE_ENDS)
    numbers = list(itertools.accumulate(line_ends, initial=first))
    return data.replace(b"\r", b"\n").split(b"\n"), numbers


def _salvage(unpacker: zlib._Decompress, raw: bytes) -> bytes:
    """Unpack what comes before the damage, which one large call would lose."""
    data = bytearray()
    try:
        for start in range(0, len(raw), 16):
            data += unpacker.decompress(raw[start : start + 16])
    except zlib.error:
        pass
    return bytes(data)


def _pieces(row: bytes, export: Export | None) -> list[bytes]:
    if export:
        row = re.sub(_ESCAPE, b"", export.text_of(row).encode(errors="replace"))
    if (at := row.find(_QUOTED_TRACEBACK)) >= 0:
        lead = row[:at].decode(errors="replace").removesuffix("Traceback ")
        if not is_quoted(lead, 0, len(lead), traceback=True):
            row = row.replace(b"\\n", b"\n").replace(b'\\"', b'"').replace(b"\\'", b"'")
    if len(row) <= _MAX_ROW:
        return row.splitlines() or [b""]
    return [
        cut(part, start, start + _MAX_ROW)
        for part in row.splitlines()
        for start in range(0, max(len(part) - _OVERLAP, 1), _MAX_ROW - _OVERLAP)
    ]
