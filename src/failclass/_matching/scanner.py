"""From one source of evidence to its findings, as a stream."""

from __future__ import annotations

from .._cause.ranking import best_few
from .._failure import Failure
from .._logs.decoding import RowDecoder
from .._logs.live_exceptions import is_abridged
from .._policy import Policy, book_of
from .._snapshot import chains_of
from .._text import clean, printable
from .._values import Evidence, Finding, Findings
from .matcher import Facts
from .process_scan import ProcessScan
from .rulebook import Rulebook
from .timeouts import Guard

_MAX_FOUND = 10
_MAX_WARNINGS = 4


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
        self._process.read(self._rows.close())
        if failure.reason:  # Some platforms give a whole sentence.
            self._process.read_text(failure.reason)
        found, followers = self._processes(failure)
        warnings = [*self._rows.warnings, *failure.warnings][:_MAX_WARNINGS]
        if failure.exception and is_abridged(failure.exception):
            warnings.append("the exception has too many causes or members; some are unread")
        return Findings(
            digest=self._book.digest,
            found=tuple(best_few([(f, self._book.by_id[f.rule]) for f in found], _MAX_FOUND)),
            followers=len(followers),
            rank=failure.rank,
            succeeded=failure.exit_code == 0,
            phase=failure.phase,
            consecutive=failure.consecutive,
            started=failure.started,
            ended=failure.ended,
            timed_out=tuple(sorted(self._guard.cut_off)),
            warnings=tuple(clean(warning[:4096]) for warning in warnings),
        )

    def _processes(self, failure: Failure) -> tuple[list[Finding], set[int | None]]:
        """The log and the exception are one process's; each member of a group is another's."""
        name = clean(failure.source, 120, len(failure.source)) if failure.source else None
        host = printable(failure.host)[:253] if failure.host else None
        found: list[Finding] = []
        followers: set[int | None] = set()
        for index, links in enumerate(chains_of(failure.exception or ()) or [[]]):
            process = ProcessScan(self._book, self._guard) if index else self._process
            process.read_exception(links)
            codes = [link.exit_code for link in links] + [None if index else failure.exit_code]
            ranks = [failure.rank] + [link.rank for link in links]
            facts = Facts(
                exit_code=_last_given(codes),
                preempted=failure.preempted or any(link.preempted for link in links),
                reason=failure.reason,
                phase=failure.phase,
                labels=tuple(failure.labels.items()),
            )
            place = Evidence(text="", source=name, rank=_last_given(ranks), host=host)
            ended = links[-1].ended if index and links[-1].ended else failure.ended
            its_findings, its_followers = process.finish(facts, place, ended)
            found += its_findings
            followers |= its_followers
        return found, followers - {None} or followers


def _last_given(values: list[int | None]) -> int | None:
    given = [value for value in values if value is not None]
    return given[-1] if given else None
