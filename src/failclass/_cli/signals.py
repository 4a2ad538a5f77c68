"""The signals of `failclass run`. They are blocked, and taken one at a time.

The kernel drops an unhandled signal to a container's first process, but keeps a blocked one.
"""

from __future__ import annotations

import signal
import time
from typing import NamedTuple

_STOPS = ("HUP", "INT", "QUIT", "TERM")
_WARNINGS = ("USR1", "USR2", "XCPU")  # Schedulers send these when the end is near.
_OTHERS = ("ALRM", "WINCH", "CONT", "URG", "CHLD")
_FIRST_REAL_TIME = 34
_SI_KERNEL = 0x80
_POLL = 0.05


class Received(NamedTuple):
    number: int
    from_terminal: bool
    sender: int | None = None


class Signals:
    """They stay blocked to the end, so that a late one cannot cost the verdict."""

    def __init__(self) -> None:
        self._held = _numbers(_STOPS + _WARNINGS + _OTHERS)
        self._held |= {number for number in signal.valid_signals() if number >= _FIRST_REAL_TIME}
        # Under nohup, a hangup must not end the wait.
        ignored = {number for number in self._held if signal.getsignal(number) == signal.SIG_IGN}
        self._stops, self._warnings = _numbers(_STOPS) - ignored, _numbers(_WARNINGS) - ignored
        self.taken: set[int] = set()
        # Were it ignored, the exit code would be lost.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._held)

    def unblock(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def told_to_stop(self) -> bool:
        return any(map(self.came, self._stops))

    def came(self, number: int) -> bool:
        return number in self.taken or number in signal.sigpending()

    def take(self) -> Received:
        if hasattr(signal, "sigwaitinfo"):
            info = signal.sigwaitinfo(self._held)
            received = Received(info.si_signo, info.si_code == _SI_KERNEL, info.si_pid)
        else:
            received = Received(signal.sigwait(self._held), False)
        self.taken.add(received.number)
        return received

    def sleep(self, seconds: float) -> Received | None:
        """Give the signal that cut the sleep short. The others were for a command: drop them."""
        deadline = time.monotonic() + seconds
        while True:
            while self._held & signal.sigpending():  # macOS has no sigtimedwait.
                if (received := self.take()).number in self._stops | self._warnings:
                    return received
            if time.monotonic() >= deadline:
                return None
            time.sleep(_POLL)


def _numbers(names: tuple[str, ...]) -> set[int]:
    return {signal.Signals[f"SIG{name}"] for name in names}


def die_of(number: int) -> None:
    """It returns only in a container's first process, which cannot kill itself."""
    signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.raise_signal(number)
