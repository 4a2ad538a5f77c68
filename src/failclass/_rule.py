"""A rule: its fields, and what makes one sound."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import attrs

from . import _exit_codes
from ._failure import PHASES, Failure
from ._matching.timeouts import fault_of
from ._schema import (
    FrozenDict,
    Parser,
    PolicyError,
    filled,
    flag,
    lenient,
    many,
    maybe,
    one_of,
    parse,
    plain_word,
    text,
    within,
    wrong,
)
from ._storage import Picklable
from ._values import USUAL_VERDICT, Category, Role, Verdict

_TEXT_CONDITIONS = ("exception", "pattern", "frames")
_FACT_CONDITIONS = ("exit_code", "not_exit_code", "preempted", "reason", "phase", "labels")
_ID = re.compile(r"[\w.:/+-]{1,80}")
_TYPE_NAME = re.compile(r"[\w.<>]+")


@attrs.frozen(kw_only=True, cache_hash=True, getstate_setstate=False)
class Rule(Picklable):
    """One kind of failure. Its conditions must all hold; a list in a condition is an OR.

    Every field takes what its key takes in a policy file. A fault raises `PolicyError`.

    Attributes:
        id: A unique name. A shipped rule's id replaces that rule.
        category: The kind of the cause. Give this, a verdict, or both.
        verdict: What to do. By default it follows from the category.
        role: How much a match says about why the job died.
        exception: Exception types, or their names. Subclasses match too.
        pattern: Regexes to find in a line of the log or of an exception's message.
        frames: Regexes to find in the traceback's frames, one `file:function` a line.
        exit_code: Numbers, ranges such as "1-127", or signals such as "SIGKILL".
        not_exit_code: There is an exit code, and it is none of these.
        preempted: What the failure's `preempted` must be.
        reason: The failure's reason, or its first word, in any letter case.
        phase: "run", "restore" or "probe".
        labels: For each label, the values that it may have.
        unless: Regexes that must not be in the line, or in the exception's messages.
        after: Regexes to find in the 20 lines before.
        sees: "fatal"; or "warnings" or "survived", to see those lines too.
        first: Rank even above the platform's own word.
        host_bound: A match excludes the host.
        capped: The job may have caused this preemption, so its free retries are limited.
        hint: What a person should do.
        source: Which program prints the message.
        aliases: The rule's former ids.
        matches: Logs or failures that the rule must match, for `failclass check`.
        ignores: Logs or failures that it must not match.
    """

    id: str
    category: Category = attrs.field(default=None, converter=lenient)
    verdict: Verdict | None = attrs.field(default=None, converter=lenient)
    role: Role = attrs.field(default=Role.CAUSE, converter=lenient)
    exception: tuple[str, ...] = attrs.field(default=(), converter=lenient)
    pattern: tuple[str, ...] = attrs.field(default=(), converter=lenient)
    frames: tuple[str, ...] = attrs.field(default=(), converter=lenient)
    exit_code: tuple[int | str, ...] = attrs.field(default=(), converter=lenient)
    not_exit_code: tuple[int | str, ...] = attrs.field(default=(), converter=lenient)
    preempted: bool | None = None
    reason: tuple[str, ...] = attrs.field(default=(), converter=lenient)
    phase: tuple[str, ...] = attrs.field(default=(), converter=lenient)
    labels: Mapping[str, tuple[str, ...]] = attrs.field(
        factory=FrozenDict, converter=lenient, hash=False
    )
    unless: tuple[str, ...] = attrs.field(default=(), converter=lenient)
    after: tuple[str, ...] = attrs.field(default=(), converter=lenient)
    sees: str = "fatal"
    first: bool = False
    host_bound: bool = False
    capped: bool = False
    hint: str = ""
    source: str = ""
    aliases: tuple[str, ...] = attrs.field(default=(), converter=lenient)
    matches: tuple[str | Failure, ...] = attrs.field(default=(), converter=lenient)
    ignores: tuple[str | Failure, ...] = attrs.field(default=(), converter=lenient)

    def __attrs_post_init__(self) -> None:
        given = {name: value for name in _PARSERS if (value := getattr(self, name)) != ()}
        values, faults = _parse_rule(given)
        if faults:
            raise PolicyError(*within(f"rule {self.id!r}", faults))
        for name, value in values.items():
            if value is not given[name]:
                object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return (
            f"Rule({', '.join(f'{key}={value!r}' for key, value in table_of_rule(self).items())})"
        )


def usual_verdict(rule: Rule) -> Verdict:
    """Give the rule's verdict under a policy that changes no category's."""
    return rule.verdict or USUAL_VERDICT[rule.category]


def reads_text(rule: Rule) -> bool:
    return bool(rule.exception or rule.pattern or rule.frames)


def reads_facts(rule: Rule) -> bool:
    return any(_is_set(getattr(rule, name)) for name in _FACT_CONDITIONS)


def _is_set(condition: object) -> bool:
    return condition not in (None, (), [], {})


def table_of_rule(rule: Rule) -> dict[str, Any]:
    """Give the rule as plain data, less the fields that are at their defaults."""
    table: dict[str, Any] = {}
    for field in attrs.fields(Rule):
        value = getattr(rule, field.name)
        if value != field.default and value != {}:
            table[field.name] = _plain(value)
    return table


def _plain(value: Any) -> Any:
    if isinstance(value, Failure):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, str) else value


def rule_from_table(table: object) -> Rule:
    if isinstance(table, Rule):
        return table
    if not isinstance(table, Mapping):
        raise wrong("a table", table)
    values, faults = _parse_rule(table)
    if faults:
        raise PolicyError(*faults)
    return Rule(**values)


def _parse_rule(table: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    values, faults = parse(table, _PARSERS)
    # A field that is given but faulty must not be reported as missing too.
    given = {name for name in map(plain_word, table) if _is_set(values.get(name, "faulty"))}
    harmless = values.get("role") is Role.HARMLESS
    if "id" not in given:
        faults.append("id: missing")
    if given.isdisjoint(("category", "verdict")) and not harmless:
        faults.append("category: missing; give a category, a verdict or both")
    if given.isdisjoint(_TEXT_CONDITIONS + _FACT_CONDITIONS):
        faults.append(f"no condition; give one of {', '.join(_TEXT_CONDITIONS + _FACT_CONDITIONS)}")
    elif "after" in given and given.isdisjoint(_TEXT_CONDITIONS):
        faults.append("after: needs an exception, a pattern or frames to come before")
    if harmless and not given.isdisjoint(_FACT_CONDITIONS):
        faults.append("role: a harmless rule takes only exception, pattern, frames, unless, after")
    values["category"] = values.get("category") or Category.UNKNOWN
    return values, faults


def _id(value: object) -> str:
    if not _ID.fullmatch(text(value)):
        raise wrong("up to 80 letters, digits and . : / + - _", value)
    return text(value)


def _type_name(value: object) -> str:
    if isinstance(value, type) and issubclass(value, BaseException):
        return f"{value.__module__}.{value.__name__}".removeprefix("builtins.")
    name = text(value).replace("::", ".").removeprefix("builtins.")
    if not _TYPE_NAME.fullmatch(name):
        raise wrong("the name of an exception type", value)
    return name


def _regex(value: object) -> str:
    if fault := fault_of(text(value)):
        raise PolicyError(f"{value!r:.80}: {fault}")
    return text(value)


def _labels(value: object) -> dict[str, tuple[str, ...]]:
    if not isinstance(value, Mapping) or not all(map(_is_set, value.values())):
        raise wrong("a table of label values", value)
    return FrozenDict({filled(key): many(text)(wanted) for key, wanted in value.items()})


def _example(value: object) -> str | Failure:
    if isinstance(value, (str, Failure)):
        return value
    if not isinstance(value, Mapping):
        raise wrong("a log, or a table of a failure's fields", value)
    fields = dict.fromkeys([*attrs.fields_dict(Failure), "format"], lenient)
    values, faults = parse(value, fields)
    if faults:
        raise PolicyError(*faults)
    try:
        return Failure.from_dict(values)
    except ValueError as error:
        raise PolicyError(str(error.args[0])) from None


_PARSERS: dict[str, Parser] = {
    "id": _id,
    "category": maybe(one_of(Category)),
    "verdict": maybe(one_of(Verdict)),
    "role": one_of(Role),
    "exception": many(_type_name),
    "pattern": many(_regex),
    "frames": many(_regex),
    "exit_code": many(_exit_codes.checked),
    "not_exit_code": many(_exit_codes.checked),
    "preempted": maybe(flag),
    "reason": many(filled),
    "phase": many(one_of(PHASES)),
    "labels": _labels,
    "unless": many(_regex),
    "after": many(_regex),
    "sees": one_of(("fatal", "warnings", "survived")),
    "first": flag,
    "host_bound": flag,
    "capped": flag,
    "hint": text,
    "source": text,
    "aliases": many(_id),
    "matches": many(_example),
    "ignores": many(_example),
}


class ShippedRule(Rule):
    """A rule of the catalog. The tests check it as a user's is checked, so start-up need not."""

    __slots__ = ()

    def __attrs_post_init__(self) -> None:
        pass

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Rule:
        fields: dict[str, Any] = {
            key: tuple(item) if isinstance(item, list) else item for key, item in table.items()
        }
        for key in fields.keys() & ("category", "verdict", "role"):
            fields[key] = _PARSERS[key](fields[key])
        for key in fields.keys() & ("matches", "ignores"):
            fields[key] = tuple(e if isinstance(e, str) else Failure(**e) for e in fields[key])
        return cls(category=fields.pop("category", Category.UNKNOWN), **fields)
