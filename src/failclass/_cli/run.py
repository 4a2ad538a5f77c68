"""`failclass run`: run a command once, and turn its death into an exit code."""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import math
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import attrs

from .. import _exit_codes, _termination
from .._classify import classify
from .._decision import Decision
from .._failure import Failure
from .._policy import Policy
from .._scanner import Scanner
from .._text import clean
from .._values import STATUS, Findings, Verdict
from ..files import scan_stream, write_atomically, write_history
from . import history_file
from .output import Output
from .signals import Signals, die_of
from .supervise import supervise

_SAMPLE = 4096
_NO_HISTORY = (
    "with no --history, the next run will neither wait nor know that an error came back; "
    "the launcher must delay and limit the restarts"
)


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
        self.path, self._size, self._modified, self._old_end = path, 0, 0, b""
        if os.path.isfile(path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                status = os.fstat(file.fileno())
                self._size, self._modified = status.st_size, status.st_mtime_ns
                file.seek(max(self._size - _SAMPLE, 0))
                self._old_end = file.read(min(self._size, _SAMPLE))

    def scan(self, policy: Policy, facts: Failure) -> Findings:
        with open(self.path, "rb") as file:
            if self._old_end and not self._skip_old_part(file):
                file.seek(0)
            return scan_stream(file, policy, attrs.evolve(facts, source=self.path))

    def _skip_old_part(self, file: BinaryIO) -> bool:
        status = os.fstat(file.fileno())
        if status.st_size == self._size and status.st_mtime_ns != self._modified:
            return False  # Written to, but no longer: the same failure, written afresh.
        file.seek(self._size - len(self._old_end))
        return file.read(len(self._old_end)) == self._old_end


def run(options: argparse.Namespace, policy: Policy) -> int:
    return _Run(options, policy).status()


class _Run:
    def __init__(self, options: argparse.Namespace, policy: Policy) -> None:
        self._options, self._policy, self._signals = options, policy, Signals()
        self._output, self._listener = Output(self._signals), _Listener(policy)
        self._codes: dict[Verdict, int] = options.status_codes or STATUS
        path = options.history
        self._history = history_file.resume(path, self._output.say) if path else None

    def status(self) -> int:
        report = self._options.report
        if report and os.path.isfile(report) and not os.path.islink(report):
            self._save(lambda: os.unlink(report))  # It would pass for this run's.
        # No attempt was made, so none is charged, and the launcher must not give up.
        return self._attempt() if self._waited() else self._codes[Verdict.RETRY]

    def _waited(self) -> bool:
        """Wait out the rest of the last decision's delay. Give False if a signal ended the wait."""
        options, history = self._options, self._history
        if not history or options.no_wait or options.dry_run:
            return True
        if not (left := history_file.delay_left(options.history, history)):
            return True
        self._output.say(
            f"waiting {math.ceil(left)} s before attempt {history.attempts + 1}, "
            "so that the last failure has time to pass (--no-wait starts at once)"
        )
        if not (stop := self._signals.sleep(left)):
            return True
        name = signal.Signals(stop.number).name
        self._output.say(f"{name} ended the wait; the command was not started")
        if stop.number == signal.SIGINT and stop.from_terminal:
            die_of(stop.number)  # Only then does Ctrl-C also end a shell's restart loop.
        return False

    def _attempt(self) -> int:
        options = self._options
        logs, started = [_FurtherLog(path) for path in options.log], time.time()
        with history_file.room_for(options.history) as room:
            code = self._supervise()
            if code == 0:
                if options.history:
                    history_file.clear(options.history, self._output.say)
                return 0
            facts = Failure(
                exit_code=code,
                preempted=options.sigterm_preempts and signal.SIGTERM in self._signals.taken,
                host=options.host,
                started=started,
                ended=time.time(),
            )
            try:
                verdict = self._judge(self._sources(facts, logs), room)
            except Exception as fault:
                self._output.say(f"could not classify the failure ({fault!r}), so it counts")
                verdict = Verdict.COUNT_AND_RETRY
        return _exit_codes.normal(code) if options.dry_run else self._codes[verdict]

    def _supervise(self) -> int:
        command = self._options.command
        try:
            return supervise(command, self._listener, self._output, self._signals)
        except OSError as error:
            self._output.say(f"cannot run {command[0]}: {error.strerror}")
            return 127 if isinstance(error, FileNotFoundError) else 126

    def _sources(self, facts: Failure, logs: list[_FurtherLog]) -> list[Findings]:
        try:
            if self._listener.fault:
                raise self._listener.fault
            sources = [self._listener.scanner.finish(facts)]
            for log in logs:
                try:
                    sources.append(log.scan(self._policy, facts))
                except OSError as error:
                    self._output.say(f"{log.path}: {error.strerror}; deciding without it")
        except Exception as fault:
            # With no digest these are counted, and so the budget still ends the job.
            return [Findings(digest="", warnings=(clean(f"could not read the log: {fault!r}"),))]
        return sources

    def _judge(self, sources: list[Findings], room: contextlib.ExitStack) -> Verdict:
        options = self._options
        decide = functools.partial(
            classify, sources, history=self._history, progress=self._progress(), setup=options.setup
        )
        decision = decide(policy=self._policy)
        room.close()
        if not options.history or not self._save(
            lambda: write_history(options.history, decision.history)
        ):
            decision = self._unrecorded(decision, decide)
        if options.report:
            report = json.dumps(decision.to_dict()) + "\n"
            self._save(lambda: write_atomically(options.report, report))
        if options.termination_log:
            # The kubelet mounts this file, so it cannot be replaced.
            self._save(lambda: Path(options.termination_log).write_text(_termination.pack(sources)))
        self._output.say(str(decision))
        if not options.history and decision.verdict is Verdict.COUNT_AND_RETRY:
            self._output.say(_NO_HISTORY)
        return decision.verdict

    def _unrecorded(self, first: Decision, decide: Callable[..., Decision]) -> Decision:
        """Decide again, so that the job still ends though no history will remember this attempt."""
        policy, path = self._policy, self._options.history
        # Only a preemption stays free: the job cannot bring one about again and again.
        policy = attrs.evolve(policy, free_retries={**policy.free_retries, "other": 0})
        decision = decide(policy=policy)
        if decision.verdict is not Verdict.COUNT_AND_RETRY:
            return decision
        if not path:  # The launcher keeps the budget.
            if first.verdict is Verdict.RETRY:
                self._output.say("this retry would be free with a --history")
            return decision
        reason = f"{clean(path)} cannot be written, so nothing would limit the restarts"
        return attrs.evolve(decide(policy=attrs.evolve(policy, max_attempts=1)), reason=reason)

    def _progress(self) -> float | None:
        """Read the file's last word. No file means that nothing has been saved yet."""
        if not (path := self._options.progress_file):
            return None
        try:
            progress = float(Path(path).read_text(encoding="utf-8-sig").split()[-1])
        except (FileNotFoundError, IndexError):
            return 0
        except (OSError, ValueError):
            progress = math.nan
        if math.isfinite(progress):
            return progress
        self._output.say(f"{path}: does not end in a number; deciding without progress")
        return None

    def _save(self, write: Callable[[], object]) -> bool:
        try:
            write()
        except OSError as error:
            self._output.say(f"could not write a file: {error}")
            return False
        return True
