"""The history of `failclass run`: whose it is, how much of its delay is left, and when it goes."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from .._history import History
from .._text import clean
from .._values import Verdict
from ..files import read_history
from .file_access import is_special

_ROOM = 1 << 16


def resume(path: str, say: Callable[[str], None]) -> History | None:
    """Give the history, unless it is that of a job that has ended."""
    if is_special(path):
        raise ValueError(f"{path}: a history must be a regular file")
    history = read_history(path)
    if history and history.tail and history.tail[-1].verdict is Verdict.ABORT:
        say(f"{clean(path)} is from a job that was aborted, so this one starts afresh")
        return None
    return history


def delay_left(path: str, history: History) -> float:
    """The file was written as the delay began, though perhaps by a host with another clock."""
    try:
        age = time.time() - os.stat(path).st_mtime
    except OSError:
        return 0
    return max(history.delay - max(age, 0), 0)


def clear(path: str) -> None:
    """Remove what `write_history` wrote: never a link to it, and never a device."""
    if os.path.isfile(path):
        Path(os.path.realpath(path)).unlink(missing_ok=True)


def room_for(path: str) -> contextlib.ExitStack:
    """Hold space on a file's disk until closed, since the job may fill that disk."""
    room = contextlib.ExitStack()
    with contextlib.suppress(OSError):
        folder = next(filter(os.path.isdir, Path(os.path.realpath(path)).parents))
        file = room.enter_context(tempfile.TemporaryFile(dir=folder, buffering=0))  # noqa: SIM115
        file.write(os.urandom(_ROOM))  # Random, since some disks compress.
    return room
