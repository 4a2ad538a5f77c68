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
    r"(?i)^ ?(?:\++ (?!Exception Group)|[>$] )|::test|\btest_\w{1,99}[\[ ]|\bcommit [\da-f]{6}"
    rf"|{_LABEL}[ \d#/\[\]()\"']{{0,12}}(?::(?![\w:])|=|>)|\[{_LABEL}[ \d]{{0,9}}\]"
    r"|\bNamespace\("
)
_ONLY_A_LABEL = lazy(rf"(?i){_LABEL}[ \d#]{{0,9}}:\s*$")
_REPORTS = lazy(r"(?i)error|exception|fatal|fail|\bdied\b|raised|caused|crash|panic|abort")
_KEY = lazy(
    r"([A-Za-z_][\w.-]{0,60})(?:[\"'] ?:| ?=| \.{3,})[ .]{0,80}(\[?)|^ +([a-z_][\w-]{0,60}): "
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
    if start <= own:
        return False
    text, start = text[own:], start - own
    lead = text[: min(start, _REACH)]
    report = _REPORTS().search(lead)
    if (opener := _QUOTES_THE_REST().search(lead)) and (
        not report or opener.start() < report.end()
    ):
        return True
    quote = next((q for q in _OPEN_QUOTE().finditer(text, 0, start) if q[1]), None)
    keys = [
        k for k in _KEY().finditer(text, max(start - _REACH, 0), start + 64) if k.start() <= start
    ]
    # A key reaches to the end of its quoted value, or of the line if it is the line's first word.
    keys = [k for k in keys if quote or k.end() >= start or not text[: k.start()].strip()]
    if keys and not (report and report.end() <= keys[0].start()):
        return bool(keys[-1][2]) or not _REPORT_KEY().search(keys[-1][1] or keys[-1][3])
    return bare_quotes and quote is not None and not (report and report.start() < quote.start())


def introduces_a_quote(text: str) -> bool:
    """Whether the line ends in a label such as `Observation:`, so that a sample follows."""
    return (
        text.rstrip().endswith(":")
        and bool(_ONLY_A_LABEL().search(text[-80:]))
        and not _REPORTS().search(text)
    )
