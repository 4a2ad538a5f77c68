"""Say quickly which patterns could match each row, so that most rows never meet a regex.

A row's *shape* is its text in lower case without digits. Logs repeat few shapes, so the answer is
cached by shape. New shapes are looked up by their words; only then are whole phrases compared.
"""

from __future__ import annotations

import functools
import itertools
import operator
import re
import string
from collections.abc import Iterable, Sequence

from .._text import has_any
from .literals import BOUNDARY, UNKNOWN, demands, skeletons

_STEM = 6
_MAX_CACHED = 6_000_000  # Characters, with a fixed charge for each entry.
_stem_of = operator.itemgetter(slice(_STEM))
_DIGITS = string.digits.encode()
_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_WORDS = bytes(b if chr(b) in string.ascii_lowercase + "\n" else 32 for b in range(256))
# A word whose start is certain, and either its first six letters or its end.
_KEY_WORD = re.compile(rf"(?<=[^a-z{UNKNOWN}])(?:[a-z]{{{_STEM},}}|[a-z]+(?=[^a-z{UNKNOWN}]))")


class Candidates:
    """The patterns that may match a row, and the reader's cues in it as bit flags."""

    __slots__ = ("cues", "patterns")

    def __init__(self, patterns: tuple[int, ...], cues: int) -> None:
        self.patterns = patterns
        self.cues = cues


NOTHING = Candidates((), 0)


class _Skeleton:
    """One skeleton. Its phrases are worked out only once its words have turned up."""

    def __init__(self, pattern: int | None, cue: int, shape: str, words: list[str]) -> None:
        self.pattern = pattern
        self.cue = cue
        self.stems = set(map(_stem_of, words))
        self._shape = shape

    @functools.cached_property
    def phrases(self) -> list[str]:
        return _phrases(self._shape)


def _shape(data: bytes) -> str:
    return data.translate(_LOWER, _DIGITS).decode("latin-1")


def _phrases(shape: str) -> list[str]:
    parts = shape.replace(BOUNDARY, UNKNOWN).split(UNKNOWN)
    return sorted(filter(None, parts), key=len, reverse=True) or [""]


class Prefilter:
    """Safe to share between threads: the cache only gains entries, or is replaced whole."""

    def __init__(self, patterns: Sequence[tuple[str, int]], cues: dict[int, Iterable[str]]) -> None:
        self._regexes = [regex for regex, _ in patterns]
        self._by_stem: dict[str, list[_Skeleton]] = {}
        self._by_phrase: dict[str, list[_Skeleton]] = {}
        self._vocabulary: set[str] = set()
        self._cache: dict[str, Candidates] = {}
        self._cached = 0
        for pattern, (regex, cue) in enumerate(patterns):
            for skeleton in skeletons(regex):
                self._add(pattern, cue, skeleton)
        for flag, texts in cues.items():
            for text in texts:
                self._add(None, flag, UNKNOWN + text + UNKNOWN)
        self._phrases_with = _by_shared_part(list(self._by_phrase))

    def _add(self, pattern: int | None, cue: int, skeleton: str) -> None:
        shape = _shape(skeleton.encode(errors="replace"))
        words = _KEY_WORD.findall(shape)
        entry = _Skeleton(pattern, cue, shape, words)
        key = max(words, key=len) if words else ""
        if len(key) > 2:
            self._vocabulary |= entry.stems
            self._by_stem.setdefault(key[:_STEM], []).append(entry)
        else:
            self._by_phrase.setdefault(entry.phrases[0], []).append(entry)

    def candidates(self, rows: Sequence[bytes]) -> list[Candidates]:
        if not rows:
            return []
        if self._cached > _MAX_CACHED:
            self._cache, self._cached = {}, 0
        cache = self._cache
        shapes = _shape(b"\n".join(rows)).split("\n")
        if new := set(itertools.filterfalse(cache.__contains__, shapes)):
            cache.update(self._learn(list(new)))
            self._cached += sum(map(len, new)) + 100 * len(new)
        return list(map(cache.__getitem__, shapes))

    def _learn(self, shapes: list[str]) -> dict[str, Candidates]:
        text = "\n".join(shapes)
        spaced = text.encode("latin-1").translate(_WORDS).replace(b"\n", b" | ")
        stems = list(map(_stem_of, spaced.decode("ascii").split()))
        present = self._vocabulary.intersection(stems)
        live = {
            stem: entries
            for stem in present & self._by_stem.keys()
            if (entries := [entry for entry in self._by_stem[stem] if entry.stems <= present])
        }
        suspects: dict[str, list[_Skeleton]] = {}
        if live:
            live["|"], row = [], 0  # It stands for the end of a row.
            for stem in filter(live.__contains__, stems):
                row += stem == "|"
                for entry in live[stem]:
                    if entry.phrases[0] in shapes[row]:
                        suspects.setdefault(shapes[row], []).append(entry)
        for part in [part for part in self._phrases_with if part in text]:
            with_part = [shape for shape in shapes if part in shape]
            for phrase in self._phrases_with[part]:
                for shape in with_part:
                    if phrase in shape:
                        suspects.setdefault(shape, []).extend(self._by_phrase[phrase])
        candidates = dict.fromkeys(shapes, NOTHING)
        for shape, entries in suspects.items():
            candidates[shape] = self._confirm(shape, entries)
        return candidates

    def _confirm(self, shape: str, entries: list[_Skeleton]) -> Candidates:
        patterns, cues = set(), 0
        for entry in entries:
            for phrase in entry.phrases:
                if phrase not in shape:
                    break
            else:
                if entry.pattern is None:
                    cues |= entry.cue
                elif all(has_any(shape, each) for each in _demanded(self._regexes[entry.pattern])):
                    cues |= entry.cue
                    patterns.add(entry.pattern)
        return Candidates(tuple(sorted(patterns)), cues) if patterns or cues else NOTHING


def _by_shared_part(phrases: list[str]) -> dict[str, list[str]]:
    """Each search goes through all the text, so one for `error` stands in for `syntax error`."""
    words = [max(re.split("[^a-z]", phrase), key=len) for phrase in phrases]
    parts = sorted((word for word in words if len(word) > 3), key=len)
    groups: dict[str, list[str]] = {}
    for phrase in phrases:
        groups.setdefault(next((p for p in parts if p in phrase), phrase), []).append(phrase)
    return {each[0] if len(each) == 1 else part: each for part, each in groups.items()}


@functools.lru_cache(maxsize=2048)
def _demanded(regex: str) -> list[list[str]]:
    """Give lists of phrases. A shape that the regex can match has one phrase from each."""
    return [
        [_phrases(_shape(text.encode(errors="replace")))[0] for text in texts]
        for texts in demands(regex)
    ]
