"""The rules and the limits."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from ._catalog import catalog
from ._rule import Rule, rule_from_table, table_of_rule
from ._schema import (
    FrozenDict,
    Parser,
    PolicyError,
    count,
    flag,
    lenient,
    many,
    one_of,
    parse,
    plain_word,
    seconds,
    suggestion,
    table_of,
    text,
    within,
    wrong,
)
from ._storage import FORMAT, Picklable, to_plain
from ._values import Category, Verdict

WAIVABLE_LAWS = ("noise_proof", "fair", "bounded", "careful", "patient")
_FREE_RETRIES = {"preemption": None, "restore": 0, "other": 10}
_ABORT_AFTER = {
    **dict.fromkeys(map(str, Category)),
    **dict.fromkeys(("code", "config", "cancelled"), 1),
    **dict.fromkeys(("memory", "crash", "numerics", "data", "hang", "time_limit", "unknown"), 3),
}
_PATIENCE = {
    **dict.fromkeys(map(str, Category), 0),
    **dict.fromkeys(("code", "config"), 120),
    **dict.fromkeys(("data", "unknown"), 900),
    **dict.fromkeys(("network", "storage", "hang", "hardware", "preemption"), 1200),
}
_TABLES: dict[str, Mapping[str, int | None]] = {
    "free_retries": _FREE_RETRIES,
    "abort_after": _ABORT_AFTER,
    "patience": _PATIENCE,
    "verdicts": {},
}


@attrs.frozen(kw_only=True, getstate_setstate=False)
class Policy(Picklable):
    """The rules and the limits. Threads may share one. A fault raises `PolicyError`.

    Every field takes what its key takes in a policy file. For a limit, None or -1 means none.
    """

    max_failures: int | None = 5
    max_attempts: int | None = None
    count_preemption: bool = False
    free_retries: Mapping[str, int | None] = attrs.field(factory=dict, hash=False)
    abort_after: Mapping[str, int | None] = attrs.field(factory=dict, hash=False)
    patience: Mapping[str, float] = attrs.field(factory=dict, converter=lenient, hash=False)
    second_chance: bool = True
    probe_threshold: int = 3
    backoff: float = 5
    max_backoff: float = 1800
    verdicts: Mapping[str, Verdict] = attrs.field(factory=dict, converter=lenient, hash=False)
    rules: tuple[Rule, ...] = attrs.field(default=(), converter=lenient)
    catalog: bool = True
    disable: tuple[str, ...] = attrs.field(default=(), converter=lenient)
    waive: tuple[str, ...] = attrs.field(default=(), converter=lenient)

    def __attrs_post_init__(self) -> None:
        for name, value in _checked({name: getattr(self, name) for name in _PARSERS}).items():
            if name in _TABLES:
                value = FrozenDict(_TABLES[name], **value)
            object.__setattr__(self, name, value)

    def extend(self, /, **keys: Any) -> Policy:
        """Give a policy that builds on this one, as `extends` does in a file.

        Limits and table entries override. New rules come first, and replace those with the same
        id. `disable` and `waive` add to this policy's.
        """
        values = _checked(_as_fields(keys), inherited=self.rules)
        for name in _TABLES.keys() & values.keys():
            values[name] = {**getattr(self, name), **values[name]}
        own = values.get("rules", ())
        ids = {rule.id for rule in own}
        kept = [rule for rule in self.rules if ids.isdisjoint(_names([rule]))]
        # A rule that is written again is in force again.
        rewritten = ids | (_names(self.rules) - _names(kept))
        disabled = [name for name in self.disable if name not in rewritten]
        values["rules"] = (*own, *kept)
        for name, earlier in (("disable", disabled), ("waive", self.waive)):
            given = values.get(name, ())
            values[name] = (*(item for item in earlier if item not in given), *given)
        return attrs.evolve(self, **values)

    def to_dict(self) -> dict[str, Any]:
        """Give plain JSON data, with a format version."""
        limits = {name: to_plain(getattr(self, name)) for name in _PARSERS if name != "rules"}
        return {"format": FORMAT, **limits, "rules": [table_of_rule(rule) for rule in self.rules]}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Policy:
        """Read what `to_dict` gave, or a dict with the keys of a policy file.

        An unknown key is a fault, unless a `format` shows that some release wrote the dict.
        """
        if not isinstance(data, Mapping):
            raise wrong("a table", data)
        table = _as_fields(data)
        if "format" in table:
            table = {key: item for key, item in table.items() if plain_word(key) in _PARSERS}
        return cls(**_checked(table))


def _as_fields(data: Mapping[str, Any]) -> dict[str, Any]:
    if "extends" in map(plain_word, data):
        raise PolicyError("extends: only load_policy reads files; in Python, use base.extend(...)")
    table = {"rules" if plain_word(key) == "rule" else key: item for key, item in data.items()}
    if len(table) < len(data):
        raise PolicyError("give either rule or rules, not both")
    return table


def _names(rules: Iterable[Rule]) -> set[str]:
    return {name for rule in rules for name in (rule.id, *rule.aliases)}


def _checked(table: Mapping[str, Any], inherited: Iterable[Rule] = ()) -> dict[str, Any]:
    values, faults = parse(table, _PARSERS, self_naming="rules")
    rules_are_sound = "rules" in values or "rules" not in map(plain_word, table)
    if values.get("disable") and rules_are_sound:
        known = _names([*values.get("rules", ()), *inherited, *catalog().rules])
        unknown = [name for name in values["disable"] if name not in {*known, *catalog().retired}]
        faults += [f"disable: no rule {name!r}{suggestion(name, known)}" for name in unknown]
    if faults:
        raise PolicyError(*faults)
    return values


def _rules(tables: object) -> tuple[Rule, ...]:
    if isinstance(tables, (str, Mapping)) or not isinstance(tables, Iterable):
        raise PolicyError("rule: expected a list of rules; in TOML, start each with [[rule]]")
    rules, faults, names = [], [], []
    for number, table in enumerate(tables, 1):
        name = _id_of(table)
        names.append(name)
        try:
            rules.append(rule_from_table(table))
        except PolicyError as error:
            faults += within(f"rule {name!r}" if name else f"rule #{number}", error.faults)
    twice = [name for name, times in collections.Counter(names).items() if name and times > 1]
    faults += [f"rule {name!r}: id: duplicate id" for name in twice]
    if faults:
        raise PolicyError(*faults)
    return tuple(rules)


def _patience(value: object) -> Any:
    """One number stands for every category."""
    if isinstance(value, Mapping):
        return table_of(Category, seconds)(value)
    return dict.fromkeys(_PATIENCE, seconds(value))


def _id_of(table: object) -> str:
    if isinstance(table, Mapping):
        return next((str(item) for key, item in table.items() if plain_word(key) == "id"), "")
    return table.id if isinstance(table, Rule) else ""


_PARSERS: dict[str, Parser] = {
    "max_failures": count(0),
    "max_attempts": count(1),
    "count_preemption": flag,
    "free_retries": table_of(_FREE_RETRIES, count(0)),
    "abort_after": table_of(Category, count(1)),
    "patience": _patience,
    "second_chance": flag,
    "probe_threshold": count(1, unlimited=False),
    "backoff": seconds,
    "max_backoff": seconds,
    "verdicts": table_of(Category, one_of(Verdict)),
    "rules": _rules,
    "catalog": flag,
    "disable": many(text),
    "waive": many(one_of(WAIVABLE_LAWS)),
}
