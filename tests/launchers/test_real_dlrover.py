"""The DLRover example: a real agent, with a local master."""

import os
import subprocess
import sys

import pytest
import scripted_job
from scripted_job import EXAMPLES, TIMEOUT

pytestmark = pytest.mark.launcher

PORT = 29700


def test_the_example(story, server, tmp_path):
    master = [sys.executable, "-m", "dlrover.python.master.main", "--platform=local"]
    master += ["--node_num=1", "--job_name=job", f"--port={PORT}"]
    agent = [sys.executable, EXAMPLES / "dlrover_restart.py", "--nnodes=1", "--nproc-per-node=1"]
    # With no restart of DLRover's own, each one is the example's doing.
    agent += ["--max-restarts=0" if story.succeeds else "--max-restarts=5", "--monitor-interval=1"]
    with server(master, tmp_path / "master.log", PORT):
        run = subprocess.run(
            [*agent, scripted_job.__file__, story.write(tmp_path)],
            env=os.environ | {"DLROVER_MASTER_ADDR": f"127.0.0.1:{PORT}", "POD_IP": "127.0.0.1"},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            text=True,
            timeout=TIMEOUT,
        )
    story.check(tmp_path, run.stdout, run.returncode == 0)
