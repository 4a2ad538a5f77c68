"""An outage: several groups, on several hosts, that fail from one outside cause."""

from __future__ import annotations

import attrs

from .events import HOUR, MINUTE, Failed, stamp

CATEGORIES = ("network", "storage")
_SEVERAL = 3
_WINDOW = 30 * MINUTE  # Longer than the delays, so that waiting jobs keep it going.
_LONGEST = 6 * HOUR
_REMEMBERED = 32


@attrs.define
class Outage:
    """The failures of one rule, since they last paused."""

    category: str
    since: float
    seen: float
    programs: dict[str, float] = attrs.Factory(dict)
    hosts: dict[str, float] = attrs.Factory(dict)
    lifted: bool = False

    def note(self, event: Failed) -> None:
        if not self._is_wide(event.at):
            self.since, self.lifted = event.at, False
        self.seen = max(self.seen, event.at)
        stamp(self.programs, event.program, event.at, _REMEMBERED)
        stamp(self.hosts, event.host or f"of {event.job}", event.at, _REMEMBERED)

    def why(self, now: float) -> str | None:
        """Describe the outage, if there is one now."""
        if self.lifted or not self._is_wide(now) or now - self.since >= _LONGEST:
            return None
        programs, hosts = _recent(self.programs, now), _recent(self.hosts, now)
        return (
            f"jobs of {programs} groups on {hosts} hosts failed with the same {self.category} fault"
        )

    def _is_wide(self, now: float) -> bool:
        return min(_recent(self.programs, now), _recent(self.hosts, now)) >= _SEVERAL


def _recent(times: dict[str, float], now: float) -> int:
    return sum(now - at < _WINDOW for at in times.values())
