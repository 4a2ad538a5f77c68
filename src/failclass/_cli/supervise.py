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


def supervise(
    command: Sequence[str], pump: Pump, signals: Signals, on_sigterm: Callable[[], None]
) -> int:
    """Give the command's exit code, -N for signal N. Raise `OSError` if it cannot start."""
    die_with_us = _death_pact()

    def prepare() -> None:
        die_with_us()
        signals.unblock()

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
    with contextlib.closing(Witness()) as witness:
        child.returncode = _wait(child.pid, signals, witness, on_sigterm)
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


def _wait(pid: int, signals: Signals, witness: Witness, on_sigterm: Callable[[], None]) -> int:
    while True:
        number, from_terminal = signals.take()
        if number == signal.SIGCHLD:
            # As a container's first process, we inherit every orphan, and must reap it.
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == pid:
                    return os.waitstatus_to_exitcode(reaped[1])
            continue
        if number == signal.SIGTERM:
            on_sigterm()
        with contextlib.suppress(OSError):
            typed = from_terminal and number != signal.SIGHUP  # It signals the command itself.
            if not witness.reached(pid, number) and not typed:
                os.kill(pid, number)
