"""What only the catalog must show: a real example of each message, and its source."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from .._catalog import catalog
from .._regex_syntax import TOKEN, parse
from .._rule import REGEX_KEYS, Rule

_OF_MESSAGES = ("pattern", "after")


def unproven_regexes(rule: Rule) -> Iterator[str]:
    tables = {(table.key, table.regex): table for table in rule.regex_tables}
    lists_keywords = rule in catalog().topics["guesses"]
    for key in REGEX_KEYS:
        for regex in getattr(rule, key):
            name = f"{key} '{regex}'"
            if not (table := tables.get((key, regex))):
                yield f"{name} has no example"
            elif not table.source and key != "unless":
                yield f"{name} has no source"
            elif key in _OF_MESSAGES and not lists_keywords:
                if len(parse(regex)) > 1:
                    yield f"{name} holds several messages"
                for phrase in _phrases(regex):
                    if not re.search(phrase, str(table.example), re.IGNORECASE | re.MULTILINE):
                        yield f"{name} has no example of '{phrase}'"


def _phrases(regex: str) -> Iterator[str]:
    """Give each choice of several words. It is a message of its own; one word is a variant."""
    groups: list[tuple[str, list[int]]] = [("", [0])]  # The opener, and where each choice starts.
    for token in TOKEN.finditer(regex):
        text = token[0]
        if text == "|":
            groups[-1][1].append(token.end())
        elif text[0] == "(" and text[-1] != ")":
            groups.append((text, [token.end()]))
        elif text == ")":
            opener, starts = groups.pop()
            if len(starts) > 1 and "!" not in opener:
                spans = itertools.pairwise([*starts, token.end()])
                choices = (regex[start : end - 1] for start, end in spans)
                yield from (choice for choice in choices if " " in choice.strip())
