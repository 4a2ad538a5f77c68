"""Run a command, pass its output and signals through, and let a listener read along."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence

from .output import Output
from .signals import Signals

_READ = 1 << 20  # More than a pipe holds, so that one read empties it.
_MAX_PARTIAL = 1 << 16
_GRACE = 1.0  # For children that are still writing their last words when the command ends.
_POLL_MS = 50
_PR_SET_PDEATHSIG = 1


def supervise(
    command: Sequence[str], listen: Callable[[bytes], None], output: Output, signals: Signals
) -> int:
    """Give the command's exit code, -N for signal N. Raise `OSError` if it cannot start."""
    die_with_us = _death_pact()

    def prepare() -> None:
        die_with_us()
        signals.unblock()

    child = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if _same_file(1, 2) else subprocess.PIPE,
        close_fds=False,  # MPI launchers hand their workers open descriptors.
        preexec_fn=prepare,
    )
    pipes = {pipe.fileno(): fd for fd, pipe in ((1, child.stdout), (2, child.stderr)) if pipe}
    pump = threading.Thread(target=_pump, args=(pipes, listen, output))
    output.idle.clear()
    pump.start()
    try:
        child.returncode = _wait(child.pid, signals)
    finally:
        output.idle.set()
        pump.join()
    return int(child.returncode)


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


def _same_file(one: int, other: int) -> bool:
    try:
        return os.path.sameopenfile(one, other)
    except OSError:
        return False


def _wait(pid: int, signals: Signals) -> int:
    while True:
        number, from_terminal = signals.take()
        if number == signal.SIGCHLD:
            # As a container's first process, we inherit every orphan, and must reap it.
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == pid:
                    return os.waitstatus_to_exitcode(reaped[1])
        elif not from_terminal or number == signal.SIGHUP:  # It signals the command itself.
            with contextlib.suppress(OSError):
                os.kill(pid, number)


def _pump(pipes: dict[int, int], listen: Callable[[bytes], None], output: Output) -> None:
    partial = dict.fromkeys(pipes, b"")
    deadline = None
    readable = select.poll()  # `select` refuses descriptors from 1024 on.
    for pipe in pipes:
        readable.register(pipe, select.POLLIN)
        os.set_blocking(pipe, False)
    while pipes:
        if deadline is None and output.idle.is_set():
            deadline = time.monotonic() + _GRACE
        last_round = deadline is not None and time.monotonic() > deadline
        readable.poll(_POLL_MS)
        # Errors are read first and heard last: older output must not look like work after them.
        for pipe, data in reversed([(pipe, _read(pipe)) for pipe in reversed(pipes)]):
            if data:
                output.write(pipes[pipe], data)
                data = partial[pipe] + data
                end = data.rfind(b"\n") + 1
                end = len(data) if len(data) - end > _MAX_PARTIAL else end
                listen(data[:end])
                partial[pipe] = data[end:]
            elif data is not None:
                readable.unregister(pipe)
                del pipes[pipe]
        if last_round:
            break
    for rest in filter(None, partial.values()):
        listen(rest + b"\n")


def _read(pipe: int) -> bytes | None:
    try:
        return os.read(pipe, _READ)
    except BlockingIOError:
        return None
