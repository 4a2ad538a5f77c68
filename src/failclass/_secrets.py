"""Mask the secrets in a line: values with a telltale name, and tokens with a telltale shape."""

from __future__ import annotations

import re

_NAME = (
    r"(?:(?:api|access|secret|private|account|auth|app|license)[_ -]?key(?:[_ -]?id)?|_key"
    r"|(?<![eb]os_)(?<!pad_)(?<!unk_)token|secret|_pass|pass(?:word|wd|phrase)|pwd|credentials?"
    r"|signature|sess(?:ion)?id|authorization)"
)
# As in an assignment, JSON, a pair, or a table that is lined up with blanks or dots.
_GAP = (
    r"(?:\\?[\"']?(?: provided)?\s*(?:=>|[=:])\s*|[\"'], (?=b?[\"'])"
    r"|\s*\.{3,}\s+|\s*\.{4,}(?!\.)|\t\s*|\s{2,})"
)
_FLAG = r"--[a-z_-]{0,20}(?:key|token|secret|password)(?:=|\s+|', )"
_QUOTED = r"b?\\?\"(?:\\\"(?![,}\]])|[^\"])*\"?|b?'[^']*'?"
_BARE = r"\S*[^\s,;\"']"  # A password may hold any mark, so only a blank ends it.
_TOKEN_STARTS = (
    r"gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|pypi-|xox[a-z]-|AIza|ya29\."
)
# Each pattern runs only if the lower-cased text has one of its cues. Group 1 is kept.
_SECRETS = (
    (("@",), r"(://)(?:[^\s/:]{1,256}:(?!\d+/)\S{1,512}|[^\s/]{1,512})(?=@)"),
    (
        ("login", "-u ", "hooks."),
        r"( login (?:--\w+ )?(?=\w{30})|\s-u \S{1,99}?:|hooks\.slack\.com/)\S+",
    ),
    (("bearer ", "basic "), r"(?i)(\b(?:bearer|basic) +)(?![a-z]{1,15}\b(?![\w.=-]))[\w.~+/=-]+"),
    (("cookie",), rf"(?i)(cookies?{_GAP}|<Cookie |--cookie\s+)(?:{_QUOTED}|\{{[^}}]*\}}?|.+)"),
    (("key=", "sig="), r"(?i)([?&](?:key|sig)=)[^\s&\"']+"),
    (
        ("key", "token", "secret", "pass", "pwd", "credential", "sig", "auth", "sess"),
        rf"(?i)({_NAME}{_GAP}(?:(?:bearer|basic|token|api-?key) )?|{_FLAG})(?:{_QUOTED}|{_BARE})",
    ),
    (
        (
            *("hf_", "npm_", "gh", "github_", "glpat", "sk-", "k_live", "k_test", "pypi-"),
            *("xox", "akia", "asia", "aiza", "eyj", "ya29"),
        ),
        rf"()\b(?:(?:hf|npm)_[A-Za-z0-9]{{16,}}|(?:{_TOKEN_STARTS})[\w-]{{16,}}"
        r"|A[KS]IA[0-9A-Z]{16}|eyJ[\w.-]{16,})",
    ),
    (("private key",), r"(PRIVATE KEY-----).+"),
)


def masked(text: str) -> str:
    lowered = text.lower()
    for cues, pattern in _SECRETS:
        for cue in cues:
            if cue in lowered:
                text = re.sub(pattern, r"\1***", text)
                break
    return text
