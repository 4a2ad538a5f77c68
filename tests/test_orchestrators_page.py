"""The page on orchestrators shows the very files that tests/launchers runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs" / "orchestrators.md").read_text("utf-8")
SHOWN = re.findall(
    r"^\[examples/(\S+)\]\(\S+\):\n\n<!-- run by tests/launchers -->\n"
    r"```python\n(.*?)^```$",
    PAGE,
    re.M | re.S,
)
RESTARTERS = [
    path
    for path in sorted((ROOT / "docs" / "examples").iterdir())
    if path.suffix in (".py", ".sh", ".yaml") and path.stem not in ("ray_scan", "kubernetes_gang")
]
PINS = "".join(path.read_text() for path in [*ROOT.glob(".ci/*/*.txt"), ROOT / ".ci/launchers"])


def test_each_orchestrator_in_the_table_has_an_example_and_the_version_that_is_tested():
    versions = re.findall(r"^\| \[.*?\]\(#.*?\) \| `(\S+)` (\S+) \|", PAGE, re.M)
    assert len(versions) == len(SHOWN) > 0
    assert [pin for pin in map("==".join, versions) if pin not in PINS.split()] == []


@pytest.mark.parametrize(("name", "code"), SHOWN, ids=[name for name, _ in SHOWN])
def test_an_example_is_short_and_shown_as_it_is(name, code):
    assert code == (ROOT / "docs" / "examples" / name).read_text("utf-8")
    assert len([line for line in code.splitlines() if line]) <= 22


@pytest.mark.parametrize("path", RESTARTERS, ids=lambda path: path.name)
def test_an_example_applies_the_delay_or_says_why_not(path):
    applied = r"decision\.delay|--history[= ]|# No delay: "
    assert re.search(applied, path.read_text("utf-8"))
