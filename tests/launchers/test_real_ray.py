"""The Ray examples and the adapter, against a real cluster of two nodes."""

import concurrent.futures
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from failclass import Policy, classify
from failclass.adapters import from_ray

pytestmark = pytest.mark.launcher

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
ADDRESS = "127.0.0.1"
ON_WORKER_NODE = {"resources": {"worker": 1}, "num_cpus": 0}
TIMEOUT = 300


class Nodes:
    """A head, and a worker node that can be lost and replaced."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.add_worker()

    def add_worker(self):
        """Call this on the main thread only: a new node installs signal handlers."""
        self.worker = self.cluster.add_node(
            num_cpus=2, resources={"worker": 4}, node_ip_address=ADDRESS
        )

    def drain_worker(self, notice):
        from ray._raylet import GcsClient
        from ray.core.generated.autoscaler_pb2 import DRAIN_NODE_REASON_PREEMPTION

        deadline = time.time() + notice
        accepted, _ = GcsClient(address=self.cluster.address).drain_node(
            self.worker.node_id, DRAIN_NODE_REASON_PREEMPTION, "spot reclaim", int(deadline * 1000)
        )
        assert accepted
        # A node that dies before its deadline does not count as preempted.
        wait_until(lambda: time.time() > deadline)
        self.cluster.remove_node(self.worker, allow_graceful=False)


@pytest.fixture(scope="module")
def nodes():
    # Ray's sockets need a short path.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as home:
        # Even when off, the usage module asks cloud metadata services unless it finds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        patch.setenv("HOME", home)
        patch.setenv("RAY_TMPDIR", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", f"http://{ADDRESS}:9/")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", str(TIMEOUT))
        import ray
        from ray.cluster_utils import Cluster

        checks = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 1000,
            "health_check_failure_threshold": 5,
        }
        head = {"num_cpus": 1, "include_dashboard": False, "node_ip_address": ADDRESS}
        cluster = Cluster(initialize_head=True, head_node_args={**head, "_system_config": checks})
        try:
            both = Nodes(cluster)
            ray.init(address=cluster.address, _node_ip_address=ADDRESS)
            yield both
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture(scope="module")
def example(nodes):
    return runpy.run_path(str(EXAMPLES / "ray_restart.py"))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def outcome(decision):
    return decision.verdict, decision.category


def recorder(decisions, nodes):
    """Keep each decision, and hold plain `classify` to it on the error that is being handled."""

    def report(decision):
        decisions.append(decision)
        assert outcome(classify(sys.exc_info()[1])) == outcome(decision)
        if len(decisions) == 1:  # The first fault is always the drain.
            nodes.add_worker()

    return report


def test_a_drained_node_is_free_and_a_killed_worker_counts(nodes, example):
    import ray

    @ray.remote(**ON_WORKER_NODE)
    class Trainer:
        def pid(self):
            return os.getpid()

        def step(self):
            return "done"

    @ray.remote(num_cpus=0, max_retries=0, resources={"node:__internal_head__": 0.01})
    def step_through_a_task(actor):
        return ray.get(actor.step.remote())

    faults = [
        lambda pid: nodes.drain_worker(notice=1),
        lambda pid: os.kill(pid, signal.SIGKILL),
        lambda pid: None,
    ]

    def attempt():
        actor = Trainer.remote()
        faults.pop(0)(ray.get(actor.pid.remote(), timeout=TIMEOUT))
        if faults:
            wait_until(lambda: is_dead(actor))
        return ray.get(step_through_a_task.remote(actor), timeout=TIMEOUT)

    decisions = []
    assert example["supervise"](attempt, Policy(backoff=0), recorder(decisions, nodes)) == "done"
    drained, killed = decisions
    assert (*outcome(drained), drained.history.failures) == ("retry", "preemption", 0)
    assert (*outcome(killed), killed.history.failures) == ("count_and_retry", "unknown", 1)
    assert killed.evidence.host == ADDRESS


def test_a_likely_bug_is_confirmed_after_the_delay(example):
    import ray

    @ray.remote(max_retries=0, **ON_WORKER_NODE)
    def work():
        return {}["warmup"]

    starts, decisions = [], []

    def attempt():
        starts.append(time.monotonic())
        ray.get(work.remote(), timeout=TIMEOUT)

    with pytest.raises(KeyError):
        example["supervise"](attempt, Policy(backoff=2, patience=2), decisions.append)
    assert list(map(outcome, decisions)) == [("count_and_retry", "code"), ("abort", "code")]
    assert starts[1] - starts[0] >= decisions[0].delay >= 2


def is_dead(actor):
    """Ray calls an actor unavailable until it learns why it is gone."""
    import ray

    try:
        ray.get(actor.pid.remote(), timeout=TIMEOUT)
    except ray.exceptions.RayActorError as error:
        return isinstance(error, ray.exceptions.ActorDiedError)
    return False


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("bug", ("abort", "code")),
        ("nested bug", ("abort", "code")),
        ("outage", ("count_and_retry", "network")),
        ("kill", ("count_and_retry", "unknown")),
        ("init", ("abort", "config")),
    ],
)
def test_errors_of_tasks_and_actors(nodes, fault, expected):
    import ray

    @ray.remote(**ON_WORKER_NODE)
    class Broken:
        def __init__(self):
            import a_module_that_is_not_installed  # noqa: F401

    @ray.remote(max_retries=0, **ON_WORKER_NODE)
    def work(fault):
        if fault == "nested bug":
            ray.get(work.remote("bug"))
        if fault == "init":
            ray.get(Broken.remote().__ray_ready__.remote())
        if fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "outage":
            try:
                raise ConnectionResetError(104, "Connection reset by peer")
            except OSError as error:
                raise ValueError("no such model") from error
        return lossess  # noqa: F821

    with pytest.raises(ray.exceptions.RayError) as caught:
        ray.get(work.remote(fault), timeout=TIMEOUT)
    decision = classify(from_ray(caught.value))
    assert outcome(decision) == outcome(classify(caught.value)) == expected
    assert decision.evidence.host == (None if fault == "kill" else ADDRESS)


def test_ray_train_restarts_after_a_drain_and_an_outage_and_aborts_on_a_bug(
    nodes, example, tmp_path
):
    import ray.train

    def loop():
        rank = ray.train.get_context().get_world_rank()
        attempt = len(list(tmp_path.glob(f"started-{rank}-*")))
        (tmp_path / f"started-{rank}-{attempt}").touch()
        if attempt == 0 or rank == 0:
            time.sleep(TIMEOUT)
        while not (tmp_path / f"started-0-{attempt}").exists():
            time.sleep(0.1)
        if attempt == 1:
            try:
                raise ConnectionResetError(104, "Connection reset by peer")
            except OSError as error:
                raise ValueError("no such model") from error
        return lossess  # noqa: F821

    def drain_once_running():
        wait_until(lambda: len(list(tmp_path.glob("started-*"))) == 2)
        nodes.drain_worker(notice=1)

    scaling = ray.train.ScalingConfig(num_workers=2, resources_per_worker={"CPU": 1, "worker": 1})
    decisions = []
    options = {"policy": Policy(backoff=0), "report": recorder(decisions, nodes)}
    with concurrent.futures.ThreadPoolExecutor() as pool:
        drain = pool.submit(drain_once_running)
        with pytest.raises(ray.train.WorkerGroupError):
            example["fit"](loop, scaling, str(tmp_path / "runs"), "job", **options)
        drain.result()
    assert list(map(outcome, decisions)) == [
        ("retry", "preemption"),
        ("count_and_retry", "network"),
        ("abort", "code"),
    ]
    assert (decisions[-1].evidence.rank, decisions[-1].history.failures) == (1, 1)


def scan(nodes, *arguments):
    return subprocess.run(
        [sys.executable, EXAMPLES / "ray_scan.py", *arguments],
        env={**os.environ, "RAY_ADDRESS": nodes.cluster.address},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )


def test_logs_are_read_in_tasks_and_decided_on_the_driver(nodes, tmp_path):
    # Both nodes share this disk, so each of them reads all three logs.
    merged = (EXAMPLES / "torchrun-bug.log").read_text().splitlines(keepends=True)
    for rank in range(3):
        own = [line for line in merged if line.startswith(f"[rank{rank}]")]
        (tmp_path / f"rank-{rank}.log").write_text("".join(own))
    run = scan(nodes, tmp_path / "rank-*.log")
    assert "abort (code)" in run.stdout, run.stdout + run.stderr
    assert f"rank 1, host {ADDRESS}" in run.stdout
    assert "rank-1.log, line 5" in run.stdout
    assert "warning:" not in run.stdout


@pytest.mark.parametrize(("flags", "readers"), [([], 2), (["--shared"], 1)])
def test_old_logs_are_scanned_on_the_cluster_and_backtested_here(nodes, tmp_path, flags, readers):
    logs = sorted((EXAMPLES / "backtest/logs").iterdir()) * 5  # More than one task's worth.
    for number, log in enumerate(logs):
        (tmp_path / f"job-{number}").mkdir()
        shutil.copy(log, tmp_path / f"job-{number}/rank-0.log")
    (tmp_path / "job-0/rank-1.log").symlink_to("gone")

    def backtest(path, lines=None):
        command = [sys.executable, "-m", "failclass", "backtest", path, "--json"]
        return json.loads(subprocess.check_output(command, input=lines, text=True))

    run = scan(nodes, tmp_path / "*/rank-*.log", "--manifest", *flags)
    assert len(run.stdout.splitlines()) == readers * len(logs), run.stderr
    assert "rank-1.log: No such file" in run.stderr
    there, here = backtest("-", run.stdout), backtest(tmp_path)
    assert (there["jobs"], there["problems"], there["warnings"]) == (len(logs), [], [])
    assert (there["verdicts"], there["categories"]) == (here["verdicts"], here["categories"])
    assert (ADDRESS in [row["host"] for row in there["hosts"]]) == (not flags)
