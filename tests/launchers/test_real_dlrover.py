"""The DLRover example: a real agent, with a local master."""

import os
import subprocess
import sys

import pytest
import scripted_job
from scripted_job import EXAMPLES, STORIES, TIMEOUT, runs, verdicts_in

pytestmark = pytest.mark.launcher

PORT = 29700


def launch(story, server, tmp_path):
    master = [sys.executable, "-m", "dlrover.python.master.main", "--platform=local"]
    master += ["--node_num=1", "--job_name=job", f"--port={PORT}"]
    agent = [sys.executable, EXAMPLES / "dlrover_restart.py", "--nnodes=1", "--nproc-per-node=1"]
    # With no restart of DLRover's own, each one is the example's doing.
    agent += ["--max-restarts=0" if story.succeeds else "--max-restarts=5", "--monitor-interval=1"]
    with server(master, tmp_path / "master.log", PORT):
        return subprocess.run(
            [*agent, scripted_job.__file__, story.write(tmp_path)],
            env=os.environ | {"DLROVER_MASTER_ADDR": f"127.0.0.1:{PORT}", "POD_IP": "127.0.0.1"},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            text=True,
            timeout=TIMEOUT,
        )


@pytest.mark.parametrize("name", [name for name in STORIES if "ecc" not in STORIES[name].actions])
def test_the_example(name, importable, server, tmp_path):
    run = launch(STORIES[name], server, tmp_path)
    STORIES[name].check(tmp_path, run.stdout, run.returncode == 0)


def test_a_bad_gpu_ends_the_agent_so_that_the_master_replaces_it(importable, server, tmp_path):
    from dlrover.python.common.constants import ExitCode

    story = STORIES["a_bad_gpu_is_free_with_the_budget_spent"]
    run = launch(story, server, tmp_path)
    assert (verdicts_in(run.stdout), runs(tmp_path)) == (story.verdicts, 2)
    assert run.returncode == ExitCode.GPU_DRIVER_ERROR
