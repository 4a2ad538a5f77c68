"""The results of `subprocess`, `multiprocessing` and `torch.multiprocessing`."""

from __future__ import annotations

import subprocess

from .. import Failure


def from_process(result: object) -> list[Failure]:
    """Read a process that has ended, or the exception that reports it. Success gives no failure.

    Output is taken where it was captured. Open pipes are left alone, since reading may block.
    """
    if isinstance(result, BaseException):
        index = getattr(result, "error_index", None)
        rank = index if type(index) is int else None
        stopped_for = "hang" if isinstance(result, subprocess.TimeoutExpired) else None
        return [Failure(exception=result, rank=rank, stopped_for=stopped_for)]
    code = _exit_code(result)
    if code == 0:
        return []
    streams = {
        name: text.encode(errors="backslashreplace") if isinstance(text, str) else text
        for name in ("stdout", "stderr")
        if isinstance(text := getattr(result, name, None), (str, bytes)) and text
    }
    # One log, so that what was printed can explain the exit code, or be explained by it.
    log = b"\n".join(streams.values()) or None
    return [Failure(log=log, exit_code=code, source="+".join(streams) or None)]


def _exit_code(process: object) -> int:
    if callable(poll := getattr(process, "poll", None)) and hasattr(process, "returncode"):
        poll()
    for name in ("returncode", "exitcode"):
        code = getattr(process, name, NotImplemented)
        if isinstance(code, int):
            return code
        if code is None:
            raise ValueError("the process has not ended; wait for it first")
    raise TypeError(
        "from_process takes a CompletedProcess, a Popen, a multiprocessing.Process, or an "
        f"exception such as CalledProcessError, not {type(process).__name__}"
    )
