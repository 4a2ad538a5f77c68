"""Whether a plug-in's host is installed, and new enough."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import re


def require(module: str, oldest: str, distribution: str | None = None, of: str = "") -> None:
    """Raise an `ImportError` that names the version needed. `of` is the release that ships it."""
    name = distribution or module
    need = f"failclass.integrations.{module} needs {name} {oldest} or later"
    need += f", as in {of}" if of else ""
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(f"{need}; it is not installed", name=module)
    try:
        found = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        if distribution:  # The module is then from a release without this part.
            raise ImportError(f"{need}; it is not installed", name=module) from None
        return  # A vendored copy has no version to check.
    if () < _release(found) < _release(oldest):
        raise ImportError(f"{need}; {found} is installed", name=module)


def _release(version: str) -> tuple[int, ...]:
    numbers = re.match(r"(\d+)\.(\d+)", version)
    return tuple(map(int, numbers.groups())) if numbers else ()
