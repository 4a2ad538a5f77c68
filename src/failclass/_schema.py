"""Check configuration field by field, and collect every fault."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

Parser = Callable[[Any], Any]


class PolicyError(ValueError):
    """A policy or a rule is wrong. `faults` has one line for each thing to fix."""

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(self.faults)


class FrozenDict(dict[Any, Any]):
    """A table that cannot change. Unlike a mapping proxy, `json` and `pickle` take it."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("a policy cannot be changed; make a new one with attrs.evolve")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def lenient(value: Any) -> Any:
    """A converter that does nothing: it tells type checkers that a field takes many forms."""
    return value


def plain_word(word: object) -> str:
    return str(word).strip().lower().replace("-", "_").replace(" ", "_")


def suggestion(word: object, known: Iterable[str]) -> str:
    import difflib  # Only a fault needs it.

    nearest = difflib.get_close_matches(plain_word(word), list(known), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def within(where: str, faults: Iterable[str]) -> list[str]:
    return [f"{where}: {fault}" for fault in faults]


def parse(
    table: Mapping[Any, Any], parsers: Mapping[str, Parser], self_naming: str = ""
) -> tuple[dict[str, Any], list[str]]:
    """Give the fields that are sound, and the faults of the others.

    Each fault starts with its field's name, but for the `self_naming` field's.
    """
    values: dict[str, Any] = {}
    faults: list[str] = []
    for key, value in table.items():
        name = key if type(key) is str and key in parsers else plain_word(key)
        if name not in parsers:
            faults.append(f"unknown key {key!r}{suggestion(key, parsers)}")
        elif name in values:
            faults.append(f"{name}: given twice")
        else:
            try:
                values[name] = parsers[name](value)
            except PolicyError as error:
                faults += error.faults if name == self_naming else within(name, error.faults)
    return values, faults


def wrong(expected: str, value: object) -> PolicyError:
    return PolicyError(f"expected {expected}, not {value!r:.60}")


def text(value: object) -> str:
    if not isinstance(value, str):
        raise wrong("a string", value)
    return value


def filled(value: object) -> str:
    if not text(value).strip():
        raise wrong("some text", value)
    return text(value)


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong("true or false", value)
    return value


def seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise wrong("a number of seconds", value)
    return value


def count(least: int, unlimited: bool = True) -> Parser:
    def parser(value: object) -> int | None:
        if unlimited and (value is None or (type(value) is int and value == -1)):
            return None
        if type(value) is not int or value < least:
            raise wrong(f"a whole number from {least}" + unlimited * ", or -1 for no limit", value)
        return value

    return parser


def one_of(choices: Iterable[str]) -> Parser:
    known = {str(choice): choice for choice in choices}

    def parser(value: object) -> Any:
        word = plain_word(text(value))
        if word not in known:
            advice = suggestion(word, known) or f"; choose from {', '.join(known)}"
            raise PolicyError(f"unknown value {value!r:.60}{advice}")
        return known[word]

    return parser


def maybe(inner: Parser) -> Parser:
    return lambda value: None if value is None else inner(value)


def many(inner: Parser) -> Parser:
    """A list of values, or a single one."""

    def parser(value: Any) -> tuple[Any, ...]:
        items, faults = [], list[str]()
        for item in value if isinstance(value, (list, tuple)) else [value]:
            try:
                items.append(inner(item))
            except PolicyError as error:
                faults += error.faults
        if faults:
            raise PolicyError(*faults)
        return tuple(items)

    return parser


def table_of(keys: Iterable[str], inner: Parser) -> Parser:
    parsers = dict.fromkeys(map(str, keys), inner)

    def parser(value: object) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise wrong("a table", value)
        values, faults = parse(value, parsers)
        if faults:
            raise PolicyError(*faults)
        return values

    return parser
