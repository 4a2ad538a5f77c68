"""The exit codes by which `failclass run` gives its verdict."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .. import Verdict

# From the strictest, so that a code which two verdicts share is read as the counted one.
VERDICTS = (Verdict.ABORT, Verdict.COUNT_AND_RETRY, Verdict.RETRY)
DEFAULT_CODES = tuple(verdict.exit_code for verdict in VERDICTS)
_OWN_ERROR = 2


def run_verdict(
    exit_code: int | None, status_codes: Sequence[int] | str = DEFAULT_CODES
) -> Verdict | None:
    """Give the verdict in an exit code of `failclass run`, or None if it gave none.

    Call it only for a process that you know to be `failclass run`: any other program may exit
    with the same codes. `status_codes` is what its `--status-codes` option had.
    """
    codes = checked_codes(status_codes)
    return VERDICTS[codes.index(exit_code)] if exit_code in codes else None


def checked_codes(given: Sequence[int] | str) -> tuple[int, ...]:
    """Give the codes for `VERDICTS`, from numbers or from text such as "93,210,211"."""
    text = given if isinstance(given, str) else ",".join(map(str, given))
    found = re.fullmatch(",".join([" *([0-9]{1,3}) *"] * len(VERDICTS)), text)
    codes = tuple(map(int, found.groups())) if found else ()
    if not codes or not all(0 < code < 256 for code in codes):
        raise ValueError(
            "expected three exit codes from 1 to 255, for abort, count_and_retry and retry, "
            f"such as 93,210,211; not {given!r:.40}"
        )
    if codes[0] in codes[1:]:
        raise ValueError("the exit code for abort must differ from the two for a restart")
    if _OWN_ERROR in codes[1:]:
        raise ValueError("2 cannot mean a restart: failclass exits 2 on a bad option or policy")
    return codes
