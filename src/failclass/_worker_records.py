"""How torch's agent and Ray Train report their workers."""

from __future__ import annotations

import re

_SIGTERM, _SIGKILL = -15, -9
_AGENT_GRACE = 30  # Seconds from torch's agent's SIGTERM to its SIGKILL.
STOCK_MESSAGE = r"Signal \d+ \(\S+\) received by PID \d+$|To enable traceback see: "


def stopped_by_agent(workers: list[tuple[int | None, float | None, bool]]) -> list[bool]:
    """Say which exit codes an agent brought about itself, as it stopped a dead worker's siblings.

    Each worker is given as its exit code, when it ended, and whether it left a traceback.
    """
    first = min((ended for _, ended, _ in workers if ended), default=0)
    killed = [
        code == _SIGKILL and (spoke or (ended or 0) >= first + _AGENT_GRACE)
        for code, ended, spoke in workers
    ]
    codes = [code for code, _, _ in workers]
    # The agent acts only once a worker has died. If none died otherwise, the signal was not its.
    others = [code for code, late in zip(codes, killed, strict=True) if not late]
    acted = any(code != _SIGTERM for code in others)
    return [
        (late and bool(others)) or (acted and code == _SIGTERM)
        for code, late in zip(codes, killed, strict=True)
    ]


def printed_members(message: str) -> dict[int | None, str]:
    """Ray Train's members lose their frames and causes in transit; the group's text has them."""
    _, *parts = re.split(r"(?m)^\[Rank (\d{1,9}(?:,\d{1,9})*) Error Snippet\]:$", message)
    return {
        int(rank): f"[Rank {rank} Error Snippet]:{text}"
        for ranks, text in zip(parts[::2], parts[1::2], strict=True)
        if "Traceback (most" in text and ("above exception" in text or "truncated" not in text)
        for rank in ranks.split(",")
    }
