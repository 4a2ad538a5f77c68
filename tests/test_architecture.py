"""Imports run one way, and the core is pure."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import failclass

PACKAGE = Path(failclass.__file__).parent
EDGE = {"files", "adapters", "testing", "_cli", "_backtest", "__main__"}
VALUES = {"_text", "_storage", "_values", "_snapshot", "_failure", "_history", "_decision"}
VALUES |= {"_secrets"}


def imports(path):
    """Yield the file of each import from this package, and the name of any other."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                places = (base / f"{alias.name}.py", base / alias.name / "__init__.py")
                places += (base.with_suffix(".py"), base / "__init__.py")
                yield next(place for place in places if place.exists())


def part(path):
    return Path(path.relative_to(PACKAGE).parts[0]).stem


IMPORTS = {path: set(imports(path)) for path in PACKAGE.rglob("*.py")}
OWN = {path: {i for i in found if isinstance(i, Path)} for path, found in IMPORTS.items()}


def parts_used_by(parts):
    return {part(used) for path in OWN if part(path) in parts for used in OWN[path]}


def test_no_import_runs_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(OWN).static_order())) == len(OWN)


def test_a_stage_imports_no_later_one():
    assert parts_used_by(VALUES) <= VALUES | {"_logs"}  # For the launchers' own formats.
    assert parts_used_by({"_logs"}) <= VALUES | {"_logs"}
    assert parts_used_by({"_matching", "_cause"}).isdisjoint({"_limits", "_classify"})
    assert parts_used_by(set(map(part, OWN)) - EDGE).isdisjoint(EDGE)


def test_nothing_else_is_needed_at_run_time():
    allowed = {*sys.stdlib_module_names, "attrs", "regex", "tomli", "tomllib"}
    for path, found in IMPORTS.items():
        extra = {"hypothesis"} if part(path) == "testing" else set()
        assert found - OWN[path] <= allowed | extra, path


def test_classifying_touches_no_file_clock_or_environment():
    code = """
import os, sys, time
from failclass import Failure, classify
classify(Failure(log="KeyError: 1"))
events = []
impure = ("open", "os.", "socket.")
sys.addaudithook(lambda event, _: event.startswith(impure) and events.append(event))
os.environ = time.time = time.monotonic = time.thread_time = None
decision = classify(Failure(log="OSError: Stale file handle token=a", exit_code=1), runtime=5)
print(decision.category, events, "hypothesis" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "storage [] False\n"
