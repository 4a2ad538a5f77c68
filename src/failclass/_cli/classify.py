"""`failclass classify`: decide about one attempt from its logs or records."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from .._classify import classify
from .._failure import Failure
from .._policy import Policy
from .._text import clean
from .._values import STATUS, Findings, Verdict
from ..adapters._records import KINDS, read_record
from ..files import read_history, scan_stream, write_history
from .own_adapter import call_adapter, load_adapter, names_an_adapter

FROM_CHOICES = f"{', '.join(KINDS)} or package.module:function"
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
    left = list(_read_records(options, policy)) if records else []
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


def record_kind(text: str) -> str:
    if text not in KINDS and not names_an_adapter(text):
        raise argparse.ArgumentTypeError(f"expected {FROM_CHOICES}, not {text!r}")
    return text


def _read_records(options: argparse.Namespace, policy: Policy) -> Iterator[Failure | Findings]:
    kind = options.kind
    adapter = None if kind in KINDS else load_adapter(kind)
    for path in options.inputs:
        piped = sys.stdin.buffer.read() if path == "-" else None
        if adapter is None:
            yield from read_record(kind, path, policy, piped=piped, failed=bool(options.log))
        else:
            data = Path(path).read_bytes() if piped is None else piped
            yield from call_adapter(adapter, kind, path, data)
