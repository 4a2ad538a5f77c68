"""`failclass classify --from package.module:function`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from samples import ECC

from failclass import _cli

ADAPTERS = """
import sys
from failclass import Failure

LIMIT = 3

def read(record):
    print("a stray print")
    return Failure(log=record["error"], host=record["node"])

def echo(record):
    return Failure(warnings=[ascii(record)])

def healthy(record):
    return []

def raises(record):
    raise OSError("two\\nlines")

def raises_late(record):
    yield Failure()
    record["absent"]

def exits(record):
    sys.exit(211)

def forgets(record):
    Failure()

def texts(record):
    return [Failure(), "KeyError"]

def table(record):
    return {}

class Reader:
    @staticmethod
    def error(record):
        return MemoryError()
"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [place for place in sys.path if place])
    Path("acme").mkdir()
    Path("acme/jobs.py").write_text(ADAPTERS)
    Path("acme/typo.py").write_text("def (")
    Path("acme/needy.py").write_text("import acme_client")
    Path("record").write_text(json.dumps({"error": ECC, "node": "gpu-7"}))
    yield lambda command: (_cli.main(command.split()), *capsys.readouterr())
    assert "" not in sys.path
    for name in ("acme", "acme.jobs"):
        sys.modules.pop(name, None)


def test_the_installed_command_finds_it_in_the_current_folder(cli):
    command = [Path(sys.executable).with_name("failclass"), "classify", "--json", "--status"]
    command += ["--from", "acme.jobs:read", "-"]
    result = subprocess.run(command, input=Path("record").read_bytes(), capture_output=True)
    assert (result.returncode, json.loads(result.stdout)["exclude_hosts"]) == (211, ["gpu-7"])


@pytest.mark.parametrize(
    ("data", "given"),
    [
        (b'{"a": 1}', {"a": 1}),
        ("[1]".encode("utf-16"), [1]),
        (b"137\n", "137\n"),
        (b'{"a": ', '{"a": '),
        (b"state=\xff", "state=\ufffd"),
        (b"", ""),
    ],
)
def test_json_arrives_parsed_and_all_else_as_text(cli, data, given):
    Path("record").write_bytes(data)
    _, out, _ = cli("classify --from acme.jobs:echo record --json")
    assert json.loads(out)["warnings"] == [ascii(given)]


def test_it_may_be_a_method_and_give_an_exception(cli):
    assert "(memory)" in cli("classify --from acme.jobs:Reader.error record")[1]


def test_it_may_find_no_failure(cli):
    assert "shows no failure" in cli("classify --from acme.jobs:healthy record")[1]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("acme.absent:read", "No module named 'acme.absent'"),
        ("acme.needy:read", "No module named 'acme_client' (needy.py, line 1)"),
        ("acme.typo:read", "SyntaxError"),
        ("acme.jobs:absent", "has no attribute 'absent'"),
        ("acme.jobs:LIMIT", "expected a function, not int"),
        ("acme.jobs:raises", "raised OSError: two lines (jobs.py, line 18)"),
        ("acme.jobs:raises_late", "raised KeyError: 'absent'"),
        ("acme.jobs:exits", "raised SystemExit: 211"),
        ("acme.jobs:forgets", "gave None; expected a Failure"),
        ("acme.jobs:texts", "gave str;"),
        ("acme.jobs:table", "gave dict;"),
    ],
)
def test_a_fault_is_one_line_and_charges_nothing(cli, name, complaint):
    status, out, error = cli(f"classify --from {name} record --status --history history")
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert name in error and complaint in error
    assert not Path("history").exists()


@pytest.mark.parametrize("name", ["slrum", "acme.jobs", "acme.jobs:", ":read", "acme/jobs.py:read"])
def test_a_malformed_name_shows_the_choices(cli, capsys, name):
    with pytest.raises(SystemExit, match="2"):
        cli(f"classify --from {name} record")
    assert "slurm, json or package.module:function" in capsys.readouterr().err


def test_a_manifest_never_imports_code(cli, tmp_path):
    sys.path.insert(0, str(tmp_path))
    Path("jobs.jsonl").write_text('{"job": 1, "record": "record", "from": "acme.jobs:read"}')
    status, _, error = cli("backtest jobs.jsonl --workers 1")
    assert (status, "acme" in sys.modules) == (2, False)
    assert "from: unknown value 'acme.jobs:read'" in error
