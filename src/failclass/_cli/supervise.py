"""Run a command, pass its output and signals through, and let a listener read along."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence

_READ = 1 << 20  # More than a pipe holds, so that one read empties it.
_MAX_PARTIAL = 1 << 16
_GRACE = 1.0  # For children that are still writing their last words when the command ends.
_POLL = 0.05
_FORWARDED = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH", "CONT", "XCPU", "URG")
_FIRST_REAL_TIME = 34
_SI_KERNEL = 0x80


def supervise(command: Sequence[str], listen: Callable[[bytes], None]) -> int:
    """Give the command's exit code, -N for signal N. Raise `OSError` if it cannot start.

    The signals stay blocked afterwards, so that a late one cannot cost the verdict.
    """
    signals: set[int] = {signal.Signals[f"SIG{name}"] for name in (*_FORWARDED, "CHLD")}
    signals |= {number for number in signal.valid_signals() if number >= _FIRST_REAL_TIME}
    signal.signal(signal.SIGCHLD, lambda *_: None)  # Were it ignored, the exit code would be lost.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    child = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if _same_file(1, 2) else subprocess.PIPE,
        close_fds=False,  # MPI launchers hand their workers open descriptors.
        preexec_fn=unblock,
    )
    pipes = {pipe.fileno(): fd for fd, pipe in ((1, child.stdout), (2, child.stderr)) if pipe}
    ended = threading.Event()
    pump = threading.Thread(target=_pump, args=(pipes, listen, ended))
    pump.start()
    try:
        child.returncode = _wait(child.pid, signals)
    finally:
        ended.set()
        pump.join()
    return int(child.returncode)


def _same_file(one: int, other: int) -> bool:
    try:
        return os.path.sameopenfile(one, other)
    except OSError:
        return False


def _wait(pid: int, signals: set[int]) -> int:
    while True:
        if hasattr(signal, "sigwaitinfo"):
            info = signal.sigwaitinfo(signals)
            number, from_kernel = info.si_signo, info.si_code == _SI_KERNEL
        else:
            number, from_kernel = signal.sigwait(signals), False
        if number == signal.SIGCHLD:
            # As a container's first process, we inherit every orphan, and must reap it.
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == pid:
                    return os.waitstatus_to_exitcode(reaped[1])
        elif not from_kernel or number == signal.SIGHUP:  # The terminal signals the command itself.
            with contextlib.suppress(OSError):
                os.kill(pid, number)


def _pump(pipes: dict[int, int], listen: Callable[[bytes], None], ended: threading.Event) -> None:
    partial = dict.fromkeys(pipes, b"")
    deadline = None
    for pipe in pipes:
        os.set_blocking(pipe, False)
    while pipes:
        if deadline is None and ended.is_set():
            deadline = time.monotonic() + _GRACE
        last_round = deadline is not None and time.monotonic() > deadline
        select.select(list(pipes), [], [], _POLL)
        # Errors are read first and heard last: older output must not look like work after them.
        for pipe, data in reversed([(pipe, _read(pipe)) for pipe in reversed(pipes)]):
            if data:
                write_fully(pipes[pipe], data)
                data = partial[pipe] + data
                end = data.rfind(b"\n") + 1
                end = len(data) if len(data) - end > _MAX_PARTIAL else end
                listen(data[:end])
                partial[pipe] = data[end:]
            elif data is not None:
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


def write_fully(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            select.select([], [fd], [])
        except OSError:  # A full disk or a reader that left must not stop the job.
            return
