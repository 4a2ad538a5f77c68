"""What one attempt's end tells the other jobs. To be told twice changes nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import attrs

from .._storage import Stored

MINUTE, HOUR, DAY = 60, 3600, 86400
_Value = TypeVar("_Value")


@attrs.frozen(kw_only=True, getstate_setstate=False)
class Succeeded(Stored):
    """`after` is the fingerprint of the job's last failure, if it had one."""

    job: str
    at: float
    group: str | None = None
    setup: str = ""
    hosts: tuple[str, ...] = ()
    after: str | None = None


@attrs.frozen(kw_only=True, getstate_setstate=False)
class Failed(Stored):
    """`blamed` are the hosts that a hardware rule names.

    It is `confirmed` if the job was aborted on its own evidence. `due` is the time by which its
    restart would have failed in the same way, where that is known.
    """

    job: str
    at: float
    category: str
    group: str | None = None
    setup: str = ""
    rule: str | None = None
    fingerprint: str | None = None
    host: str | None = None
    blamed: tuple[str, ...] = ()
    host_may_cause: bool = False
    has_no_spare: bool = False
    confirmed: bool = False
    restarted: bool = False
    due: float | None = None

    @property
    def program(self) -> str:
        """A job with no group is taken to run a program of its own."""
        return f"job {self.job}" if self.group is None else f"group {self.group}"


@attrs.frozen(kw_only=True, getstate_setstate=False)
class Lifted(Stored):
    """A person ended a hold, an exclusion or an outage."""

    name: str
    at: float


@attrs.frozen(kw_only=True, getstate_setstate=False)
class Passed(Stored):
    """A hold let one job through."""

    group: str
    at: float


Event = Failed | Succeeded | Lifted | Passed


def trim(table: dict[str, _Value], size: int, time_of: Callable[[_Value], float]) -> None:
    """Forget the oldest entries, a quarter at a time so that most calls cost nothing."""
    if len(table) > size:
        for key in sorted(table, key=lambda key: (time_of(table[key]), key))[: size // 4 + 1]:
            del table[key]


def stamp(times: dict[str, float], key: str, at: float, size: int) -> None:
    times[key] = max(at, times.get(key, at))
    trim(times, size, float)
