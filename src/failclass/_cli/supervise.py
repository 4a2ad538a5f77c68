"""Run a command to its end, and pass signals on to it."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from .._text import clean
from .pump import Pump
from .signals import Signals
from .witness import Witness

_PR_SET_PDEATHSIG = 1
_WRONG_COMMAND = (
    *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG),
    *(errno.EACCES, errno.EPERM, errno.ENOEXEC, errno.E2BIG),
)
_JUST_WRITTEN = 60


class Job(Protocol):
    def on_sigterm(self, pump: Pump) -> None:
        """One came from outside, and is about to be passed on."""

    def on_sigterm_to_all(self) -> None:
        """It went to every process, so the command may have had it first."""


def supervise(command: Sequence[str], pump: Pump, signals: Signals, job: Job) -> int:
    """Give the command's exit code, -N for signal N. Raise `OSError` if it cannot start."""
    die_with_us = _death_pact()

    def prepare() -> None:
        die_with_us()
        signals.unblock()

    with contextlib.closing(Witness()) as witness:
        try:
            child = subprocess.Popen(
                command,
                stdout=pump.inlets[0],
                stderr=pump.inlets[1],
                close_fds=False,  # MPI launchers hand their workers open descriptors.
                preexec_fn=prepare,
            )
        finally:
            pump.close_inlets()
        child.returncode = _wait(child.pid, pump, signals, witness, job)
    return int(child.returncode)


def why_not_started(program: str, error: OSError) -> str:
    """The rule `storage.cannot-start` knows the words for a fault that may pass."""
    passing = error.errno not in _WRONG_COMMAND
    if error.errno in (errno.ENOEXEC, errno.EACCES):  # As with a file that is half copied.
        with contextlib.suppress(OSError):
            path = shutil.which(program, os.F_OK) or ""
            passing = abs(time.time() - os.stat(path).st_ctime) < _JUST_WRITTEN
    return f"cannot run {clean(program, 120)}{' just now' * passing}: {error.strerror}"


def _death_pact() -> Callable[[], None]:
    """Give what a child must call to be killed when we are: SIGKILL cannot be forwarded."""
    if sys.platform != "linux":
        return lambda: None
    try:
        import ctypes
    except ImportError:  # Python was built without libffi.
        return lambda: None
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def join() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    return join


def _wait(pid: int, pump: Pump, signals: Signals, witness: Witness, job: Job) -> int:
    missed: set[int] = {*signal.sigpending()}  # These may have come before the command was there.
    while True:
        number, from_terminal, sender = signals.take()
        if number == signal.SIGCHLD:
            # As a container's first process, we inherit every orphan, and must reap it.
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == pid:
                    return os.waitstatus_to_exitcode(reaped[1])
            continue
        if sender == pid and witness.has(number):  # A script's own `kill 0`, as it tidies up.
            witness.went_to_all(number)
            signals.taken.discard(number)
            continue
        if number == signal.SIGTERM:
            job.on_sigterm(pump)
        if (to_all := witness.went_to_all(number)) and number == signal.SIGTERM:
            job.on_sigterm_to_all()
        with contextlib.suppress(OSError):
            typed = from_terminal and number != signal.SIGHUP  # It signals the command itself.
            has_it = to_all and number not in missed and os.getpgid(pid) == os.getpgrp()
            if not typed and not has_it:
                os.kill(pid, number)
        missed.discard(number)
