"""Whether logs alone show that a job failed, or that it finished."""

from __future__ import annotations

import bz2
import contextlib
import enum
import gzip
import lzma
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._match.rulebook import Tier, book_of
from .._policy import Policy
from .._text import encoding_of
from .._values import Category, Findings, Standing
from .tables import DAMAGE

_OPENERS = {".gz": gzip.open, ".xz": lzma.open, ".lzma": lzma.open, ".bz2": bz2.open}
_EDGE = 4096  # Bytes at each end of a log, where launchers put their reports.
_CLOSING_LINES = 4
_REAL_WORK = 2000  # Bytes. Less is what a script prints before its program starts.
_OFTEN_SURVIVED = (Category.CODE, Category.CONFIG, Category.NETWORK)
_SUBMITIT_STARTED = re.compile(r"^submitit INFO .* - Starting with JobEnvironment", re.MULTILINE)
_SUBMITIT_FINISHED = re.compile(r"submitit\b.*(?:Job completed|Exiting after) success")
_EXIT = re.compile(
    r"^\W*(?:(?:job|script|slurm|pbs|lsf)\W.{0,60})?"
    r"(?:exited with exit code|exit[ _]?(?:code|status))\W{1,9}?(?P<code>-?\d+)"
    r"|^\W*(?:job )?state\W+(?P<state>COMPLETED|FAILED|TIMEOUT|OUT_OF_MEMORY|NODE_FAIL|CANCELLED)"
    r"|^(?P<lsf>Successfully completed)\.$",
    re.IGNORECASE | re.MULTILINE,
)
_FINISHED = re.compile(
    r"^(?!.*\b(?:not|fail\w*|errors?)\b).*\b(?:done|finished|completed?|succe(?:ss|eded)\w*)\b",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"^(?!.*(?i:warn)).*(?:(?i:\b(?:fatal|(?<!\b0 )fail(?:ed|ure)|abort\w*"
    r"|panic\w*|cannot|unable to)\b)"
    r"(?!\W{1,3}\d)|\b(?:ERROR|Error)\b(?!\W{1,3}\d+\.\d)"
    r"|(?:\berror|\wError|Exception): (?![\d.]+))"
)


class _Sign(enum.Enum):
    DEATH = enum.auto()
    COMPLAINT = enum.auto()  # It counts only if nothing shows that the job went on.


class _Ends(NamedTuple):
    head: str = ""
    tail: str = ""
    size: int = 0

    @property
    def closing(self) -> list[str]:
        return [line for line in self.tail.splitlines() if line.strip()][-_CLOSING_LINES:]


def outcome_in(paths: Sequence[str], found: Sequence[Findings], policy: Policy) -> bool | None:
    """Give True for a success, False for a failure, and None where there is no sign of either."""
    ends = list(map(_ends_of, paths))
    tasks = [end for end in ends if _SUBMITIT_STARTED.search(end.head)]
    if tasks and all(any(map(_SUBMITIT_FINISHED.search, task.closing)) for task in tasks):
        return True  # The function returned, whatever signals came before.
    exits = [code for end in ends if (code := _exited_well(end)) is not None]
    signs = [list(_signs(each, end, policy)) for each, end in zip(found, ends, strict=False)]
    if not all(exits) or any(_Sign.DEATH in each for each in signs):
        return False
    if exits:
        return True
    for its_signs, end in zip(signs, ends, strict=False):
        # Whatever a job survives at its start still ends its error stream.
        went_on = any(other is not end and _worked(other) for other in ends)
        if its_signs and not went_on and not any(map(_FINISHED.search, end.closing[-1:])):
            return False
    return None


def _signs(findings: Findings, end: _Ends, policy: Policy) -> Iterator[_Sign]:
    # The last words alone have lost a prefix such as `ERROR:`.
    words = [findings.last_words.text, *end.closing] if findings.last_words else []
    if findings.complained and any(map(_ERROR.search, words)):
        yield _Sign.COMPLAINT
    for finding in findings.found:
        entry, standing = book_of(policy).by_id[finding.rule], finding.standing
        if entry.tier is Tier.STATED and standing < Standing.SURVIVED:
            yield _Sign.DEATH  # Even if a long epilogue follows it.
        elif standing < Standing.DOUBTFUL and entry.tier < Tier.HARMLESS:
            is_a_remark = entry.is_symptom and entry.rule.category in _OFTEN_SURVIVED
            is_weak = is_a_remark or standing is Standing.UNPROVED
            is_an_exit = finding.raised or finding.rule == "config.usage"
            yield _Sign.COMPLAINT if is_weak and not is_an_exit else _Sign.DEATH


def _worked(end: _Ends) -> bool:
    return end.size > _REAL_WORK and not any(map(_ERROR.search, end.closing))


def _exited_well(end: _Ends) -> bool | None:
    """Read the scheduler's report, which LSF may put first, and an epilogue puts last."""
    report = end.head if "Sender: LSF System" in end.head else ""
    for text in (end.tail, report):
        if found := list(_EXIT.finditer(text)):
            last = found[-1]
            state = (last["state"] or "").upper()
            return bool(last["lsf"]) or state == "COMPLETED" or last["code"] == "0"
    return None


def _ends_of(path: str) -> _Ends:
    # The scan has already reported a log that is damaged.
    with contextlib.suppress(OSError, lzma.LZMAError, *DAMAGE):
        opener = _OPENERS.get(os.path.splitext(path)[1].lower(), open)
        with opener(path, "rb") as file:  # type: ignore[operator]
            head, size = file.read(_EDGE), file.seek(0, os.SEEK_END)
            file.seek(max(size - _EDGE, 0))
            encoding = encoding_of(head)
            texts = (data.decode(encoding, "replace") for data in (head, file.read(_EDGE)))
            return _Ends(*(text.replace("\r", "\n") for text in texts), size=size)  # type: ignore[misc]
    return _Ends()
