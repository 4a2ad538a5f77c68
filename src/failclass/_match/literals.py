"""The literal text that every match of a regex must have."""

from __future__ import annotations

import functools
import re

from .._regex_syntax import SPECIAL, Group, Part, Repeat, parse

UNKNOWN, BOUNDARY = "\0", "\1"
# Syntax under which plain text may match something else. Such a pattern is tried on every line.
_EXOTIC = re.compile(
    r"\((?<![^\\]\\\()\?[\w-]*[xVf#]|\(\*|\\[^\WdDsSwWbBAZtnrx_]|\\\\\{"
    r"|\{(?<!\\\{)(?![\d,]+\})|\[[\[:]\S*:\]"
)
_MEANING = {"^": BOUNDARY, "$": BOUNDARY, r"\b": BOUNDARY, r"\s": BOUNDARY, r"\d": "0"}
# The prefilter can look such a word up, and need not search for it.
_WHOLE_WORD = re.compile(r"[^A-Za-z\d\0](?:[A-Za-z]{6}|[A-Za-z]{3,5}[^A-Za-z\d\0])")
_TELLING = re.compile(r"[A-Za-z][^\0\1]{9}")


@functools.lru_cache(maxsize=8192)
def skeletons(regex: str) -> tuple[str, ...]:
    """Give texts of which every match has at least one.

    What is not literal becomes `UNKNOWN`, or `BOUNDARY` where no letter can stand. `\\d` becomes
    a literal zero, since the prefilter drops digits anyway.
    """
    if SPECIAL.isdisjoint(regex):
        return (UNKNOWN + regex + UNKNOWN,)
    if _is_exotic(regex):
        return (UNKNOWN,)
    return tuple(text for parts in parse(regex) for text in _spell(parts))


def demands(regex: str) -> list[list[str]]:
    """Give each group's choices, spelt as in `skeletons`. A match has one choice of every group."""
    if _is_exotic(regex) or len(alternatives := parse(regex)) > 1:
        return []
    return [
        [text for choice in group.alternatives for text in _spell(choice)]
        for _, group in _groups(alternatives[0])
    ]


def _is_exotic(regex: str) -> bool:
    return bool(_EXOTIC.search(regex)) or (not regex.isascii() and "(?" in regex)


def _spell(parts: list[Part]) -> list[str]:
    """Join the parts. Where they say too little, spell out the most telling group."""
    texts = [UNKNOWN, *map(_literal, parts), UNKNOWN]
    if _TELLING.search(joined := "".join(texts)) or not (groups := _groups(parts)):
        return [joined]

    def spelt(index: int, group: Group) -> tuple[tuple[bool, int], list[str]]:
        """Give the merit of spelling out this group, and the skeletons that result."""
        before, after = "".join(texts[:index]), "".join(texts[index + 1 :])
        choices = ["".join(map(_literal, choice)) for choice in group.alternatives]
        whole = [before + choice + after for choice in choices]
        return (all(map(_WHOLE_WORD.search, whole)), min(map(_weight, choices))), whole

    return max((spelt(*each) for each in groups), key=lambda each: each[0])[1]


def _groups(parts: list[Part]) -> list[tuple[int, Group]]:
    return [
        (index, part)
        for index, part in enumerate(parts, 1)
        if isinstance(part, Group) and part.opener in ("(", "(?:", "(?i:")
    ]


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
