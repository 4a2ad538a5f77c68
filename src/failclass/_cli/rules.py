"""`failclass rules`: list the rules in force."""

from __future__ import annotations

import argparse
import json

from .._match.rulebook import book_of, verdict_of
from .._policy import Policy
from .._rule import NEVER_BLAMED, table_of_rule


def list_rules(options: argparse.Namespace, policy: Policy) -> int:
    entries = book_of(policy).entries
    if options.json:
        print(json.dumps([table_of_rule(entry.rule) for entry in entries], indent=2))
        return 0
    width = max((len(entry.rule.id) for entry in entries), default=0)
    for entry in entries:
        rule, tier = entry.rule, entry.tier.name.lower()
        blamed = rule.role not in NEVER_BLAMED
        outcome = f"{rule.category:11} {verdict_of(entry, policy)}" if blamed else ""
        print(f"{rule.id:{width}} {tier:9} {outcome}".rstrip())
    return 0
