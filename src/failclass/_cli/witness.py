"""Tell a signal that was sent to `failclass run` from one that was sent to the whole job.

The command must not get the second kind twice: a repeat may cut its last checkpoint short. An idle
process beside it has our signals blocked, so /proc shows which of them it was sent too.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
from pathlib import Path

_WATCHED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_SPREAD = 0.1  # Seconds. A scheduler signals the processes one by one.


class Witness:
    def __init__(self) -> None:
        self._watched = {signal.Signals[name] for name in _WATCHED}
        self._seen: set[int] = set()
        self._process = _start()

    def has(self, number: int) -> bool:
        return bool(self._process and _pending(self._process[0]) >> (number - 1) & 1)

    def went_to_all(self, number: int) -> bool:
        """Ask once for each signal that we take."""
        if number in self._watched and number not in self._seen and self._process:
            time.sleep(_SPREAD)
            if pending := set(filter(self.has, self._watched)):
                self._seen |= pending
                self.close()  # Only a new one can show the same signal again.
                self._process = _start()
        seen = number in self._seen
        # What we were not sent ourselves must not hide a later signal that we are.
        self._seen = (self._seen & signal.sigpending()) - {number}
        return seen

    def close(self) -> None:
        if self._process:
            (pid, lifeline), self._process = self._process, None
            os.close(lifeline)
            with contextlib.suppress(OSError):
                os.waitpid(pid, 0)


def _start() -> tuple[int, int] | None:
    """Give its id, and a pipe whose closing ends it."""
    try:
        end, lifeline = os.pipe()
    except OSError:
        return None
    streams = [(os.POSIX_SPAWN_DUP2, end, fd) for fd in range(3)]
    try:
        return os.posix_spawnp("cat", ["cat"], {}, file_actions=streams), lifeline
    except OSError:
        os.close(lifeline)
        return None
    finally:
        os.close(end)


def _pending(pid: int) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(rb"ShdPnd:\s*(\w+)", Path(f"/proc/{pid}/status").read_bytes()):
            return int(found[1], 16)
    return 0
