"""The page on orchestrators names what tests/launchers runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs" / "orchestrators.md").read_text("utf-8")
RESTARTERS = [
    path
    for path in sorted((ROOT / "docs" / "examples").iterdir())
    if path.suffix in (".py", ".sh", ".yaml") and path.stem not in ("ray_scan", "kubernetes_gang")
]
PINS = "".join(path.read_text() for path in [*ROOT.glob(".ci/*/*.txt"), ROOT / ".ci/launchers"])


def test_each_orchestrator_in_the_table_has_the_version_that_is_tested():
    versions = re.findall(r"(?:\||,) `([\w-]+)` (\d[\w.]+)", PAGE)
    assert len(versions) >= 8
    assert [pin for pin in map("==".join, versions) if pin not in PINS.split()] == []


@pytest.mark.parametrize("path", RESTARTERS, ids=lambda path: path.name)
def test_an_example_applies_the_delay(path):
    applied = r"decision\.delay|--(history|fleet)[= ]"
    assert re.search(applied, path.read_text("utf-8"))


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("src/failclass/integrations/[a-z]*.py")), ids=lambda path: path.stem
)
def test_the_page_shows_each_plug_ins_own_line(path):
    line = re.search("`(.*?)`", path.read_text("utf-8"))[0]
    assert re.search(rf"^\| \[{path.stem}\]\S+ \| {re.escape(line)} ", PAGE, re.M | re.I)
