"""The manual's code runs, and its links lead somewhere.

A page's blocks run in order, in one directory. A block whose first line is
`# NAME` is saved as that file; a `console` block's commands must print the lines under them.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^(<!-- (?:not run|run by tests/launchers) -->\n)?```(\w*)\n(.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


def blocks(page):
    found = BLOCK.findall(page.read_text("utf-8"))
    return [(language, code) for skipped, language, code in found if not skipped]


def run_console(transcript):
    for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE):
        result = subprocess.run(command, shell=True, capture_output=True, text=True)
        pattern = re.escape(expected).replace(re.escape("...\n"), "(?:.*\n)*")
        assert re.fullmatch(pattern, result.stdout + result.stderr), result.stdout + result.stderr


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"python", "console"} & dict(blocks(page)).keys()],
    ids=lambda page: page.name,
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs" / "examples", tmp_path / "docs" / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    namespace = {"__name__": "manual"}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "console":
            run_console(code)
        if name := re.match(r"# (\S+\.\w+)\n", code):
            Path(name[1]).write_text(code)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text("utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)
