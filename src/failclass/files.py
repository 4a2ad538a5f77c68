"""Files: logs to scan, histories to keep, and the error files that workers leave."""

from __future__ import annotations

import contextlib
import errno
import glob
import json
import os
import socket
import stat
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import BinaryIO, TypeVar

import attrs

from ._decision import Decision
from ._failure import Failure
from ._history import History
from ._policy import Policy
from ._scanner import Scanner
from ._termination import read_termination_message
from ._text import digest
from ._values import Findings

__all__ = [
    "install_excepthook",
    "read_error_files",
    "read_history",
    "read_report",
    "read_termination_message",
    "scan_file",
    "write_history",
]

_CHUNK = 1 << 18
_MAX_STEM = 100
_RANK_VARIABLES = (
    "RANK",
    "SLURM_PROCID",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "JOB_COMPLETION_INDEX",
)
_Path = str | os.PathLike[str]
_Value = TypeVar("_Value", History, Decision)


def scan_file(
    path: _Path, policy: Policy | None = None, failure: Failure | None = None
) -> Findings:
    """Scan a log of any size. `failure` has what else is known: exit code, rank, host."""
    failure = failure or Failure()
    with open(path, "rb") as file:
        named = attrs.evolve(failure, source=failure.source or os.fspath(path))
        return scan_stream(file, policy, named)


def scan_stream(
    file: BinaryIO,
    policy: Policy | None,
    failure: Failure,
    on_read: Callable[[int], None] | None = None,
) -> Findings:
    """Scan to the end of a pipe, or to where a file ended when it was opened."""
    scanner, done, status = Scanner(policy), 0, os.fstat(file.fileno())
    size = sys.maxsize
    if stat.S_ISREG(status.st_mode) and status.st_size:
        size, done = status.st_size, min(file.tell(), status.st_size)
    while chunk := file.read(min(_CHUNK, size - done)):
        scanner.feed(chunk)
        done += len(chunk)
        if on_read:
            on_read(done)
    if os.fstat(file.fileno()).st_size > size:
        warning = f"{failure.source} was still growing; only its first {size} bytes were read"
        failure = attrs.evolve(failure, warnings=(*failure.warnings, warning))
    return scanner.finish(failure)


def read_history(path: _Path) -> History | None:
    """Read a history, or None if there is no such file. A damaged one is a `ValueError`."""
    return _read(History, path, "not a history ({}); fix it, or delete it to start again")


def read_report(path: _Path) -> Decision | None:
    """Read the decision that `failclass run --report` wrote, or None if it wrote none."""
    return _read(Decision, path, "not a report of `failclass run` ({})")


def _read(kind: type[_Value], path: _Path, complaint: str) -> _Value | None:
    try:
        return kind.from_dict(json.loads(Path(path).read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{os.fspath(path)}: {complaint.format(error)}") from None


def write_history(path: _Path, history: History) -> None:
    """Replace the file atomically: a writer that is killed leaves the old one whole."""
    write_atomically(path, json.dumps(history.to_dict()) + "\n")


def write_atomically(path: _Path, text: str, *, tidy: bool = True) -> None:
    """`tidy` lists the folder, to delete the drafts that killed writers of this file left."""
    target = Path(os.path.realpath(path))
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device must stay.
            Path(path).write_text(text, encoding="utf-8")
        else:
            _replace(target, text, tidy)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _replace(target: Path, text: str, tidy: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    stem = target.name if len(target.name) <= _MAX_STEM else digest(target.name)
    others = list(target.parent.glob(f".{glob.escape(stem)}.{'[0-9a-f]' * 12}.tmp")) if tidy else []
    draft = target.with_name(f".{stem}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "x", encoding="utf-8") as file:
            with contextlib.suppress(OSError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        # A writer that began later has finished, and deleted our draft. Its text is the newer.
        if error.errno not in (errno.ENOENT, errno.ESTALE) or not target.exists():
            raise
    finally:
        draft.unlink(missing_ok=True)
    for other in others:
        with contextlib.suppress(OSError):
            other.unlink()


def install_excepthook(directory: _Path, rank: int | None = None) -> None:
    """Have an uncaught exception written to `error-<rank>.json` in `directory`.

    The rank defaults to the launcher's environment variable. The previous hook still runs, and a
    fault in writing never hides the error. Give each attempt a directory of its own.
    """
    previous, started, folder = sys.excepthook, time.time(), os.path.abspath(directory)

    def hook(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
        try:
            _write_error_file(folder, error, _rank() if rank is None else rank, started)
        except Exception as fault:
            with contextlib.suppress(Exception):
                print(f"WARNING failclass wrote no error file: {fault}", file=sys.stderr)
        finally:
            previous(kind, error, stack)

    sys.excepthook = hook


def _rank() -> int | None:
    values = (os.environ.get(name, "") for name in _RANK_VARIABLES)
    return next((int(value) for value in values if value.isdecimal()), None)


def _write_error_file(folder: str, error: BaseException, rank: int | None, started: float) -> None:
    host = socket.gethostname()
    failure = Failure(exception=error, rank=rank, host=host, started=started, ended=time.time())
    record = {**failure.to_dict(), "traceback": "".join(traceback.format_exception(error))}
    name = f"{host}-{os.getpid()}" if rank is None else rank
    path = os.path.join(folder, f"error-{name}.json")
    # Thousands of ranks may write here at once, each only once.
    write_atomically(path, json.dumps(record, indent=1) + "\n", tidy=False)


def read_error_files(directory: _Path) -> list[Failure]:
    """Read what `install_excepthook` wrote. An unreadable file becomes a warning."""
    failures = []
    for path in sorted(Path(directory).glob("error-*.json")):
        try:
            failure = Failure.from_dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, RecursionError) as error:
            failure = Failure(warnings=[f"{path}: unreadable error file ({error})"])
        failures.append(attrs.evolve(failure, source=str(path)))
    return failures
