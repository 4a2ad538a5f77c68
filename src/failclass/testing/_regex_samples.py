"""Short texts that a regex matches, with each of its alternatives in at least one.

Hypothesis reads only the syntax of `re`, and draws at random; a sweep must miss no alternative.
"""

from __future__ import annotations

import functools
import itertools
import re
import string
from collections.abc import Iterator

import regex

from .._regex_syntax import SPECIAL, Group, Part, Repeat, parse

_REFERENCE = re.compile(r"(?:\\(?=[1-9])|\\g<|\(\?P=)(\w+)")
_NO_WIDTH = re.compile(r"[(^$]|\{.|\\[bBAZzGKmM]")
_LIKELY = "x7 A" + string.printable
_TIMEOUT = 0.25


@functools.lru_cache(maxsize=4096)
def texts_matching(source: str) -> tuple[str, ...]:
    """Give none where the syntax is beyond this reader: each guess is put to the regex itself."""
    try:
        guesses = _Speller().spell(Group("", parse(source)))
    except RecursionError:
        return ()
    # Lookarounds and `\B` ask for neighbours that the pattern does not spell out.
    for form in ("{}", "x {} x", "x{}x"):
        texts = [text for guess in guesses if finds(source, text := form.format(guess))]
        if texts:
            return tuple(dict.fromkeys(texts))
    return ()


def finds(source: str, text: str) -> bool:
    try:
        return bool(_compiled(source).search(text, timeout=_TIMEOUT))
    except (regex.error, TimeoutError):
        return False


@functools.lru_cache(maxsize=256)
def _compiled(source: str) -> regex.Pattern[str]:
    # The library's own cache evicts with the global `random`, which a strategy must not touch.
    return regex.compile(source, cache_pattern=False)


class _Speller:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._groups: dict[str, list[str]] = {}

    def spell(self, part: Part) -> list[str]:
        if isinstance(part, Repeat):
            texts = self.spell(part.part)
            return [text * part.least for text in texts] if part.least else [*texts, ""]
        if isinstance(part, Group):
            names = re.findall(r"<(\w+)>", part.opener)
            if names or part.opener == "(":
                names.append(str(next(self._numbers)))
            spelled = [list(map(self.spell, parts)) for parts in part.alternatives]
            texts = [text for parts in spelled for text in _side_by_side(parts)]
            self._groups.update(dict.fromkeys(names, texts))
            return [""] if part.opener.endswith("!") else texts
        if part[0] not in SPECIAL or part in ".{":
            return [part]
        if reference := _REFERENCE.match(part):
            return self._groups.get(reference[1], [""])
        return [""] if _NO_WIDTH.match(part) else [_member(part)]


def _side_by_side(parts: list[list[str]]) -> Iterator[str]:
    """Use each spelling of each part once: all their combinations would be too many."""
    for index in range(max(map(len, parts), default=1)):
        yield "".join(part[index % len(part)] for part in parts)


@functools.lru_cache(maxsize=1024)
def _member(characters: str) -> str:
    candidates = itertools.chain(_LIKELY, map(chr, range(0xA0, 0xD800)), characters)
    return next((candidate for candidate in candidates if finds(characters, candidate)), "")
