"""`failclass classify`: decide about one attempt from its logs or records."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs

from .. import adapters
from .._classify import classify
from .._failure import Failure
from .._policy import Policy
from .._text import clean
from .._values import STATUS, Findings, Verdict
from ..files import read_history, scan_stream, write_history

_PROGRESS_AFTER = 1.0
_PROGRESS_EVERY = 0.2


def decide(options: argparse.Namespace, policy: Policy) -> int:
    history = read_history(options.history) if options.history else None
    facts = Failure(
        exit_code=options.exit_code,
        preempted=options.preempted,
        reason=options.reason,
        host=options.host,
        stopped_for=options.stopped_for,
    )
    records = options.inputs if options.kind else []
    logs = options.log + ([] if options.kind else options.inputs)
    if options.kind and not records:
        raise ValueError(f"--from {options.kind} needs a file to read, or - for standard input")
    left = [item for path in records for item in _read_record(options, path, policy)]
    if records and not left:
        left = [Failure(warnings=["the record shows no failure"])]
    left += [_scan(path, policy, facts) for path in logs] or [facts]
    left += [_scan(path, policy, Failure(stopped_for="peer")) for path in options.peer_log]
    decision = classify(
        left,
        policy,
        history,
        attempt=options.attempt,
        progress=options.progress,
        runtime=options.runtime,
        spare_hosts=options.spare_hosts,
        setup=options.setup,
    )
    unsaved = None
    try:
        if options.history:
            write_history(options.history, decision.history)
    except OSError as error:
        unsaved = f"{options.history}: {error.strerror}; this attempt is not in the history"
    if options.json:
        print(json.dumps(decision.to_dict(), indent=2))
    else:
        print(decision.explain() if options.explain else decision)
        if decision.history.attempts > 1:
            print(f"\n{decision.history}")
    codes = options.status_codes or (STATUS if options.status else {})
    if unsaved:
        print(f"failclass: {clean(unsaved, 1000)}", file=sys.stderr)
        if not codes or decision.verdict is not Verdict.ABORT:
            return 2  # A script that restarted on this verdict would never spend its budget.
    return codes.get(decision.verdict, 0)


def _scan(path: str, policy: Policy, facts: Failure) -> Findings:
    name = "stdin" if path == "-" else path
    with (
        contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file,
        _progress_line(name) as show,
    ):
        return scan_stream(file, policy, attrs.evolve(facts, source=name), show)


@contextlib.contextmanager
def _progress_line(name: str) -> Iterator[Callable[[int], None] | None]:
    first = due = time.monotonic() + _PROGRESS_AFTER

    def show(done: int) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + _PROGRESS_EVERY
            print(
                f"\rreading {clean(name[-50:])}: {done / 1e6:,.0f} MB",
                end="",
                file=sys.stderr,
                flush=True,
            )

    try:
        yield show if sys.stderr and sys.stderr.isatty() else None
    finally:
        if due != first:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


RECORDS = ("torchrun", "kubernetes", "slurm", "json")


def _read_record(
    options: argparse.Namespace, path: str, policy: Policy
) -> Sequence[Failure | Findings]:
    kind = options.kind
    try:
        if kind == "torchrun" and path != "-":
            os.stat(path)  # A mistyped path is an error here, though the adapter only warns.
            return adapters.from_torch(Path(path), policy)
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        if kind == "slurm":
            return adapters.from_slurm(data, failed=bool(options.log))
        if kind == "kubernetes":
            return adapters.from_kubernetes(data)
        record = json.loads(data)
        if kind == "json":
            return [_value(item) for item in (record if isinstance(record, list) else [record])]
        return adapters.from_torch(record)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not a {kind} record: {error}") from None


def _value(item: object) -> Failure | Findings:
    if not isinstance(item, dict):
        raise ValueError("expected a Failure or Findings as an object, or a list of them")
    if "digest" in item:
        return Findings.from_dict(item)
    unknown = sorted(item.keys() - attrs.fields_dict(Failure).keys() - {"format", "traceback"})
    if unknown and len(unknown) == len(item):
        raise ValueError("it has none of the fields of a Failure")
    failure = Failure.from_dict(item)
    warnings = [f"the record's field {key!r} is unknown, and unread" for key in unknown]
    return attrs.evolve(failure, warnings=(*failure.warnings, *warnings))
