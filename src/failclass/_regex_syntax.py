"""Read a regex into a tree. Faulty syntax gives some tree too, and never an error.

The standard library's parser would do, but it is private, too slow for start-up, and does not know
what the `regex` package adds.
"""

from __future__ import annotations

import re
from typing import NamedTuple

SPECIAL = frozenset("\\[()|*+?{.^$")
_SET = r"\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]"
TOKEN = re.compile(
    r"[^\\\[()|*+?{.^$]+"  # Plain text.
    r"|\\(?:[pPN]\{[^}]*\}|[pP]\w|x\w\w|u\w{4}|U\w{8}|g<\w+>|.)"
    r"|\((?:\?#[^)]*|\?P=\w+|[?*][\w-]+)\)"  # In brackets, but no group.
    r"|\((?:\?(?:<?[=!]|[>|]|P?<\w+>|[\w-]*:)?)?"
    r"|(?:[*+?]|\{[\d,]+\})[?+]?"
    r"|\{[\d,+<=]*[eids][\d,+<=eids]*\}"  # Fuzzy matching.
    rf"|{_SET}|.",
    re.DOTALL,
)
_VERBOSE = re.compile(r"\(\?\w*x[\w-]*[:)]")


class Group(NamedTuple):
    opener: str
    alternatives: list[list[Part]]


class Repeat(NamedTuple):
    part: Part
    least: int


Part = str | Group | Repeat
"""A string is plain text, or, if it starts with a `SPECIAL` character, one piece of syntax."""


def parse(regex: str) -> list[list[Part]]:
    """Give the parts of each alternative, without comments and the common flags."""
    tokens = TOKEN.findall(regex)
    if _VERBOSE.search(regex) and any(map(_VERBOSE.match, tokens)):
        tokens = TOKEN.findall(re.sub(rf"(\\.|{_SET}|\(\?#[^)]*\))|\s+|#.*", r"\1", regex))
    parts: list[Part] = []
    open_groups = [[parts]]
    for token in tokens:
        first = token[0]
        if first not in "()|*+?{":
            parts.append(token)
        elif first == "|":
            open_groups[-1].append(parts := [])
        elif first == "(" and token[-1] != ")":
            open_groups.append([[]])
            parts.append(Group(token, open_groups[-1]))
            parts = open_groups[-1][0]
        elif first == ")" and len(open_groups) > 1:
            open_groups.pop()
            parts = open_groups[-1][-1]
        elif parts and (first in "*+?" or (token != "{" and not token.strip("{0123456789,}?+"))):
            last = parts.pop()
            if isinstance(last, str) and len(last) > 1 and last[0] not in SPECIAL:
                parts.append(last[:-1])
                last = last[-1]
            least = token[1:].partition(",")[0].strip("}?+")[:12]
            parts.append(Repeat(last, int(least or first == "+")))
        elif not token.startswith("(?#") and token.strip("imsx)") != "(?":
            parts.append(token)
    return open_groups[0]
