"""Find long tokens that look random, and pass over names, paths, versions and numbers."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

# Each letter, then those that often follow it in words and identifiers. Chance gives other pairs.
_FOLLOWERS = (
    "abcdgiklmnprstuvxy baeiloru cacehikloprtu dadeiorsu eacdefglmnpqrstvwx faefilortu gaehilnpru "
    "haeiot iabcdefglmnoprstvxz jeo kaei ladeilostuy mabeimopsu nacdefginostuv obcdfgilmnoprstuvw "
    "paehiloprtuy qu racdegikmnorstuy sacehikopstuy tacehioprstuy uabcdeflmnprst vaei waehio xpt "
    "yenps zae"
)
_USUAL = frozenset(
    spelling
    for letters in _FOLLOWERS.split()
    for pair in (letters[0] + second for second in letters[1:])
    for spelling in (pair, pair.title(), pair.upper())
)
_WORD = re.compile(r"(?a)[\w+/.~%!#$^\\-]{16,}")
# A C++ symbol, an address, a version, or the name of a file or a host.
_KEPT = re.compile(
    r"_{1,2}Z[A-Z\d]|0x[\dA-Fa-f]{,16}$|v?\d+\.\d+\.|.*\.[a-z][a-z\d]{0,11}(?:\.\d+)*\.*$"
)
_FOLDER = re.compile(r"(?:^|[/\\])\.?(?:[a-z][a-z_.-]{2,}|Users)\\*/|^[.~]+/|\\[A-Za-z]+\\")
_UUID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_IN_URL = r"(?:https?:|url: )[^\s\"']*$"
_PUBLIC = (
    r"(?i)(?:sha\d*|md5|commit|revision|digest|checksum|hash|host|node|pod|container|actor|task|job"
    r"|worker|request|run|trace|expected|got)(?:[ _-]?id)?\W{1,4}$"
)


def random_tokens(text: str) -> Iterator[tuple[int, int]]:
    for word in _WORD.finditer(text):
        at = word.start()
        for start, end, may_be_a_hash, in_path in _random_parts(word[0]):
            if may_be_a_hash:  # Hashes name folders, files and versions. In a URL they may be keys.
                before = text[max(at - 100, 0) : at + min(start, 100)]
                if not re.search(_IN_URL, before) and (in_path or re.search(_PUBLIC, before[-24:])):
                    continue
            yield at + start, at + end


@functools.lru_cache(maxsize=256)  # Ranks print the same words.
def _random_parts(word: str) -> tuple[tuple[int, int, bool, bool], ...]:
    in_path = bool(_FOLDER.search(word))
    parts = []
    # Outside a path, a slash may be a digit of base 64.
    for part in re.finditer(r"[^/\\]{16,}" if in_path else r"(?:[^\\]|\\{1,3}/){16,}", word):
        name, at = part[0].rstrip("."), part.start()
        if _KEPT.match(name):
            continue
        joined = len(re.findall("[-_.%/]", name)) * 6 > len(name)  # Such as `Mixtral-8x7B-v0.1`.
        joined = joined or bool(re.search(_UUID, name))
        if not joined and _has_both_cases(name) and _is_random(name):
            parts.append((at, at + len(name), False, in_path))
        elif in_path and re.fullmatch(_UUID, name):
            parts.append((at, at + len(name), True, in_path))
        else:
            parts += [
                (at + run.start(), at + run.end(), not _has_both_cases(run[0]), in_path)
                for run in re.finditer(r"[A-Za-z\d]{20,}", name)
                if _is_random(run[0])
            ]
    return tuple(parts)


def _has_both_cases(text: str) -> bool:
    capitals, small = sum(map(str.isupper, text[:64])), sum(map(str.islower, text[:64]))
    return min(capitals, small) * 8 > capitals + small


def _is_random(token: str) -> bool:
    pairs = re.findall(r"(?=([A-Za-z][A-Za-z\d]|\d[A-Za-z]))", token[:64])
    odd = [pair for pair in pairs if pair not in _USUAL]
    return len(set(odd)) >= 6 and len(odd) > 0.52 * len(pairs)
