"""Failures on GPUs, of loaders and clients, of wrong calls, and written from sources."""

import json
from pathlib import Path

import pytest

from failclass import Failure, classify

FIXTURES = Path(__file__).parents[1] / "fixtures"
KNOWN_MISSES = {
    "h200-nccl-bad-root",  # NCCL's "invalid argument" also follows a fault of the network.
    # They read like a NaN.
    *("torch-multinomial-163", "torch-multinomial-164", "torch-multinomial-165"),
}


def is_acceptable(case):
    """One restart that confirms a permanent failure is acceptable too."""
    failure = Failure(log=case["log"], exit_code=case["exit_code"])
    first = classify(failure)
    confirmed = classify(failure, None, first.history).verdict == case["best"] == "abort"
    return first.verdict in case["accept"] or confirmed


@pytest.mark.parametrize("name", ["gpu", "gpu-h200", "passing", "written", "wrong-calls"])
def test_every_verdict_is_acceptable(name):
    cases = list(map(json.loads, (FIXTURES / f"{name}.jsonl").read_bytes().splitlines()))
    assert cases
    assert {case["id"] for case in cases if not is_acceptable(case)} <= KNOWN_MISSES
