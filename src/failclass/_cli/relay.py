"""Pass on what background children print after `failclass run` has returned."""

from __future__ import annotations

import subprocess
import sys

# Not `cat`: an image may have none, and it fails on an output that is set not to block.
_COPY = """
import os, select, sys
try:
    while data := os.read(0, 1 << 16):
        while data:
            try:
                data = data[os.write(1, data):]
            except BlockingIOError:
                select.select([], [1], [])
except BrokenPipeError:
    pass
except OSError as error:
    sys.exit(f"failclass: could not write a background process's output: {error.strerror}")
"""


def relay(pipe: int, fd: int, may_complain: bool) -> subprocess.Popen[bytes]:
    """It inherits our blocked signals, so it ends only when the pipe's writers have."""
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _COPY],
        stdin=pipe,
        stdout=fd,
        stderr=None if may_complain else subprocess.DEVNULL,
        cwd="/",
    )
