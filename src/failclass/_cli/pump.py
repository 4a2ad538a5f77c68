"""Carry a command's output to ours, and let a transcript read along."""

from __future__ import annotations

import contextlib
import os
import select
import stat
import subprocess
import sys
import threading
import time

from .output import Output
from .relay import relay
from .transcript import Transcript

_READ = 1 << 20  # More than a pipe holds, so that one read empties it.
_MAX_PARTIAL = 1 << 16
_GRACE = 1.0  # For children that are still writing their last words when the command ends.
_POLL_MS = 50


class _Stream:
    """The pipe that stands in for our descriptor `fd`. `cut` is where SIGTERM came, in bytes."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.pipe, self.inlet = os.pipe()
        os.set_blocking(self.pipe, False)
        self.read = self.heard = 0
        self.cut = sys.maxsize
        self.partial = b""


class Pump:
    def __init__(self, output: Output, transcript: Transcript) -> None:
        self._output, self._transcript = output, transcript
        self._streams = [_Stream(fd) for fd in ((1,) if os.path.sameopenfile(1, 2) else (1, 2))]
        self.inlets = self._streams[0].inlet, self._streams[-1].inlet
        self._open = list(self._streams)
        self._reading = threading.Lock()
        self._events = select.poll()  # `select` refuses descriptors from 1024 on.
        for stream in self._streams:
            self._events.register(stream.pipe, select.POLLIN)
            self._events.register(stream.fd, 0)  # Only to hear that its reader has left.
        self._round(0)
        output.idle.clear()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def cut(self) -> None:
        """Whatever the command writes from now on comes after SIGTERM."""
        import fcntl  # Windows has neither, and imports this file for the other commands.
        import termios

        with self._reading:
            for stream in self._open:
                unread = fcntl.ioctl(stream.pipe, termios.FIONREAD, bytes(4))
                stream.cut = stream.read + int.from_bytes(unread, sys.byteorder)

    def close_inlets(self) -> None:
        for stream in self._streams:
            os.close(stream.inlet)

    def finish(self) -> list[subprocess.Popen[bytes]]:
        """Give the processes that serve the pipes which background children still hold."""
        self._output.idle.set()
        self._thread.join()
        for stream in self._streams:
            self._flush(stream, stream.heard > stream.cut)
            if stream.read:
                self._output.settle(stream.fd)
        # To hold standard error for nothing would keep its reader waiting.
        relays, may_complain = [], self._streams[-1] in self._open
        for stream in list(self._open):
            try:
                os.set_blocking(stream.pipe, True)
                relays.append(relay(stream.pipe, stream.fd, may_complain))
            except OSError as error:
                self._output.lose(stream.fd, error)
            self._close(stream)
        return relays

    def _serve(self) -> None:
        deadline, last_round = None, False
        while self._open and not last_round:
            if deadline is None and self._output.idle.is_set():
                deadline = time.monotonic() + _GRACE
            last_round = deadline is not None and time.monotonic() > deadline
            self._round(_POLL_MS)

    def _round(self, timeout: int) -> None:
        events = dict(self._events.poll(timeout))
        # Errors are read first and heard last: older output must not look like work after them.
        for stream, data in reversed([(each, self._read(each)) for each in reversed(self._open)]):
            wanted = data != b""
            if data:
                wanted = self._output.pass_on(stream.fd, data)
                self._hear(stream, data)
            if wanted and stream.fd in events:
                wanted = not _is_a_pipe(stream.fd)  # On any other, the next write tells.
                self._ignore(stream.fd)
            if not wanted:
                self._hear(stream, self._read(stream) or b"")
                self._close(stream)  # The command's next write meets a broken pipe.

    def _read(self, stream: _Stream) -> bytes | None:
        with self._reading, contextlib.suppress(BlockingIOError):
            data = os.read(stream.pipe, _READ)
            stream.read += len(data)
            return data
        return None

    def _hear(self, stream: _Stream, data: bytes) -> None:
        early = max(stream.cut - stream.heard, 0)
        self._hear_lines(stream, data[:early], late=False)
        if early < len(data):
            if stream.heard <= stream.cut:
                self._flush(stream, late=False)
            self._hear_lines(stream, data[early:], late=True)
        stream.heard += len(data)

    def _hear_lines(self, stream: _Stream, data: bytes, late: bool) -> None:
        if data:
            data = stream.partial + data
            end = data.rfind(b"\n") + 1
            end = len(data) if len(data) - end > _MAX_PARTIAL else end
            self._transcript.feed(data[:end], late)
            stream.partial = data[end:]

    def _flush(self, stream: _Stream, late: bool) -> None:
        if stream.partial:
            self._transcript.feed(stream.partial + b"\n", late)
            stream.partial = b""

    def _ignore(self, fd: int) -> None:
        with contextlib.suppress(KeyError):
            self._events.unregister(fd)

    def _close(self, stream: _Stream) -> None:
        self._ignore(stream.pipe)
        self._ignore(stream.fd)
        with self._reading:
            self._open.remove(stream)
            os.close(stream.pipe)


def _is_a_pipe(fd: int) -> bool:
    return stat.S_ISFIFO(os.fstat(fd).st_mode)
