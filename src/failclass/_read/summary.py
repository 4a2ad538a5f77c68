"""torchrun's summary of failed workers, which names their ranks and hosts."""

from __future__ import annotations

from .hosts import is_valid_host

_MAX_HOSTS = 20_000
_ENTRY_ROWS = 3  # From an entry's rank to its traceback.


class Summary:
    def __init__(self) -> None:
        self.hosts: dict[int | None, str] = {}
        self.host: str | None = None
        self._rank_at: dict[int, int] = {}

    def entry(self, rank: int, position: int) -> None:
        self._rank_at = {position + row + 1: rank for row in range(_ENTRY_ROWS)}
        if self.host and is_valid_host(self.host) and len(self.hosts) < _MAX_HOSTS:
            self.hosts[rank] = self.host

    def rank_at(self, position: int) -> int | None:
        return self._rank_at.get(position)
