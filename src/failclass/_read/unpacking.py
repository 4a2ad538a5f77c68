"""Unpack a compressed log as a stream, in bounded memory."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Iterator
from typing import Any

_STEP = 4096  # The most that one call takes or gives, and so the most that damage takes with it.
_MAX_UNPACKED = 1 << 33
_MAX_DEPTH = 3
_MAX_MEMORY = 1 << 27  # `xz -9` needs half of this.
_KINDS = {
    b"\x1f\x8b\x08": "gzip",
    b"\xfd7zXZ": "xz",
    b"]\0\0": "lzma",
    **{b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)},
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"PK\x03\x04": "zip",
}
MAGIC = tuple(_KINDS)


class _Gzip:
    """zlib's decompressor, with the interface of lzma's and bz2's."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(wbits=31)
        self._error: zlib.error | None = None
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, size: int) -> bytes:
        if self._error:
            raise self._error
        data, intact = self._zlib.unconsumed_tail + data, self._zlib.copy()
        try:
            text = self._zlib.decompress(data, size)
        except zlib.error as error:  # First give what comes before the damage.
            self._error, text = error, b""
            with contextlib.suppress(zlib.error):
                for at in range(len(data)):
                    text += intact.decompress(data[at : at + 1])
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(text) < size and not self._error
        return text


# Imported now, as no file may be left to open later. Some Pythons are built without these two.
_READERS: dict[str, Callable[[], Any]] = {"gzip": _Gzip}
_DAMAGE: tuple[type[Exception], ...] = (zlib.error, OSError)
with contextlib.suppress(ImportError):
    import bz2

    _READERS["bz2"] = bz2.BZ2Decompressor
with contextlib.suppress(ImportError):
    import lzma

    _READERS["xz"] = _READERS["lzma"] = lambda: lzma.LZMADecompressor(memlimit=_MAX_MEMORY)
    _DAMAGE += (lzma.LZMAError,)


class Unpacker:
    """Unpacks the data that begins with `head`. `warnings` gets why it stopped early."""

    def __init__(self, head: bytes, block: int, warnings: list[str], depth: int = 1) -> None:
        self._kind = next(kind for magic, kind in _KINDS.items() if head.startswith(magic))
        self._block, self._warnings, self._depth = block, warnings, depth
        self._reader: Any = None
        self._inner: Unpacker | None = None
        self._text = bytearray()
        self._size = 0
        self._stopped = False
        if self._kind not in _READERS or depth > _MAX_DEPTH:
            warnings.append(f"the log is a {self._kind} file, and was not read; unpack it first")
            self._stopped = True

    def feed(self, data: bytes, last: bool) -> Iterator[bytes]:
        """Give whole blocks, and with the `last` data what is left."""
        for start in range(0, len(data), _STEP):
            for text in self._unpack(data[start : start + _STEP]):
                self._text += text
                if len(self._text) >= self._block:
                    yield from self._hand_on(last=False)
        if last:
            if not self._stopped and not self._reader.eof:
                self._stop("is cut short; the rest of the log is unread")
            yield from self._hand_on(last=True)

    def _unpack(self, data: bytes) -> Iterator[bytes]:
        while not self._stopped:
            if self._reader is None or self._reader.eof:  # Appending to a file adds a stream.
                if not (data := data.lstrip(b"\0")):  # Padding.
                    return
                self._reader = _READERS[self._kind]()
            try:
                text = self._reader.decompress(data, _STEP)
            except _DAMAGE:
                self._stop("is damaged; the rest of the log is unread")
                return
            self._size += len(text)
            if self._size > _MAX_UNPACKED:
                self._stop("unpacks to over 8 GiB; the rest is unread")
            yield text
            data = self._reader.unused_data
            if self._reader.needs_input and not text and not self._reader.eof:
                return

    def _hand_on(self, last: bool) -> Iterator[bytes]:
        is_first = len(self._text) == self._size
        text = bytes(self._text[: self._block])
        del self._text[: self._block]
        if is_first and text.startswith(MAGIC):
            self._inner = Unpacker(text, self._block, self._warnings, self._depth + 1)
        if self._inner:
            yield from self._inner.feed(text, last)
            self._stopped |= self._inner._stopped
        else:
            yield text

    def _stop(self, why: str) -> None:
        self._stopped = True
        if not self._warnings:  # Damage to one layer also cuts those inside it short.
            self._warnings.append(f"the {self._kind} data {why}")
