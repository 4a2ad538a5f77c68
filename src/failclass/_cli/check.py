"""`failclass check`: run the rules' examples."""

from __future__ import annotations

import argparse

from .._check.check import check_rules
from .._policy import Policy
from .._text import clean


def check(options: argparse.Namespace, policy: Policy) -> int:
    report = check_rules(policy)
    advice = [f"fix: {fix}" for fix in report.fixes] + [f"note: {note}" for note in report.notes]
    for line in report.problems + advice:
        print(clean(line, 1000))
    print(f"rules: {report.rules}, examples: {report.examples}, problems: {len(report.problems)}")
    return 1 if report.problems else 0
