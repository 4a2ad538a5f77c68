"""Draft a rule from the lines of one unrecognized failure. A person chooses its verdict."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._classify import classify
from .._failure import Failure
from .._match.rulebook import book_of
from .._policy import Policy
from .._rule import Rule
from .._schema import PolicyError
from .._values import Role

# What evidence has in place of a secret, a cut, or bytes that are no text.
_HIDDEN = r"(?:\*{3,}|\.{3,}|\ufffd)+"
_VARIABLE = re.compile(rf"[\d/\\]|{_HIDDEN}")
_FEWEST_WORDS = 3
_MOST_WORDS = 12
_MOST_GAPS = 3  # Each `.*` multiplies the time that a near miss takes.


class Draft(NamedTuple):
    id: str
    pattern: str
    samples: Sequence[str]

    def __str__(self) -> str:
        return (
            "[[rule]]\n"
            f"id = {_quoted(self.id)}\n"
            "category = 'unknown'  # Choose: code or config aborts, network retries, ...\n"
            f"pattern = {_quoted(self.pattern)}\n"
            f"matches = [{', '.join(map(_quoted, self.samples))}]\n"
        )


def draft(fingerprint: str, samples: Sequence[str]) -> Draft | None:
    """Give a rule that matches the samples, which are masked already, or None if none would."""
    words = re.findall("[a-z]{2,20}", samples[0].lower())[:4]
    name = "-".join([*words, fingerprint[:6]])
    for lines in (samples, samples[:1]):
        for pattern in _patterns(lines):
            if _passes(found := Draft(f"draft.{name}", pattern, lines)):
                return found
    return None


def as_policy(drafts: Iterable[Draft]) -> str:
    """Give drafts as one file, in which none is shadowed: the narrow ones go first."""
    kept: list[tuple[re.Pattern[str], Draft]] = []
    for one in sorted(drafts, key=lambda one: (-len(one.pattern), one.id)):
        new = [line for line in one.samples if not any(regex.search(line) for regex, _ in kept)]
        if new:
            kept.append((re.compile(one.pattern), one._replace(samples=new)))
    return "\n".join(str(one) for _, one in kept)


def _patterns(samples: Sequence[str]) -> Iterator[str]:
    """First the words that never vary. Too few would match too much; then, the whole line."""
    shared = set.intersection(*(set(sample.split()) for sample in samples))
    runs = itertools.groupby(
        re.finditer(r"\S+", samples[0]),
        key=lambda word: word[0] in shared and not _VARIABLE.search(word[0]),
    )
    phrases: list[str] = []
    room = _MOST_WORDS
    for fixed, run in runs:
        if fixed and len(phrases) <= _MOST_GAPS and (words := list(run)[:room]):
            phrases.append(samples[0][words[0].start() : words[-1].end()])
            room -= len(words)
    if len(re.findall(r"\S*\w\S*", " ".join(phrases))) >= _FEWEST_WORDS:
        yield ".*".join(map(_literal, phrases))
    parts = re.split(_HIDDEN, samples[0])
    shape = ".*".join(map(_literal, parts[: _MOST_GAPS + 1]))
    shape = re.sub("(0x[0-9a-fA-F]+)|[0-9]+", lambda n: r"\w+" if n[1] else r"\d+", shape)
    yield f"^{shape}" + r"\s*$" * (len(parts) <= _MOST_GAPS + 1)


def _literal(text: str) -> str:
    """`re.escape` also escapes spaces and hyphens, which makes a rule hard to read."""
    return re.sub(r"\s{2,}|[^\S ]", r"\\s+", re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text))


def _passes(one: Draft) -> bool:
    try:
        rule = Rule(id=one.id, category="unknown", pattern=one.pattern)
    except PolicyError:
        return False
    alone = Policy(rules=[rule], catalog=False)
    return all(
        classify(Failure(log=line), alone).rule == one.id and not _is_stated(line)
        for line in one.samples
    )


def _is_stated(line: str) -> bool:
    """Out of its log, a line may read as the platform's word, which would shadow the draft."""
    entry = book_of(Policy()).by_id.get(classify(Failure(log=line)).rule or "")
    return entry is not None and entry.rule.role is Role.STATED


def _quoted(text: str) -> str:
    # JSON's escapes are TOML's too, and evidence has no character that only one of them forbids.
    return json.dumps(text, ensure_ascii=False) if "'" in text else f"'{text}'"
