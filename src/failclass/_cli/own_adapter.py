"""`--from package.module:function`: load a user's adapter, and call it on a record."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._failure import Failure
from .._text import encoding_of
from .._values import Findings
from ..adapters import Adapter


def names_an_adapter(name: str) -> bool:
    module, _, function = name.partition(":")
    return all(module.split(".")) and "/" not in module and all(function.split("."))


def load_adapter(name: str) -> Adapter[Any]:
    module, _, function = name.partition(":")
    with _users_code(f"--from {name}: cannot load it:"):
        found: object = importlib.import_module(module)
        for attribute in function.split("."):
            found = getattr(found, attribute)
    if not isinstance(found, Adapter):
        raise ValueError(f"--from {name}: expected a function, not {_kind_of(found)}")
    return found


def call_adapter(
    adapter: Adapter[Any], name: str, path: str, data: bytes
) -> list[Failure | Findings]:
    record = _parsed(data)
    # Say which, since JSON that was cut short arrives as text.
    form = "text that is no JSON object or array" if isinstance(record, str) else "parsed JSON"
    with _users_code(f"{path}: {name}, given {form}, raised"):
        result: object = adapter(record)
        # A generator's code runs only now.
        single = isinstance(result, (BaseException, str, bytes, bytearray, Mapping))
        items = list(result) if isinstance(result, Iterable) and not single else [result]
    left: list[Failure | Findings] = []
    for item in items:
        if not isinstance(item, (Failure, Findings, BaseException)):
            raise ValueError(
                f"{path}: {name} gave {_kind_of(item)}; "
                "expected a Failure, an exception, Findings or an iterable of them"
            )
        left.append(Failure(exception=item) if isinstance(item, BaseException) else item)
    return left


def _parsed(data: bytes) -> object:
    text = data.decode(encoding_of(data), "replace")
    with contextlib.suppress(ValueError, RecursionError):
        # A text record such as "137" is valid JSON only by chance.
        if isinstance(record := json.loads(text), (dict, list)):
            return record
    return text


@contextlib.contextmanager
def _users_code(complaint: str) -> Iterator[None]:
    """Look in the current folder first, but only meanwhile: a job's files may shadow modules."""
    sys.path.insert(0, "")
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Its prints would spoil --json.
            yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # The code of a `sys.exit` could pass for a verdict.
        raise ValueError(f"{complaint} {_in_one_line(error)}") from None
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove("")


def _in_one_line(error: BaseException) -> str:
    """Name the error, and the outermost line of the user's that led to it."""
    message = " ".join(" ".join(traceback.format_exception_only(error)).split())
    own = (__file__, contextlib.__file__, importlib.__file__)
    places = [
        f" ({os.path.basename(frame.filename)}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename not in own and not frame.filename.startswith("<")
    ]
    return f"{message:.400}{''.join(places[:1])}"


def _kind_of(value: object) -> str:
    # With its module, as another copy of failclass has a `Failure` too.
    name = f"{type(value).__module__}.{type(value).__name__}"
    return "None" if value is None else name.removeprefix("builtins.")
