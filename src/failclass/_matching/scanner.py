"""From one source of evidence to its findings, as a stream."""

from __future__ import annotations

from collections.abc import Iterator

from .._cause.ranking import best_few
from .._failure import Failure
from .._logs.decoding import RowDecoder
from .._logs.live_exceptions import is_abridged
from .._policy import Policy, book_of
from .._snapshot import chains_of
from .._text import clean, fit, printable
from .._values import Evidence, Findings
from .conclusion import Conclusion, conclude
from .matcher import Facts
from .process_scan import ProcessScan
from .rulebook import Rulebook
from .timeouts import Guard

_MAX_FOUND = 10
_MAX_WARNINGS = 4
_MAX_REASON = 120


class Scanner:
    """Reads one log, chunk by chunk, in bounded memory. Use a new one for each log.

    Scan with the policy that will decide: findings hold only what its rules matched.
    """

    def __init__(self, policy: Policy | None = None) -> None:
        self._scan: Scan | None = Scan(book_of(checked_policy(policy)), Guard())

    def feed(self, chunk: str | bytes) -> None:
        """Take the next part of the log. It may end anywhere, even inside a character."""
        if not isinstance(chunk, (str, bytes, bytearray, memoryview)):
            raise TypeError(f"a chunk must be str or bytes, not {type(chunk).__name__}")
        self._running().feed(chunk)

    def finish(self, failure: Failure | None = None) -> Findings:
        """End the log. `failure` has what else is known: the exit code, the rank, the host."""
        scan, self._scan = self._running(), None
        return scan.finish(failure or Failure())

    def _running(self) -> Scan:
        if self._scan is None:
            raise ValueError("this scanner has finished; make a new one for each log")
        return self._scan


_DEFAULT = Policy()


def checked_policy(policy: Policy | None) -> Policy:
    if policy is not None and not isinstance(policy, Policy):
        raise TypeError(f"policy must be a Policy, not {type(policy).__name__}; see load_policy")
    return policy or _DEFAULT


class Scan:
    """One source's scan. The scans of one call share a guard, so a runaway is cut off once."""

    def __init__(self, book: Rulebook, guard: Guard) -> None:
        self._book = book
        self._guard = guard
        self._rows = RowDecoder()
        self._process = ProcessScan(book, guard)

    def feed(self, chunk: str | bytes) -> None:
        self._process.read(self._rows.feed(chunk))

    def finish(self, failure: Failure) -> Findings:
        if failure.log:
            self.feed(failure.log)
        process = self._process
        process.read(self._rows.close())
        if failure.reason:  # Some platforms give a whole sentence.
            process.read_text(failure.reason, own_output=False)
        unread = [*self._rows.warnings, *filter(None, [self._rows.misread])]
        if failure.exception and is_abridged(failure.exception):
            unread.append("the exception has too many causes or members; some are unread")
        warnings = set(unread)
        conclusions = list(self._conclusions(failure, bool(unread), warnings))
        found = [(f, self._book.by_id[f.rule]) for each in conclusions for f in each.found]
        followers = set().union(*(each.followers for each in conclusions))
        last = max(conclusions, key=lambda each: (each.complained, each.last_words is not None))
        steps, epochs, elapsed = process.odometer.reading
        return Findings(
            digest=self._book.digest,
            found=tuple(
                best_few(found, _MAX_FOUND) if len(found) > _MAX_FOUND else [f for f, _ in found]
            ),
            followers=len(followers - {None} or followers),
            rank=failure.rank,
            succeeded=failure.exit_code == 0,
            phase=failure.phase,
            consecutive=failure.consecutive,
            started=failure.started,
            ended=failure.ended,
            timed_out=tuple(sorted(self._guard.cut_off)),
            warnings=tuple(
                clean(w[:4096]) for w in [*sorted(warnings), *failure.warnings][:_MAX_WARNINGS]
            ),
            reason=fit(clean(failure.reason[:4096]), _MAX_REASON) if failure.reason else None,
            steps=steps,
            epochs=epochs,
            elapsed=elapsed,
            last_words=last.last_words,
            complained=last.complained,
        )

    def _conclusions(
        self, failure: Failure, unread: bool, warnings: set[str]
    ) -> Iterator[Conclusion]:
        """The log and the exception are one process's; each member of a group is another's."""
        name = clean(failure.source, 120, len(failure.source)) if failure.source else None
        host = printable(failure.host)[:253] if failure.host else None
        for index, chain in enumerate(chains_of(failure.exception or ()) or [[]]):
            process = ProcessScan(self._book, self._guard) if index else self._process
            process.read_exception(chain)
            process.timeline.passed_bounds |= unread
            codes = [error.exit_code for error in chain] + [None if index else failure.exit_code]
            ranks = [failure.rank] + [error.rank for error in chain]
            facts = Facts(
                exit_code=_last_given(codes),
                preempted=failure.preempted or any(error.preempted for error in chain),
                reason=failure.reason,
                phase=failure.phase,
                labels=tuple(failure.labels.items()),
                stopped_for=failure.stopped_for,
            )
            place = Evidence(text="", source=name, rank=_last_given(ranks), host=host)
            ended = chain[-1].ended if index and chain[-1].ended else failure.ended
            yield conclude(process, self._book, facts, place, ended)
            warnings |= process.timeline.warnings


def _last_given(values: list[int | None]) -> int | None:
    given = [value for value in values if value is not None]
    return given[-1] if given else None
