"""Histories on disk, when writers are killed or meet."""

import os
import subprocess
import sys

import pytest

from failclass import Failure, History, classify
from failclass.files import read_history, write_history

KILLED_WRITER = (
    "import os, sys, failclass.files; os.fsync = lambda _: os._exit(1)\n"
    "failclass.files.write_history(sys.argv[1], failclass.History())"
)


@pytest.mark.parametrize("name", ["job[1].json", "long" * 60], ids=["brackets", "long"])
def test_the_next_writer_deletes_what_killed_ones_left_of_that_file(tmp_path, name):
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / f"{name}.2"])
    (anothers,) = os.listdir(tmp_path)
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / name])
    assert len(os.listdir(tmp_path)) == 2
    write_history(tmp_path / name, History())
    assert sorted(os.listdir(tmp_path)) == [anothers, name]


def test_a_writer_that_is_overtaken_leaves_the_newer_history(tmp_path, monkeypatch):
    path, newer = tmp_path / "h", classify(Failure()).history

    def overtake(_):
        monkeypatch.undo()
        write_history(path, newer)

    monkeypatch.setattr(os, "fsync", overtake)
    write_history(path, History())
    assert (read_history(path), os.listdir(tmp_path)) == (newer, ["h"])
