"""The output of `failclass run`, whose reader may be slow, gone, or stalled for good."""

from __future__ import annotations

import errno
import os
import queue
import select
import signal
import threading

from .signals import Signals

_PATIENCE = 3.0
_NAMES = {1: "standard output", 2: "standard error"}
_MOST_LOST = 1 << 24  # Bytes in a row. A command that writes until it can't must still end.


class Output:
    """Writes wait for their reader, until no job runs and a signal has told us to stop.

    A blocked write cannot be called off, so each descriptor has a thread that can be left behind.
    """

    def __init__(self, signals: Signals) -> None:
        self.idle = threading.Event()  # The job has not begun, or has ended.
        self.idle.set()
        self.loss: str | None = None  # Why some of the command's output was not delivered.
        self.gave_up = False  # So much was lost that the command is to get a broken pipe.
        self._signals = signals
        self._writers = {fd: _Writer(fd) for fd in _NAMES}  # Now: the job may use up the threads.
        self._stalled: set[int] = set()
        self._lost = dict.fromkeys(_NAMES, 0)

    def say(self, message: str) -> None:
        # Not by `sys.stderr`: were its buffer stuck, Python would change the exit code to 120.
        self.write(2, f"failclass: {message}\n".encode(errors="replace"))

    def pass_on(self, fd: int, data: bytes) -> bool:
        """Write the command's output. Give False if it is to write no more there."""
        if not (error := self.write(fd, data)):
            self._lost[fd] = 0
            return True
        if error.errno == errno.EPIPE:
            return False
        self.lose(fd, error)
        self._lost[fd] += len(data)
        self.gave_up |= self._lost[fd] > _MOST_LOST
        return self._lost[fd] <= _MOST_LOST

    def settle(self, fd: int) -> None:
        """A network file system may report a failed write only when the file is closed."""
        if error := self.write(fd, b""):
            self.lose(fd, error)

    def lose(self, fd: int, error: OSError) -> None:
        if not self.loss:
            self.loss = f"could not write the command's {_NAMES[fd]}: {error.strerror}"
            self.say(self.loss)

    def write(self, fd: int, data: bytes) -> OSError | None:
        if fd not in self._stalled:
            writer = self._writers[fd]
            writer.waiting.put(data)
            while True:
                try:
                    return writer.results.get(timeout=_PATIENCE)
                except queue.Empty:
                    if self.idle.is_set() and self._signals.told_to_stop():
                        break
        self._stalled.add(fd)
        return OSError(errno.EAGAIN, "nobody reads it")


def hold_closed_streams() -> None:
    """Keep other files off a closed standard stream. Writing to it still fails."""
    while (spare := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(spare)


class _Writer:
    def __init__(self, fd: int) -> None:
        self.waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.results: queue.SimpleQueue[OSError | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, args=(fd,), daemon=True).start()
        self.results.get()

    def _serve(self, fd: int) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They are for the job.
        self.results.put(None)
        while True:
            try:
                if data := self.waiting.get():
                    _write_fully(fd, data)
                else:
                    os.close(os.dup(fd))
            except OSError as error:
                self.results.put(error)
            else:
                self.results.put(None)


def _write_fully(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            select.select([], [fd], [])
