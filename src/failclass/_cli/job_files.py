"""What `failclass run` reads of the job's own files: further logs, and its progress."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

from .file_access import FileAccess, is_special, read_pipe
from .transcript import Transcript

_SAMPLE = 4096
_CHUNK = 1 << 20


class FurtherLog:
    """A log that may be appended to, so that only what this run added is evidence."""

    def __init__(self, path: str, files: FileAccess) -> None:
        self.path, self._files = path, files
        self._size, self._modified, self._old_end, self._cut = 0, 0, b"", sys.maxsize
        with contextlib.suppress(OSError):
            files.call(path, self._note_old_part)

    def cut(self) -> None:
        """Whatever is added from now on comes after SIGTERM."""
        self._cut = 0
        with contextlib.suppress(OSError):
            self._cut = self._files.call(self.path, lambda: os.path.getsize(self.path))

    def read_into(self, transcript: Transcript) -> None:
        for position, chunk in self._chunks():
            early = max(self._cut - position, 0)
            transcript.feed(chunk[:early], late=False)
            transcript.feed(chunk[early:], late=True)

    def _chunks(self) -> Iterator[tuple[int, bytes]]:
        path, call = self.path, self._files.call
        if call(path, lambda: is_special(path)):
            yield from ((0, chunk) for chunk in read_pipe(path))
            return
        file, position, size = call(path, self._open_new_part)
        # Only to where it ends now: a background child may write on for ever.
        while position < size:
            count = min(_CHUNK, size - position)
            if not (chunk := call(path, functools.partial(os.pread, file, count, position))):
                break
            yield position, chunk
            position += len(chunk)
        os.close(file)

    def _note_old_part(self) -> None:
        if os.path.isfile(self.path):
            with open(self.path, "rb") as file:
                status = os.fstat(file.fileno())
                self._size, self._modified = status.st_size, status.st_mtime_ns
                file.seek(max(self._size - _SAMPLE, 0))
                self._old_end = file.read(min(self._size, _SAMPLE))

    def _open_new_part(self) -> tuple[int, int, int]:
        with open(self.path, "rb") as file:
            start = self._size if self._old_end and self._has_old_part(file) else 0
            size = os.fstat(file.fileno()).st_size or _CHUNK  # Files in /proc give no size.
            return os.dup(file.fileno()), start, size

    def _has_old_part(self, file: BinaryIO) -> bool:
        status = os.fstat(file.fileno())
        if status.st_size == self._size and status.st_mtime_ns != self._modified:
            return False  # Written to, but no longer: the same failure, written afresh.
        file.seek(self._size - len(self._old_end))
        return file.read(len(self._old_end)) == self._old_end


def read_progress(path: str) -> float | None:
    """Give the file's last word, if it is a number. No file means that nothing is saved yet."""
    end = b""
    try:
        if special := is_special(path):
            for chunk in read_pipe(path):
                end = (end + chunk)[-_SAMPLE:]
        else:
            with open(path, "rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - _SAMPLE, 0))
                end = file.read(_SAMPLE)
        if not (words := end.decode("utf-8-sig", "replace").split()):
            return None if special else 0
        progress = float(words[-1])
    except FileNotFoundError:
        return 0
    except (OSError, ValueError):
        return None
    return progress if math.isfinite(progress) else None
