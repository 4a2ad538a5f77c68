"""The literal text that every match of a regex must have.

The standard library's regex parser would do, but it is private, and too slow for start-up.
"""

from __future__ import annotations

import functools
import re

UNKNOWN, BOUNDARY = "\0", "\1"
TOKEN = re.compile(
    r"[^\\\[()|*+?{.^$]+|\\x\w\w|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?[ims]+\)|\(\?:|\(\?"
    r"|(?:[*+?]|\{[\d,]+\})[?+]?|.",
    re.DOTALL,
)
# Syntax that the little parser below would misread. Such a pattern is tried on every line.
_EXOTIC = re.compile(
    r"(?<![^\\]\\)\(\?[\w-]*[xVf#]|\\[^\WdDsSwWbBAZtnrx_]|(?<!\\)\{(?![\d,]+\})|\[[\[:]\S*:\]|\(\*|\\\\\{"
)
_SPECIAL = frozenset("\\[()|*+?{.^$")
_MEANING = {"^": BOUNDARY, "$": BOUNDARY, r"\b": BOUNDARY, r"\s": BOUNDARY, r"\d": "0"}
_TELLING = re.compile(r"[A-Za-z][^\0\1]{9}")
_Part = str | list[str]  # Text, or the alternatives of a group that must match.


@functools.lru_cache(maxsize=8192)
def skeletons(source: str) -> tuple[str, ...]:
    """Give texts of which every match has at least one.

    What is not literal becomes `UNKNOWN`, or `BOUNDARY` where no letter can stand. `\\d` becomes
    a literal zero, since the sieve drops digits anyway.
    """
    if _SPECIAL.isdisjoint(source):
        return (UNKNOWN + source + UNKNOWN,)
    if _EXOTIC.search(source) or (not source.isascii() and "(?" in source):
        return (UNKNOWN,)
    return tuple(text for parts in _parse(source) for text in _spell(parts))


def _parse(source: str) -> list[list[_Part]]:
    """Give the parts of each top-level alternative. Groups within groups are unknown."""
    alternatives: list[list[_Part]] = []
    parts: list[_Part] = []
    group: list[str] = []
    text, depth, plain = UNKNOWN, 0, True
    for token in TOKEN.findall(source):
        first = token[0]
        if first == "(":
            if token[-1] != ")" and (depth := depth + 1) == 1:
                parts.append(text)
                text, group, plain = "", [], token != "(?"
        elif first == ")":
            if (depth := depth - 1) == 0:
                parts.append([*group, text] if plain else UNKNOWN)
                text = ""
            else:
                text += UNKNOWN
        elif depth > 1:
            continue
        elif first not in _SPECIAL:
            text += token
        elif first == "|" and depth:
            group.append(text)
            text = ""
        elif first == "|":
            alternatives.append([*parts, text + UNKNOWN])
            parts, text = [], UNKNOWN
        elif first in "*+?{":
            if not text:
                parts[-1] = UNKNOWN
            elif not (text[-1] in "0123456789" or (first == "+" and text[-1] == BOUNDARY)):
                text = text[:-1] + UNKNOWN
        elif first == "\\" and not token[-1].isalnum():
            text += token[-1]
        elif first == "[" and len(token) == 4 and token[1].swapcase() == token[2] != token[1]:
            text += token[2]  # Such as `[Ee]`, which the sieve's lower case makes one letter.
        else:
            text += _MEANING.get(token, UNKNOWN)
    return [*alternatives, [*parts, text + UNKNOWN]]


def _spell(parts: list[_Part]) -> list[str]:
    """Join the parts. Where they say too little, spell out the most telling group."""
    texts = [part if isinstance(part, str) else UNKNOWN for part in parts]
    whole = "".join(texts)
    groups = [(index, part) for index, part in enumerate(parts) if isinstance(part, list)]
    if not groups or _TELLING.search(whole):
        return [whole]
    index, choices = max(groups, key=lambda group: min(map(_weight, group[1])))
    before, after = "".join(texts[:index]), "".join(texts[index + 1 :])
    return [before + choice + after for choice in choices]


def _weight(text: str) -> int:
    return len(text.strip(UNKNOWN + BOUNDARY))
