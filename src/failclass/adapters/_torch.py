"""torch elastic's records of dead workers, and DLRover's, which are built on them."""

from __future__ import annotations

import ast
import contextlib
import datetime
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs

from .. import Failure, Findings, Policy, Scanner, mark_stopped_peers
from ..files import scan_file

_SUMMARY_HOST = re.compile(r"^  host {6}: (\S+)$", re.MULTILINE)
# torch's message for a worker that recorded no error.
_PLACEHOLDER = re.compile(r"Signal \d+ \(\S+\) received by PID \d+$|To enable traceback see: ")
_RANK_PREFIX = re.compile(rb"^\[rank(\d{1,9})\]: ", re.MULTILINE)
_ATTEMPT = re.compile(r"attempt_([0-9]{1,9})")
_NUMBER = re.compile(r"[0-9]{1,9}")
_WORKER_FILES = ("error.json", "stderr.log", "stdout.log")
_TAIL = 1 << 16
_FILE_TIME_SLACK = 1.0


def from_torch(thing: object, policy: Policy | None = None) -> list[Failure | Findings]:
    """Read what torchrun or an elastic agent left.

    `thing` is a `ChildFailedError` or another of the agent's exceptions, a `RunResult`, their
    `failures`, one `ProcessFailure`, a parsed error.json, or the path of an error.json or of a
    `--log-dir` tree. A tree's logs are scanned at once: give the `policy` that will decide.
    """
    Scanner(policy)  # Refuses a wrong policy now, not only on the day that there is a log.
    if isinstance(thing, str) and ("\n" in thing or thing.startswith("{")):
        raise TypeError("from_torch takes a str as a path; parse JSON, and put text in a Failure")
    if isinstance(thing, (str, os.PathLike)):
        path = Path(thing)
        return _read_tree(path, policy) if os.path.isdir(path) else [_read_error_file(path)]
    if isinstance(thing, Mapping) and "message" in thing:
        return [_error_record(thing)]
    if _is_worker(thing):
        return [_worker(thing, _field(thing, "local_rank"))]
    workers = getattr(thing, "failures", thing)
    if isinstance(workers, Mapping) and workers and all(map(_is_worker, workers.values())):
        host = _SUMMARY_HOST.search(str(thing)) if isinstance(thing, BaseException) else None
        return [
            attrs.evolve(failure, host=host[1] if host else None) for failure in _group(workers)
        ]
    if isinstance(thing, BaseException):
        return [Failure(exception=thing)]
    if isinstance(workers, Mapping) and not workers and hasattr(thing, "state"):
        state = str(getattr(thing.state, "name", thing.state))
        warning = f"the agent's state is {state}, but it names no failed worker"
        return [] if state in ("SUCCEEDED", "HEALTHY") else [Failure(warnings=[warning])]
    raise TypeError(
        "from_torch takes a ChildFailedError, a RunResult, a ProcessFailure, a parsed error.json, "
        f"or the path of an error.json or a log directory, not {type(thing).__name__}"
    )


def from_dlrover(report: object) -> list[Failure]:
    """Read the `failure_info` of a failover extension, or an agent's report to the master.

    The report is a `NodeFailure`, or its `error_data`, as JSON or parsed.
    """
    data = getattr(report, "log_content", getattr(report, "error_data", report))
    if isinstance(data, bytes):
        data = data.decode(errors="replace")
    workers = _parse_report(data) if isinstance(data, str) else data
    if isinstance(workers, Mapping) and all(map(_is_worker, workers.values())):
        return _group(workers)
    if not isinstance(data, str):
        raise TypeError(
            "from_dlrover takes a failure_info, a NodeFailure, or a report that maps ranks to "
            f"process errors, as JSON or parsed, not {type(report).__name__}"
        )
    if not data.lstrip().startswith("{"):  # A node's error is reported as plain text.
        return [Failure(log=data)]
    # With its ranks and exit codes lost, a peer's error could pass for the cause.
    return [Failure(warnings=["DLRover's failure report is unreadable"])]


def _parse_report(text: str) -> object:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    # The extension gets the repr of a dict of dataclasses. It is parsed, and never run.
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return _plain(ast.parse(text, mode="eval").body) if text.startswith("{") else None
    return None


def _plain(node: ast.expr | None) -> object:
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
        case ast.Dict(keys, values):
            return {str(_plain(key)): _plain(item) for key, item in zip(keys, values, strict=True)}
        case ast.Call(keywords=keywords):
            return {keyword.arg: _plain(keyword.value) for keyword in keywords}
    return None


# One worker's record, as an object or as a dict.


def _field(record: object, name: str) -> Any:
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)


def _is_worker(record: object) -> bool:
    return _field(record, "local_rank") is not None and _field(record, "exitcode") is not None


def _integer(value: Any) -> int | None:
    try:
        return int(value) if abs(float(value)) < 2**63 else None
    except (TypeError, ValueError, OverflowError):
        return None


def _error_record(record: object) -> Failure:
    """Read either form of error.json. A worker's record has the same `message`."""
    message = _field(record, "message")
    extra = _field(message, "extraInfo")
    texts = (_field(extra, "py_callstack"), _field(message, "message"), message)
    text = next((text for text in texts if isinstance(text, str) and text.strip()), None)
    stamp = _integer(_field(extra, "timestamp")) or _integer(_field(record, "timestamp"))
    return Failure(
        log=None if text is None or _PLACEHOLDER.match(text) else text,
        exit_code=_integer(_field(message, "errorCode")),
        ended=stamp or _local_time(_field(record, "datetime")),
    )


def _local_time(text: Any) -> float | None:
    try:
        return datetime.datetime.fromisoformat(text).timestamp()
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def _worker(record: object, rank: object) -> Failure:
    failure, code = _error_record(record), _integer(_field(record, "exitcode"))
    path = _field(record, "error_file")
    unexplained = not failure.log and (code or 0) > 0
    return attrs.evolve(
        failure,
        exit_code=code,
        rank=_integer(rank),
        source=path if isinstance(path, str) and path != "<N/A>" else None,
        warnings=["a worker left no error file; wrap its main in @record"] if unexplained else [],
    )


def _group(workers: Mapping[Any, object]) -> list[Failure]:
    """Read one agent's workers, without the exit codes that the agent itself brought about."""
    return mark_stopped_peers(_worker(record, rank) for rank, record in workers.items())


# The files: <log dir>/<run id>_<random>/attempt_<n>/<local rank>/


def _read_error_file(path: Path) -> Failure:
    try:
        failure = _error_record(json.loads(path.read_bytes()))
        fault = None if failure.log else "it holds no message"
    except (OSError, ValueError, RecursionError) as error:
        failure, fault = Failure(), getattr(error, "strerror", None) or str(error)
    return attrs.evolve(
        failure,
        rank=_local_rank(path.parent),
        source=str(path),
        warnings=[f"unreadable error file ({fault}): {path}"] if fault else [],
    )


def _read_tree(top: Path, policy: Policy | None) -> list[Failure | Findings]:
    """`top` is the log directory, or a run's, an attempt's or a worker's directory in it."""
    attempts = [last for run in (top, *_entries(top)) if (last := _last_attempt(run))]
    agents = [_workers_in(attempt) for attempt in _current(attempts)] or [_workers_in(top) or [top]]
    left = [x for workers in agents for x in _read_workers(workers, policy, len(agents) == 1)]
    return left or [Failure(warnings=[f"the last attempt left no error file and no log: {top}"])]


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _local_rank(worker: Path) -> int | None:
    folder = worker.absolute()
    in_tree = _NUMBER.fullmatch(folder.name) and _ATTEMPT.fullmatch(folder.parent.name)
    return int(folder.name) if in_tree else None


def _workers_in(attempt: Path) -> list[Path]:
    return [entry for entry in _entries(attempt) if _NUMBER.fullmatch(entry.name)]


def _files_of(workers: Iterable[Path]) -> list[Path]:
    paths = (worker / name for worker in workers for name in _WORKER_FILES)
    return [path for path in paths if os.path.isfile(path)]


def _last_attempt(run: Path) -> Path | None:
    numbered = {
        int(n[1]): entry for entry in _entries(run) if (n := _ATTEMPT.fullmatch(entry.name))
    }
    return numbered[max(numbered)] if numbered else None


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _current(attempts: list[Path]) -> list[Path]:
    """Tell the agents of the latest attempt from earlier runs that used the same directory.

    Their names may be alike, but an earlier run fell silent before the latest began. An attempt's
    directory last changes when its workers start.
    """
    began = max(map(_modified, attempts), default=0) - _FILE_TIME_SLACK
    return [
        attempt
        for attempt in attempts
        if max(map(_modified, [attempt, *_files_of(_workers_in(attempt))])) >= began
    ]


def _read_workers(
    workers: list[Path], policy: Policy | None, alone: bool
) -> list[Failure | Findings]:
    """Read one agent's workers. Among several agents, a local rank would name the wrong worker."""
    first_rank = _first_rank(workers)
    if first_rank is None and alone:
        first_rank = 0
    left: list[Failure | Findings] = []
    for worker in workers:
        local = _local_rank(worker)
        facts = Failure(
            rank=None if local is None or first_rank is None else first_rank + local,
            started=None if local is None else _modified(worker / "..") or None,
        )
        for path in _files_of([worker]):
            if path.suffix == ".json":
                failure = _read_error_file(path)
                facts = attrs.evolve(facts, ended=failure.ended)
                left.append(attrs.evolve(failure, rank=facts.rank, started=facts.started))
            else:
                left.append(_scan_log(path, policy, facts))
    return left


def _first_rank(workers: list[Path]) -> int | None:
    """Find the global rank of local rank 0, from the prefix that torch puts on a traceback."""
    for worker in workers:
        log, local = worker / "stderr.log", _local_rank(worker)
        if local is None or not os.path.isfile(log):
            continue
        with contextlib.suppress(OSError), open(log, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
            ranks = _RANK_PREFIX.findall(file.read(_TAIL))
            if ranks and int(ranks[-1]) >= local:
                return int(ranks[-1]) - local
    return None


def _scan_log(path: Path, policy: Policy | None, facts: Failure) -> Failure | Findings:
    try:
        return scan_file(path, policy, facts)
    except OSError as error:
        return attrs.evolve(facts, warnings=[f"unreadable log ({error.strerror}): {path}"])
