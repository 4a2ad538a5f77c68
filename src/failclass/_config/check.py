"""Run rules' own examples: against each rule alone, then within the whole policy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from .._classify import classify
from .._failure import Failure
from .._policy import Policy, book_of
from .._rule import Rule
from .._values import Category, Role, Verdict
from .catalog import catalog


class Report(NamedTuple):
    rules: int
    examples: int
    problems: list[str]
    notes: list[str]


def as_failure(example: str | Failure) -> Failure:
    return Failure(log=example) if isinstance(example, str) else example


def check_rules(policy: Policy) -> Report:
    """Check the user's rules, or the catalog's if the policy has none of its own."""
    entries = book_of(policy).entries
    rules = [entry.rule for entry in entries if not entry.shipped or not policy.rules]
    problems = [f"{rule.id}: {problem}" for rule in rules for problem in _problems(rule, policy)]
    notes = [f"{rule.id}: has no matches to check" for rule in rules if not rule.matches]
    examples = sum(len(rule.matches) + len(rule.ignores) for rule in rules)
    return Report(
        len(rules), examples, problems + list(_twins(policy)), notes + list(_overrides(policy))
    )


def _problems(rule: Rule, policy: Policy) -> Iterator[str]:
    # With its role as a cause, even a harmless rule shows whether it matched.
    visible = attrs.evolve(rule, role=Role.CAUSE, verdict=Verdict.ABORT)
    alone = Policy(rules=[visible], catalog=False)
    for example in rule.matches:
        own, whole = (classify(as_failure(example), p) for p in (alone, policy))
        if own.rule != rule.id:
            why = own.warnings or [other.why for other in own.alternatives]
            yield f"does not match {_show(example)}" + "".join(f": {text}" for text in why[:1])
        elif rule.role is Role.HARMLESS:
            if whole.category is not Category.UNKNOWN:
                yield f"does not keep {whole.rule} from {_show(example)}"
        elif whole.rule != rule.id:
            yield f"is shadowed by {whole.rule} on {_show(example)}"
    for example in rule.ignores:
        if rule.id in (classify(as_failure(example), p).rule for p in (alone, policy)):
            yield f"should ignore {_show(example)}"


def _twins(policy: Policy) -> Iterator[str]:
    """Find rules that an earlier one hides, though they have no example to show it."""
    seen: dict[Rule, str] = {}
    blank = {
        "id": "x",
        "category": "unknown",
        "verdict": None,
        "hint": "",
        "matches": (),
        "ignores": (),
    }
    for rule in policy.rules:
        earlier = seen.setdefault(attrs.evolve(rule, **blank), rule.id)  # type: ignore[arg-type]
        if earlier != rule.id and not rule.matches:
            yield f"{rule.id}: is shadowed by {earlier}, which has the same conditions"


def _overrides(policy: Policy) -> Iterator[str]:
    """Say where the user's rules take a shipped rule's example, which may be what they want."""
    if not policy.rules or not policy.catalog:
        return
    own = {rule.id for rule in policy.rules}
    for rule in catalog().rules:
        winners = {classify(as_failure(example), policy).rule for example in rule.matches}
        for winner in sorted(own & winners - {rule.id}):
            yield f"{winner}: overrides {rule.id} on that rule's own example"


def _show(example: str | Failure) -> str:
    if isinstance(example, Failure):
        blank = Failure().to_dict()
        return (
            f"{ {key: value for key, value in example.to_dict().items() if value != blank[key]} }"
        )
    return f"{example.strip()!r:.200}"
