"""The torchrun example and the adapters, against real agents and workers on gloo."""

import concurrent.futures
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from failclass import Decision, Policy, Rule, classify
from failclass.adapters import from_dlrover, from_process, from_torch

pytestmark = pytest.mark.launcher

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "docs/examples/torchrun_restart.py"
WORKER = ROOT / "tests/launchers/apps/gloo_job.py"
TIMEOUT = 600


@pytest.fixture(autouse=True)
def policy_file(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    Path("failclass.toml").write_text("backoff = 0")
    return Path("failclass.toml")


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)


def two_agents(launcher, port, *arguments):
    common = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={port}", *arguments]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return list(
            pool.map(lambda node: python(*launcher, f"--node-rank={node}", *common), (0, 1))
        )


def decisions(logs, node=0):
    paths = sorted(logs.glob(f"try-*/node-{node}/decision.json"))
    return [Decision.from_dict(json.loads(path.read_text())) for path in paths]


def outcome(decision):
    return decision.verdict, decision.category


def test_a_bug_on_one_rank_ends_the_job_though_restarts_remain(tmp_path):
    run = python(
        EXAMPLE, "--nproc-per-node=3", "--max-restarts=3", "--log-dir", tmp_path, WORKER, "bug"
    )
    assert run.returncode == 93, run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["try-1"]
    (decision,) = decisions(tmp_path)
    assert outcome(decision) == ("abort", "code")
    assert decision.evidence.rank == 2
    assert decision.evidence.frame.endswith(":meet")


def test_a_killed_rank_counts_and_a_stated_preemption_is_free_with_the_budget_spent(tmp_path):
    options = ["--nproc-per-node=2", "--max-restarts=1", "--log-dir", tmp_path]
    run = python(EXAMPLE, *options, WORKER, "kill", "preemption")
    assert run.returncode == 0, run.stderr
    killed, preempted = decisions(tmp_path)
    assert (killed.verdict, killed.rule) == ("count_and_retry", "unknown.sigkill")
    assert killed.evidence.rank == 1
    assert outcome(preempted) == ("retry", "preemption")
    assert preempted.history.failures == 1
    assert (tmp_path / "try-3").is_dir()


def test_a_likely_bug_is_confirmed_after_the_delay(tmp_path, policy_file):
    policy_file.write_text("backoff = 3\npatience = 3")
    run = python(EXAMPLE, "--log-dir", tmp_path, WORKER, "lookup", "lookup")
    assert run.returncode == 93, run.stderr
    first, second = decisions(tmp_path)
    assert (outcome(first), outcome(second)) == (("count_and_retry", "code"), ("abort", "code"))
    assert first.failures_left == Policy().max_failures - 1
    assert first.history.counters.runtime > 0
    decided, resumed = (tmp_path / "try-1/node-0/decision.json", tmp_path / "try-2")
    assert resumed.stat().st_mtime - decided.stat().st_mtime >= first.delay - 0.1 > 2


def test_two_nodes_restart_together_then_both_blame_the_rank_with_the_bug(tmp_path, policy_file):
    policy_file.write_text("backoff = 1")  # So that the jitter, too, must be equal.
    options = ["--nproc-per-node=2", "--max-restarts=3", "--log-dir", tmp_path]
    runs = two_agents([EXAMPLE], 29511, *options, WORKER, "kill", "bug")
    assert [run.returncode for run in runs] == [93, 93], [run.stderr for run in runs]
    assert decisions(tmp_path, node=0) == decisions(tmp_path, node=1)
    killed, bug = decisions(tmp_path)
    assert (killed.verdict, killed.evidence.rank) == ("count_and_retry", 3)
    assert (*outcome(bug), bug.evidence.rank) == ("abort", "code", 3)
    healthy_node_alone = classify(from_torch(tmp_path / "try-2/node-0"))
    assert outcome(healthy_node_alone) == ("count_and_retry", "network")


def test_the_command_reads_the_tree_that_two_plain_agents_share(tmp_path):
    torchrun = ["-m", "torch.distributed.run"]
    earlier = ["--standalone", "--log-dir", tmp_path, "--redirects=3", "--no-python"]
    python(*torchrun, *earlier, "sh", "-c", "echo Received spot interruption notice; exit 1")
    runs = two_agents(torchrun, 29512, "--log-dir", tmp_path, "--redirects=3", WORKER, "bug")
    assert [run.returncode for run in runs] == [1, 1]
    run = python("-m", "failclass", "classify", "--from=torchrun", tmp_path, "--json", "--status")
    assert run.returncode == 93, run.stdout + run.stderr
    assert json.loads(run.stdout)["evidence"]["rank"] == 1


LAUNCH = """
import pickle, sys
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.run import parse_args, run
try:
    run(parse_args(sys.argv[2:]))
except ChildFailedError as error:
    with open(sys.argv[1], "wb") as file:
        pickle.dump((error.name, error.failures), file)
"""


def child_failed_error(folder, *arguments):
    """Launch elsewhere, since an agent takes over the signal handlers of its process."""
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    saved = folder / "failures.pickle"
    run = python("-c", LAUNCH, saved, "--nproc-per-node=2", "--log-dir", folder, *arguments)
    assert saved.exists(), run.stderr
    return ChildFailedError(*pickle.loads(saved.read_bytes()))


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("bug", ("abort", "code")),
        ("kill", ("count_and_retry", "unknown")),
        ("segfault", ("count_and_retry", "crash")),
    ],
)
def test_every_form_of_a_real_failure_gives_one_answer(tmp_path, fault, expected):
    from torch.distributed.elastic.agent.server.api import RunResult, WorkerState

    error = child_failed_error(tmp_path, WORKER, fault)
    result = RunResult(state=WorkerState.FAILED, failures=error.failures)
    assert outcome(classify(error)) == expected
    for left in (
        from_torch(error),
        from_torch(result),
        from_torch(error.failures[1]),
        from_dlrover(str(error.failures)),
    ):
        decision = classify(left)
        assert (*outcome(decision), decision.evidence.rank) == (*expected, 1)


def test_a_sibling_that_the_agent_stopped_is_no_cause(tmp_path):
    script = 'if [ "$RANK" = 1 ]; then exit 1; fi; exec sleep 600'
    error = child_failed_error(tmp_path, "--no-python", "sh", "-c", script)
    assert error.failures[0].exitcode == -15
    policy = Policy(rules=[Rule(id="site.term", category="preemption", exit_code=["SIGTERM"])])
    assert outcome(classify(from_torch(error), policy)) == ("count_and_retry", "unknown")
    assert outcome(classify(error, policy)) == ("count_and_retry", "unknown")


def fail_in_second_process(index, fault):
    import os

    if index == 1:
        os.kill(os.getpid(), 9) if fault == "kill" else lossess  # noqa: F821


@pytest.mark.parametrize(
    ("fault", "expected"), [("bug", ("abort", "code")), ("kill", ("count_and_retry", "unknown"))]
)
def test_torch_multiprocessing(fault, expected):
    import torch.multiprocessing as mp

    with pytest.raises((mp.ProcessRaisedException, mp.ProcessExitedException)) as caught:
        mp.start_processes(fail_in_second_process, (fault,), nprocs=2, start_method="fork")
    decision = classify(from_process(caught.value))
    assert outcome(decision) == outcome(classify(caught.value)) == expected
    assert decision.evidence.rank == 1
