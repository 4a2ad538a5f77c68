"""The literal text that every match of a regex must have."""

from __future__ import annotations

import functools
import re

from .regex_syntax import SPECIAL, Group, Part, Repeat, parse

UNKNOWN, BOUNDARY = "\0", "\1"
# Syntax under which plain text may match something else. Such a pattern is tried on every line.
_EXOTIC = re.compile(
    r"\((?<![^\\]\\\()\?[\w-]*[xVf#]|\(\*|\\[^\WdDsSwWbBAZtnrx_]|\\\\\{"
    r"|\{(?<!\\\{)(?![\d,]+\})|\[[\[:]\S*:\]"
)
_MEANING = {"^": BOUNDARY, "$": BOUNDARY, r"\b": BOUNDARY, r"\s": BOUNDARY, r"\d": "0"}
_TELLING = re.compile(r"[A-Za-z][^\0\1]{9}")


@functools.lru_cache(maxsize=8192)
def skeletons(regex: str) -> tuple[str, ...]:
    """Give texts of which every match has at least one.

    What is not literal becomes `UNKNOWN`, or `BOUNDARY` where no letter can stand. `\\d` becomes
    a literal zero, since the prefilter drops digits anyway.
    """
    if SPECIAL.isdisjoint(regex):
        return (UNKNOWN + regex + UNKNOWN,)
    if _EXOTIC.search(regex) or (not regex.isascii() and "(?" in regex):
        return (UNKNOWN,)
    return tuple(text for parts in parse(regex) for text in _spell(parts))


def _spell(parts: list[Part]) -> list[str]:
    """Join the parts. Where they say too little, spell out the most telling group."""
    texts = [UNKNOWN, *map(_literal, parts), UNKNOWN]
    if _TELLING.search(joined := "".join(texts)):
        return [joined]
    groups = [
        (index, ["".join(map(_literal, choice)) for choice in part.alternatives])
        for index, part in enumerate(parts, 1)
        if isinstance(part, Group) and part.opener in ("(", "(?:", "(?i:")
    ]
    if not groups:
        return [joined]
    index, choices = max(groups, key=lambda group: min(map(_weight, group[1])))
    before, after = "".join(texts[:index]), "".join(texts[index + 1 :])
    return [before + choice + after for choice in choices]


def _literal(part: Part) -> str:
    if isinstance(part, str):
        if part[0] not in SPECIAL:
            return part
        if part[0] == "\\" and len(part) == 2 and not part[1].isalnum():
            return part[1]
        if part[0] == "[" and len(part) == 4 and part[1].swapcase() == part[2] != part[1]:
            return part[2]  # Such as `[Ee]`, which the prefilter's lower case makes one letter.
        return _MEANING.get(part, UNKNOWN)
    if isinstance(part, Repeat):
        text = _literal(part.part)
        if text in "0123456789" or (part.least and text == BOUNDARY):
            return text
    return UNKNOWN


def _weight(text: str) -> int:
    return len(text.strip(UNKNOWN + BOUNDARY))
