import json
from pathlib import Path

import pytest

from failclass import _cli


class Operator:
    """Someone at a terminal, in an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def write(self, files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def run(self, *words):
        return _cli.main(list(words)), *self.capsys.readouterr()

    def screen(self, *words):
        status, out, err = self.run("backtest", "--workers=1", *words)
        assert (status, err) == (0, "")
        return out

    def report(self, *words):
        return json.loads(self.screen(*words, "--json"))

    def replay(self, lines, *words):
        """Backtest a manifest of these lines. A string goes in as it is."""
        texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
        self.write({"jobs.jsonl": "\n".join(texts)})
        return self.report("jobs.jsonl", *words)


@pytest.fixture
def operator(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Operator(capsys)
