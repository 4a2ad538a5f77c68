"""Which names are hosts. A launcher will put them on a command line, so nothing else may pass."""

from __future__ import annotations

from .._text import lazy

_VALID = lazy(r"(?a)(?!.{254}|.*(?:\.\.|:::))(?:[A-Za-z\d][\w.-]*|[\da-fA-F]*:[\da-fA-F:.]+)")
_LIKE_A_MACHINE = lazy(
    r"^(?:localhost|[\d.]{7,15})$|\.[a-z][a-z\d-]*\.[a-z]+$|[a-z]0\d+$|(?:\d[a-z]+){2}\d+$"
    r"|(?:^|[-\d])(?:[gct]pu|worker|master|compute|[dh]gx|hpc|nid|cn|ip|vm|srv|algo|[cgn])-?\d"
    r"|^[abhlv]\d{2,3}-\d|node|host|server|machine|^(?!fold|run|trial|seed|shard|part|exp).*-0\d"
)


def is_valid_host(name: str) -> bool:
    return bool(_VALID().fullmatch(name))


def host_in_prefix(word: str) -> str | None:
    """pdsh prints `HOST: ` before each line, but a job prints `resnet50: ` in just the same way."""
    return word if _LIKE_A_MACHINE().search(word) and is_valid_host(word) else None
