"""The second proof: did the program say these words, or only quote them?

Words are quoted when they stand in a sample, a data field, a config dump, a shell trace or a test's
name. What comes first on the line decides: `failed: 'x'` reports x, and `prompt: failed: x` quotes.
"""

from __future__ import annotations

from .._text import lazy

DATA_LABELS = (
    "prompt|text|sample|example|response|reply|completion|answer|question|query|input|output"
    "|observation|obs|generation|generated|decoded|prediction|pred|target|label|reference|content"
    "|caption|document|doc|passage|context|instruction|assistant|user|human|thought|feedback"
    "|rollout|solution|sandbox|tool|result|note|comment|title|config|cfg|args|param|hparam|env"
)
_LABEL = rf"(?<![\w./-])(?:\w{{1,20}}_)?(?:{DATA_LABELS})s?(?:_\w{{1,20}})?"
_QUOTES_THE_REST = lazy(
    r"(?i)^ ?(?:\++ (?!Exception Group)|[>$] )"
    r"|^\S{0,200}::test|\btest_\w{1,99}[\[ ]|\bcommit [\da-f]{6}"
    rf"|{_LABEL}[ \d#/\[\]()\"']{{0,12}}(?::(?![\w:])|=|>)|\[{_LABEL}[ \d]{{0,9}}\]"
    r"|\bNamespace\("
)
_ONLY_A_LABEL = lazy(
    r"(?i)(?:observation|response|completion|sample|prompt|feedback)[ \d#]{0,9}:\s*"
)
_REPORTS = lazy(
    r"(?i)error|exception|fatal|fail|\bdied\b|raised|caused|crash|panic|abort|: line \d"
)
_NAME = r"(?P<name>[A-Za-z_][\w.-]{0,60})"
# In `a = b c`, `a .... b c` or indented `a: b c`, the rest of the line is the value.
_SETTING = lazy(rf"(?: {{0,40}}(?=[a-z_])(?=\S+ (?:=|\.{{3}}))| {{1,40}}(?=[a-z_][\w-]*: )){_NAME}")
_FIELD = lazy(
    rf"""(?:(?:^|[{{,])\s*["']|(?<![\w.-])(?=[\w.-]+=)){_NAME}(?:["'] ?: ?|=)(?P<list>\[?)"""
)
_REPORT_KEY = lazy(
    r"(?i)(?:err(?:or)?|exception|exc_info|traceback|trace|reason|message|msg|status|state|cause"
    r"|details?|desc(?:ription)?|type|code|event|methodname|failure)$"
)
_OPEN_QUOTE = lazy(r"""(?<!\w)[bf]?(?:"[^"]*"|'[^']*'|(["'])(?=[^\s]|$))""")
_REACH = 600  # How far back along the line to look.


def is_quoted(text: str, own: int, start: int, bare_quotes: bool = True) -> bool:
    """Judge the words at `start`. The program's own part of the line begins at `own`.

    Without `bare_quotes`, quotation marks with no label or key before them prove nothing.
    """
    text, start = text[own:], max(start - own, 0)
    report = _REPORTS().search(text, 0, min(start, _REACH))
    opener = _QUOTES_THE_REST().search(text, 0, min(start, _REACH) + 64)
    if opener and opener.start() <= start and not (report and report.end() <= opener.start()):
        return True
    if start and (setting := _SETTING().match(text)):
        return not _REPORT_KEY().search(setting["name"])
    quote = next((q for q in _OPEN_QUOTE().finditer(text, 0, start) if q[1]), None)
    nearby = _FIELD().finditer(text, max(start - _REACH, 0), start + 64)
    fields = [
        field
        for field in nearby
        if (field.start() <= quote.start() if quote else field.start() <= start <= field.end())
    ]
    if fields and not (report and report.end() <= fields[0].start()):
        return bool(fields[-1]["list"]) or not _REPORT_KEY().search(fields[-1]["name"])
    return bare_quotes and quote is not None and not (report and report.start() < quote.start())


def introduces_a_quote(body: str) -> bool:
    """Whether the line is only a label such as `Observation:`, so that a sample follows."""
    return body.rstrip().endswith(":") and bool(_ONLY_A_LABEL().fullmatch(body))
