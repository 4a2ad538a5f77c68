"""Name a failure so that it is recognised when it comes back, on any rank, host or day."""

from __future__ import annotations

import re

from .._text import digest
from .._values import Evidence

_VARIABLE = re.compile(r"[\d/\\]|\w-\w|\*{3}|^(?:[KMGT]i?B|bytes)\W*$")
_QUOTED_NAME = re.compile(r"'[A-Za-z_][\w.]*'")
_MAX_WORDS = 10


def fingerprint(rule_id: str, evidence: Evidence) -> str:
    text = evidence.text.replace(evidence.host, "0") if evidence.host else evidence.text
    text = _QUOTED_NAME.sub(lambda name: re.sub(r"\d", "", name[0]), text)
    words = [word for word in text.split() if not _VARIABLE.search(word)][:_MAX_WORDS]
    function = (evidence.frame or "").rpartition(":")[2]
    return digest(rule_id, words, function)
