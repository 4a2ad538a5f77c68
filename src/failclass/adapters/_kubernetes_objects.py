"""Read a Kubernetes object in any of its forms: JSON, a dict, or a client's model."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Mapping

# The labels that the pod adapter sets and the imported policies read.
CONTAINER = "container"
STATE = "state"
EXIT_CODE = "exit_code"
CONDITION = "condition."


def parsed(given: object, expected: str) -> object:
    if not isinstance(given, (str, bytes, bytearray)):
        return given
    try:
        return json.loads(given.lstrip("\ufeff") if isinstance(given, str) else given)
    except (ValueError, RecursionError) as error:
        raise TypeError(
            f"expected {expected}, not text that is no JSON ({error}). "
            "YAML is not read: use `kubectl get ... -o json`"
        ) from None


def kind_of(value: object) -> str:
    return text(value, "kind")[:60] or type(value).__name__


def field(value: object, *path: str) -> object:
    """Follow the API's names. The official client, and its `to_dict`, spell them in snake case."""
    for name in path:
        if value is None:
            break
        names = (name, re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name))
        if isinstance(value, Mapping):
            found = [value.get(name) for name in names]
        else:
            found = [getattr(value, name, None) for name in names]
        value = next((item for item in found if item is not None and not callable(item)), None)
    return value


def text(value: object, *path: str) -> str:
    found = field(value, *path)
    return found if isinstance(found, str) else ""


def integer(value: object, *path: str) -> int | None:
    found = field(value, *path)
    return found if type(found) is int else None


def entries(value: object, *path: str) -> list[object]:
    found = field(value, *path)
    return list(found) if isinstance(found, (list, tuple)) else []


def moment(value: object, *path: str) -> float | None:
    found = field(value, *path)
    try:
        if isinstance(found, str):
            found = datetime.datetime.fromisoformat(found.replace("Z", "+00:00"))
        if not isinstance(found, datetime.datetime):
            return None
        seconds = found.replace(tzinfo=found.tzinfo or datetime.timezone.utc).timestamp()
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else None  # A container that never ran starts at the epoch.
