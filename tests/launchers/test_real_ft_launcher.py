"""The example for NVIDIA's ft_launcher, with real agents and no GPU."""

import concurrent.futures
import subprocess
import sys

import pytest
import scripted_job
from scripted_job import EXAMPLES, TIMEOUT, Story, runs, verdicts_in

pytestmark = pytest.mark.launcher


def launch(folder, port, *options):
    command = [sys.executable, EXAMPLES / "ft_launcher_restart.py", "--nproc-per-node=1"]
    command += [f"--rdzv-endpoint=127.0.0.1:{port}", *options]
    command += [scripted_job.__file__, folder]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, timeout=TIMEOUT)


def test_the_example(story, tmp_path):
    run = launch(story.write(tmp_path), 29800, "--nnodes=1")
    story.check(tmp_path, run.stdout, run.returncode == 0)
    assert run.returncode in (0, 93)


def test_a_bug_on_one_node_stops_the_other(importable, tmp_path):
    folder = Story("wait+bug finish", []).write(tmp_path)

    def node(number):
        options = [f"--local-addr=127.0.0.{number}", f"--rdzv-conf=is_host={number == 1}"]
        return launch(folder, 29801, "--nnodes=2", *options)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        healthy, failed = pool.map(node, (1, 2))
    assert (verdicts_in(failed.stdout), runs(tmp_path, rank=1)) == (["abort"], 1)
    assert (verdicts_in(healthy.stdout), healthy.returncode) == ([], 93)


def test_the_launchers_own_tracker_does_not_end_free_retries(importable, tmp_path):
    story = Story("ecc ecc ecc finish", ["retry"] * 3)
    (tmp_path / "iteration").write_text("0")
    option = f"--ft-checkpoint-iteration-file={tmp_path}/iteration"
    run = launch(story.write(tmp_path), 29802, "--nnodes=1", option)
    story.check(tmp_path, run.stdout, run.returncode == 0)
