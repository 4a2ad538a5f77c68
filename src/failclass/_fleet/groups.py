"""What the jobs of one group show: a failure that they share, or that their program works."""

from __future__ import annotations

import attrs

from .events import DAY, HOUR, MINUTE, Failed, Succeeded, stamp, trim

_SIBLINGS = 3
_OWN_FAULTS = ("code", "config", "memory", "crash", "numerics", "data", "unknown")
_BURST = 30 * MINUTE
_LATELY = 6 * HOUR
_SUCCESS_HOLDS = 35 * DAY  # A monthly job's last run still counts.
_PASS_EVERY = 10 * MINUTE
_FEW = 8


@attrs.define
class SharedFailure:
    setup: str
    seen: float
    confirmed_by: dict[str, float] = attrs.Factory(dict)
    tried: float = 0  # When a job was last left to confirm it.
    recovered: float | None = None

    def siblings(self, now: float) -> int:
        """Give how many have confirmed it, if that is enough and none has recovered from it."""
        recovered = self.recovered is not None and now - self.recovered < DAY
        enough = len(self.confirmed_by) >= _SIBLINGS and now - self.seen < _LATELY
        return len(self.confirmed_by) if enough and not recovered else 0


@attrs.define
class Group:
    seen: float
    setups: dict[str, float] = attrs.Factory(dict)  # When each was first reported.
    successes: dict[str, float] = attrs.Factory(dict)  # By setup.
    failures: dict[str, SharedFailure] = attrs.Factory(dict)
    passed: float = 0  # When the hold began, or last let a job through.

    def note_success(self, event: Succeeded) -> None:
        self._note(event)
        stamp(self.successes, event.setup, event.at, _FEW)
        if event.after:
            shared = self._shared(event.setup, event.after, event.at)
            shared.recovered, shared.confirmed_by = max(event.at, shared.recovered or 0), {}

    def note_failure(self, event: Failed) -> None:
        self._note(event)
        if not event.fingerprint or event.category not in _OWN_FAULTS:
            return
        was_held = self.why_held(event.at)
        shared = self._shared(event.setup, event.fingerprint, event.at)
        if event.at - shared.seen >= _LATELY:
            shared.confirmed_by = {}
        shared.seen = max(shared.seen, event.at)
        if event.confirmed:
            stamp(shared.confirmed_by, event.job, event.at, _FEW)
        if event.confirmed or event.restarted:
            shared.tried = max(shared.tried, event.at)
        if not was_held:
            self.passed = max(self.passed, event.at)

    def _note(self, event: Failed | Succeeded) -> None:
        self.seen = max(self.seen, event.at)
        self.setups.setdefault(event.setup, self.seen)
        trim(self.setups, _FEW, float)

    def _shared(self, setup: str, fingerprint: str, at: float) -> SharedFailure:
        shared = self.failures.setdefault(setup + fingerprint, SharedFailure(setup, at))
        trim(self.failures, _FEW, lambda each: each.seen)
        return shared

    def has_worked(self, setup: str, now: float) -> bool:
        return setup in self.successes and now - self.successes[setup] < _SUCCESS_HOLDS

    def confirmations(self, event: Failed, runtime: float) -> int:
        """Give how many siblings spare this job its own restart. Now and then one must try."""
        shared = self.failures.get(event.setup + (event.fingerprint or ""))
        if not shared or event.at - shared.seen > _BURST + runtime:
            return 0
        return shared.siblings(event.at) if event.at - shared.tried < _LATELY else 0

    def why_held(self, now: float, setup: str | None = None) -> str | None:
        """Without a `setup`, take the newest that a job has reported."""
        if setup is None:
            setup = max(self.setups, key=lambda name: (self.setups[name], name), default="")
        if any(now - at < _LATELY for at in self.successes.values()) and setup in self.successes:
            return None  # Only some settings fail.
        counts = [each.siblings(now) for each in self.failures.values() if each.setup == setup]
        if not any(counts):
            return None
        return f"{max(counts)} sibling jobs were aborted for the same failure, and none succeeded"

    def lets_one_through(self, now: float) -> bool:
        if due := now - self.passed >= _PASS_EVERY:
            self.passed = now
        return due
