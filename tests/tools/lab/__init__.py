"""The fault lab: real programs under real faults, labelled by what a restart did."""

from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]
FIXTURES = TESTS / "fixtures" / "lab"
