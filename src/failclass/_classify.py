"""The one call: from all that an attempt left to a decision."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ._blame.blame import blame
from ._decide.decision import decide
from ._decide.state import Case, Run
from ._decision import Decision
from ._failure import Failure, as_int
from ._history import History
from ._match.rulebook import Rulebook, Tier, book_of
from ._policy import Policy
from ._read.hosts import is_valid_host
from ._scanner import checked_policy, scan_all
from ._text import clean, digest
from ._values import Findings

_MAX_WARNINGS = 16
_MAX_ATTEMPT_ID = 48
FailureLike = Failure | Findings | BaseException


def classify(
    failure: FailureLike | Iterable[FailureLike],
    policy: Policy | None = None,
    history: History | None = None,
    *,
    attempt: str | int | None = None,
    progress: float | None = None,
    runtime: float | None = None,
    spare_hosts: int | None = None,
    setup: str | None = None,
) -> Decision:
    """Decide what to do about one failed attempt.

    `failure` is all that the attempt left behind. `history` is the last decision's, or None at
    first. `attempt` is an id for pollers: asking again about the same attempt decides it afresh,
    and charges it once. `progress` is a number that grows from zero, such as the last saved step.
    `runtime` is in seconds, and defaults to what the failures' times show. `spare_hosts` is how
    many healthy hosts are free, right now, to replace bad ones. `setup` names what the launcher
    can change, such as memory or the image: after a change, an error is no repeat of earlier ones.
    """
    policy = checked_policy(policy)
    if history is not None and not isinstance(history, History):
        raise TypeError(f"history must be a History, not {type(history).__name__}; see from_dict")
    return decide(examine(failure, policy, attempt, progress, runtime, spare_hosts, setup), history)


def examine(
    failure: FailureLike | Iterable[FailureLike],
    policy: Policy,
    attempt: str | int | None,
    progress: float | None,
    runtime: float | None,
    spare_hosts: int | None,
    setup: str | None,
) -> Case:
    """Find out all that needs no history."""
    if setup is not None and not isinstance(setup, str):
        raise TypeError(f"setup must be a string, not {type(setup).__name__}")
    book = book_of(policy)
    progress, runtime = _number("progress", progress), _number("runtime", runtime)
    spare_hosts = None if spare_hosts is None else as_int("spare_hosts", spare_hosts)
    sources = list(scan_all(_sources(failure), book))
    blamed = blame(sources, policy)
    invalid = [host for host in blamed.hosts if not is_valid_host(host)]
    blamed = blamed._replace(hosts=tuple(filter(is_valid_host, blamed.hosts)))
    phases = {source.phase for source in sources if source.found or source.phase != "run"}
    stated = blamed.root is not None and blamed.root.entry.tier is Tier.STATED
    first_steps = [source.first_step for source in sources if source.first_step]
    started, ended = _times(sources)
    if runtime is None and started is not None and ended is not None:
        runtime = ended - started
    run = Run(
        attempt=_attempt_id(attempt),
        progress=progress,
        first_step=max(first_steps, default=None),
        runtime=runtime,
        times=(started, ended),
        spare_hosts=spare_hosts,
        restoring=blamed.root.phase == "restore" if blamed.root else "restore" in phases,
        setup=None if setup is None else digest(setup),
        reason=min(filter(None, (source.reason for source in sources)), default=None),
    )
    counts = tuple(source.consecutive or 1 for source in sources if source.consecutive is not None)
    probes = counts if phases == {"probe"} and not stated else None
    return Case(blamed, policy, run, probes, _warnings(sources, book, invalid))


def _sources(given: object) -> Iterator[Failure | Findings]:
    single = isinstance(given, (Failure, Findings, BaseException, str, bytes, bytearray, Mapping))
    for item in given if isinstance(given, Iterable) and not single else [given]:
        if isinstance(item, (Failure, Findings)):
            yield item
        elif isinstance(item, BaseException):
            yield Failure(exception=item)
        elif isinstance(item, (str, bytes, bytearray)):
            raise TypeError("classify takes no bare text; pass Failure(log=...)")
        else:
            raise TypeError(
                "classify takes a Failure, an exception, Findings or an iterable of them, "
                f"not {type(item).__name__}; failclass.adapters reads launchers' own objects"
            )


def _number(name: str, value: float | None) -> float | None:
    if isinstance(value, (str, bytes)):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return float(value) if value is not None and abs(value) < 1e300 else None


def _attempt_id(attempt: str | int | None) -> str | None:
    if attempt is None:
        return None
    name = str(attempt)
    return name if name.isascii() and len(name) <= _MAX_ATTEMPT_ID else digest(name)


def _times(sources: Sequence[Findings]) -> tuple[float | None, float | None]:
    starts = [source.started for source in sources if source.started is not None]
    ends = [source.ended for source in sources if source.ended is not None and not source.succeeded]
    # The attempt ran from when its last worker started until its first one died.
    return max(starts, default=None), min(ends, default=None)


def _warnings(
    sources: Sequence[Findings], book: Rulebook, invalid_hosts: list[str]
) -> tuple[str, ...]:
    warnings = [
        f"rule {name}: a regex ran away and was cut off; simplify it"
        for name in sorted({name for source in sources for name in source.timed_out})
    ]
    if any(source.digest != book.digest for source in sources):
        warnings.append("some findings were made with other rules; scan with the deciding policy")
    warnings += [
        f"{clean(host, 80)!r} is not a host name, so it is not excluded" for host in invalid_hosts
    ]
    warnings += sorted({warning for source in sources for warning in source.warnings})
    if len(warnings) > _MAX_WARNINGS:
        warnings[_MAX_WARNINGS:] = [f"and {len(warnings) - _MAX_WARNINGS} more warnings"]
    return tuple(warnings)
