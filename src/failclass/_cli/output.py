"""The output of `failclass run`, whose reader may be slow, gone, or stalled for good."""

from __future__ import annotations

import os
import queue
import select
import signal
import threading

from .signals import Signals

_PATIENCE = 3.0


class Output:
    """Writes wait for their reader, until no job runs and a signal has told us to stop.

    A blocked write cannot be called off, so each descriptor has a thread that can be left behind.
    """

    def __init__(self, signals: Signals) -> None:
        self.idle = threading.Event()  # The job has not begun, or has ended.
        self.idle.set()
        self._signals = signals
        self._writers = {fd: _Writer(fd) for fd in (1, 2)}  # Now: the job may use up the threads.
        self._stalled: set[int] = set()

    def say(self, message: str) -> None:
        # Not by `sys.stderr`: were its buffer stuck, Python would change the exit code to 120.
        self.write(2, f"failclass: {message}\n".encode(errors="replace"))

    def write(self, fd: int, data: bytes) -> None:
        if fd in self._stalled:
            return
        writer = self._writers[fd]
        writer.waiting.put(data)
        while not writer.written.acquire(timeout=_PATIENCE):
            if self.idle.is_set() and self._signals.told_to_stop():
                self._stalled.add(fd)
                return


class _Writer:
    def __init__(self, fd: int) -> None:
        self.waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.written = threading.Semaphore(0)
        threading.Thread(target=self._serve, args=(fd,), daemon=True).start()
        self.written.acquire()

    def _serve(self, fd: int) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They are for the job.
        while True:
            self.written.release()
            _write_fully(fd, self.waiting.get())


def _write_fully(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            select.select([], [fd], [])
        except OSError:  # A full disk or a reader that left must not stop the job.
            return
