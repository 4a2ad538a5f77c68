"""A rule's example, which is a log or a whole failure."""

from __future__ import annotations

from .._failure import Failure


def as_failure(example: str | Failure) -> Failure:
    return Failure(log=example) if isinstance(example, str) else example


def show(example: str | Failure) -> str:
    if isinstance(example, Failure):
        blank = Failure().to_dict()
        return (
            f"{ {key: value for key, value in example.to_dict().items() if value != blank[key]} }"
        )
    return f"{example.strip()!r:.200}"
