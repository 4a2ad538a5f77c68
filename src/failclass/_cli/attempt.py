"""One attempt of `failclass run`: run the command, and gather what it left."""

from __future__ import annotations

import argparse
import contextlib
import errno
import os
import signal
import subprocess
import time

import attrs

from .. import _exit_codes
from .._failure import Failure
from .._policy import Policy
from .._scanner import Scanner
from .._text import clean
from .._values import Findings
from .file_access import FileAccess, is_special
from .job_files import FurtherLog, read_progress
from .output import Output
from .pump import Pump
from .signals import Signals
from .supervise import supervise, why_not_started
from .transcript import Transcript, names_a_cause

_STOPPED = "SIGTERM from outside"  # The reason that the rule `preemption.sigterm` knows.
_HEAD_START = 0.5  # Seconds by which the command's handler may be ahead of us.
_LAST_CALL = 30
_POLL = 0.05


class Attempt:
    def __init__(
        self,
        options: argparse.Namespace,
        policy: Policy,
        output: Output,
        signals: Signals,
        files: FileAccess,
    ) -> None:
        self._options, self._policy = options, policy
        self._output, self._signals, self._files = output, signals, files
        self._transcript = Transcript(policy)
        self._logs = [FurtherLog(path, files) for path in options.log]
        self._first_progress = self._saved_progress()
        self._facts = Failure(host=options.host)
        self._not_started: str | None = None
        self._relays: list[subprocess.Popen[bytes]] = []
        self.code = 0
        self._stopped_at: float | None = None

    @property
    def stopped(self) -> bool:
        """By a SIGTERM from outside."""
        return self._stopped_at is not None

    @property
    def succeeded(self) -> bool:
        return not (self.code or self._output.loss)

    def run(self) -> None:
        started, command = time.time(), self._options.command
        try:
            self.code = self._supervise()
        except OSError as error:
            self._output.idle.set()
            self._not_started = why_not_started(command[0], error)
            self._output.say(self._not_started)
            self.code = 127 if error.errno == errno.ENOENT else 126
        # A signal to the whole job may have ended the command before it reached us.
        signalled = _exit_codes.normal(self.code) - 128 in (signal.SIGINT, signal.SIGTERM)
        if signalled and not self.stopped and self._signals.came(signal.SIGTERM):
            self._stopped_at = time.monotonic()
        self._facts = attrs.evolve(
            self._facts, exit_code=self.code, started=started, ended=time.time()
        )

    def on_sigterm(self, pump: Pump) -> None:
        if not self.stopped:
            self._stopped_at = time.monotonic()
            pump.cut()
            for log in self._logs:
                log.cut()

    def on_sigterm_to_all(self) -> None:
        self._transcript.effects_from = (self._stopped_at or 0) - _HEAD_START

    def findings(self) -> list[Findings]:
        try:
            return self._findings()
        except Exception as fault:
            # With no digest these are counted, and so the budget still ends the job.
            return [Findings(digest="", warnings=(clean(f"could not read the log: {fault!r}"),))]

    def progress(self) -> float | None:
        if not (path := self._options.progress_file):
            return None
        with contextlib.suppress(OSError):
            if (progress := self._files.call(path, lambda: read_progress(path))) is not None:
                return progress
        self._output.say(f"{path}: does not end in a number; deciding without progress")
        return None

    def stop(self, sources: list[Findings], progress: float | None) -> list[Failure]:
        """Give the SIGTERM as a cause, if the logs show no other.

        Its free retries are capped. A history renews them on progress; with none, progress that
        grew during this run lifts the cap.
        """
        if not self.stopped or names_a_cause(sources, self._policy):
            return []
        worked = bool(self._first_progress and progress and progress > self._first_progress)
        return [attrs.evolve(self._facts, exit_code=None, reason=_STOPPED, preempted=worked)]

    def linger(self) -> None:
        """A container ends with its first process. But a daemon in it must not hold it for ever."""
        if os.getpid() != 1 or not self._relays or self._signals.told_to_stop():
            return
        deadline = time.monotonic() + _LAST_CALL
        while any(relay.poll() is None for relay in self._relays):
            if time.monotonic() > deadline or self._signals.told_to_stop():
                self._output.say(
                    "a background process is still running; it ends with the container"
                )
                return
            time.sleep(_POLL)

    def _supervise(self) -> int:
        try:
            pump = Pump(self._output, self._transcript)
        except RuntimeError:  # No thread is left.
            raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from None

        try:
            return supervise(self._options.command, pump, self._signals, self)
        finally:
            self._relays = pump.finish()

    def _saved_progress(self) -> float | None:
        """It stands in for a history's best. To read a FIFO now would use up what it says."""
        if (path := self._options.progress_file) and not self._options.history:
            with contextlib.suppress(OSError):
                if not self._files.call(path, lambda: is_special(path)):
                    return self._files.call(path, lambda: read_progress(path))
        return None

    def _findings(self) -> list[Findings]:
        loss = self._output.loss
        if self._not_started:
            return [self._own_words(self._not_started, self.code)]
        if loss and not self.stopped and (self._output.gave_up or not self.code):
            return [self._own_words(loss, 1)]
        transcripts = [self._transcript]
        for log in self._logs:
            transcript = Transcript(self._policy, log.path)
            try:
                log.read_into(transcript)
                transcripts.append(transcript)
            except OSError as error:
                self._output.say(f"{log.path}: {error.strerror}; deciding without it")
        facts = attrs.evolve(self._facts, warnings=[loss] if loss else [])
        if not self.stopped:
            return [each.findings(facts) for each in transcripts]
        interrupted = self._signals.came(signal.SIGINT)
        return [each.findings_of_a_stop(facts, interrupted) for each in transcripts]

    def _own_words(self, words: str, code: int) -> Findings:
        """Show them as the evidence, even where only the exit code meets a rule."""
        facts = attrs.evolve(self._facts, log=f"failclass: {words}", exit_code=code)
        findings = Scanner(self._policy).finish(facts)
        found = [
            attrs.evolve(each, evidence=attrs.evolve(each.evidence, text=words, line=None))
            for each in findings.found
        ]
        return attrs.evolve(findings, found=tuple(found))
