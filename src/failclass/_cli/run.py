"""`failclass run`: run a command once, and turn its death into an exit code."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import time
from collections.abc import Callable
from pathlib import Path

import attrs

from .. import _exit_codes
from .._classify import classify
from .._failure import Failure
from .._history import History
from .._matching.scanner import Scanner
from .._policy import Policy
from .._values import STATUS, Findings, Verdict
from ..adapters import _termination
from ..files import read_history, scan_stream, write_atomically, write_history
from .supervise import supervise, write_fully

_SAMPLE = 4096


class _Listener:
    """A scanner that cannot raise: the job's output must keep flowing whatever happens here."""

    def __init__(self, policy: Policy) -> None:
        self.scanner = Scanner(policy)
        self.fault: Exception | None = None

    def __call__(self, data: bytes) -> None:
        try:
            if not self.fault:
                self.scanner.feed(data)
        except Exception as fault:
            self.fault = fault


class _FurtherLog:
    """A log that may be appended to, so that only what this run added is evidence."""

    def __init__(self, path: str) -> None:
        self._path, self._offset, self._old_end = path, 0, b""
        if os.path.isfile(path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                self._offset = file.seek(max(file.seek(0, os.SEEK_END) - _SAMPLE, 0))
                self._old_end = file.read(_SAMPLE)

    def scan(self, policy: Policy, facts: Failure) -> Findings | None:
        try:
            with open(self._path, "rb") as file:
                if self._old_end:
                    file.seek(self._offset)
                    if file.read(len(self._old_end)) != self._old_end:
                        file.seek(0)
                return scan_stream(file, policy, attrs.evolve(facts, source=self._path))
        except OSError as error:
            _say(f"{self._path}: {error.strerror}; deciding without it")
            return None


def run(options: argparse.Namespace, policy: Policy) -> int:
    history = read_history(options.history) if options.history else None
    logs = [_FurtherLog(path) for path in options.log]
    if options.report and os.path.isfile(options.report) and not os.path.islink(options.report):
        _save(lambda: os.unlink(options.report))  # It would pass for this run's.
    listener, started = _Listener(policy), time.time()
    try:
        code = supervise(options.command, listener)
    except OSError as error:
        code = 127 if isinstance(error, FileNotFoundError) else 126
        _say(f"cannot run {options.command[0]}: {error.strerror}")
    if code == 0:
        return 0
    try:
        if listener.fault:
            raise listener.fault
        facts = Failure(exit_code=code, host=options.host, started=started, ended=time.time())
        further = [found for log in logs if (found := log.scan(policy, facts))]
        verdict = _judge(options, policy, history, [listener.scanner.finish(facts), *further])
    except Exception as fault:
        _say(f"could not classify the failure ({fault!r}), so it counts")
        verdict = Verdict.COUNT_AND_RETRY
    codes = options.status_codes or STATUS
    return _exit_codes.normal(code) if options.dry_run else codes[verdict]


def _judge(
    options: argparse.Namespace,
    policy: Policy,
    history: History | None,
    sources: list[Findings],
) -> Verdict:
    progress = _progress(options.progress_file) if options.progress_file else None
    decision = classify(sources, policy, history, progress=progress)
    if not options.history or not _save(lambda: write_history(options.history, decision.history)):
        # Nothing would end a loop of free retries, so only a preemption may have one.
        unbounded = attrs.evolve(policy, free_retries={**policy.free_retries, "other": 0})
        free, decision = decision.verdict, classify(sources, unbounded, history, progress=progress)
        if free is not decision.verdict:
            _say("this retry would be free with a --history that can be written")
    if options.report:
        _save(lambda: write_atomically(options.report, json.dumps(decision.to_dict()) + "\n"))
    if options.termination_log:
        # The kubelet mounts this file, so it cannot be replaced.
        _save(lambda: Path(options.termination_log).write_text(_termination.pack(sources)))
    _say(str(decision))
    return decision.verdict


def _progress(path: str) -> float | None:
    """Read the file's last word. No file means that nothing has been saved yet."""
    try:
        progress = float(Path(path).read_text(encoding="utf-8-sig").split()[-1])
    except (FileNotFoundError, IndexError):
        return 0
    except (OSError, ValueError):
        progress = math.nan
    if math.isfinite(progress):
        return progress
    _say(f"{path}: does not end in a number; deciding without progress")
    return None


def _save(write: Callable[[], object]) -> bool:
    try:
        write()
    except OSError as error:
        _say(f"could not write a file: {error}")
        return False
    return True


def _say(message: str) -> None:
    # Not by `sys.stderr`: were its buffer stuck, Python would change the exit code to 120.
    write_fully(2, f"failclass: {message}\n".encode(errors="replace"))
