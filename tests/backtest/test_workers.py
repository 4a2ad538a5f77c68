"""Many cores give what one gives, wherever failclass is installed."""

import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import failclass
from failclass import Policy
from failclass._backtest.jobs import Attempt, Job
from failclass._backtest.workers import replay_all

EXAMPLE = Path(__file__).parents[2] / "docs/examples/backtest"
BACKTEST = [sys.executable, "-m", "failclass", "backtest"]
LAUNCHER = """
import multiprocessing, sys
sys.modules["failclass"] = None
from host.any_name._cli import main

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    sys.exit(main())
"""


def test_three_workers_vendored_and_spawned_give_what_one_gives(operator):
    shutil.copytree(Path(failclass.__file__).parent, "host/any_name")
    rule = "[[rule]]\nid = 'ours'\nverdict = 'abort'\npattern = 'licence seat'"
    operator.write({"launcher.py": LAUNCHER, "other.toml": rule})
    words = [str(EXAMPLE / "jobs.jsonl"), str(EXAMPLE / "logs"), "--against=other.toml", "--json"]
    alone = operator.screen(*words)
    assert '"ours"' in alone
    for command in (BACKTEST, [sys.executable, "launcher.py", "backtest"]):
        assert subprocess.check_output([*command, *words, "--workers=3"], text=True) == alone


def test_only_a_few_jobs_are_in_memory_at_once():
    jobs = (Job(str(number), (Attempt(1, ()),)) for number in range(10_000))
    outcomes = replay_all(jobs, Policy(), None, workers=2)
    assert [next(outcomes).job.name for _ in range(100)] == list(map(str, range(100)))
    outcomes.close()
    assert int(next(jobs).name) < 300


def test_a_terminal_shows_progress_and_then_clears_it():
    ours, theirs = pty.openpty()
    out = subprocess.check_output([*BACKTEST, EXAMPLE / "logs"], stderr=theirs)
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert shown.startswith(b"\r0 of 12 jobs") and shown.endswith(b"\r\x1b[K")
    assert out.startswith(b"12 jobs")


@pytest.mark.parametrize(
    ("kill", "number", "status"), [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)]
)
def test_no_worker_outlives_the_command(operator, kill, number, status):
    os.mkfifo("slow")
    operator.write({"jobs.jsonl": '{"job": 1, "record": "slow"}\n{"job": 2}'})
    command = subprocess.Popen(
        [*BACKTEST, "jobs.jsonl", "--workers=2"],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open("slow", "w"):  # This waits until a worker is reading.
        kill(command.pid, number)
        # The output ends only when every worker has closed it too.
        assert (command.communicate(timeout=120)[0], command.returncode) == (b"", status)


def test_other_commands_do_not_load_it():
    code = "import sys, failclass._cli; print([m for m in sys.modules if '_backtest' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
