"""`failclass run --fleet`, on real processes."""

import os
import shlex
import subprocess
import sys
import threading
import types
from pathlib import Path

import pytest
from samples import ECC

from failclass._cli import file_access, main
from failclass._cli.fleet_folder import View, history_path
from failclass._cli.fleet_member import this_host
from failclass.files import read_history, read_report

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals")
KEY = "echo 'KeyError: 1'; exit 1"


@pytest.fixture
def run(tmp_path):
    def run(job, script, *options):
        command = [sys.executable, "-m", "failclass", "run", "--fleet", "f", "--job", job]
        command += ["--report", "report", *options, "--", "sh", "-c", script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


def histories(folder):
    return list(folder.glob("f/jobs/*/*"))


def test_siblings_spare_a_job_its_restart_and_a_hold_refuses_no_job(run, tmp_path):
    for job in ("a", "../../b", "c/\t"):
        statuses = [run(job, KEY, "--group", "../g", "--no-wait").returncode for _ in range(2)]
        assert statuses == [210, 93]
    result = run("d", KEY, "--group", "../g")
    assert "starting, though group ../g is held" in result.stderr
    assert (result.returncode, read_report(tmp_path / "report").basis) == (93, "siblings")
    assert not histories(tmp_path) and sorted(os.listdir(tmp_path)) == ["f", "report"]


def test_the_history_is_in_the_folder_with_its_wait_until_a_success(run, tmp_path):
    (tmp_path / "policy").write_text("backoff = 900")
    run("a", KEY, "--group", "g", "--policy", "policy")
    (path,), report = histories(tmp_path), read_report(tmp_path / "report")
    assert read_history(path) == report.history
    command = [sys.executable, "-m", "failclass", "run", "--fleet=f", "--job=a", "true"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as waiting:
        line = waiting.stderr.readline()
        waiting.terminate()
    assert line.startswith(b"failclass: waiting") and waiting.returncode == 211
    assert run("a", "true", "--group", "g", "--no-wait").returncode == 0
    assert not histories(tmp_path)
    assert View(tmp_path / "f", 0).memory.groups["g"].failures[report.fingerprint].recovered


def test_a_bad_host_is_excluded_for_others_and_refuses_no_job(run, tmp_path):
    run("a", f"echo {shlex.quote(ECC)}; exit 1", "--host", "gpu-1", "--history", "own")
    assert (tmp_path / "own").exists() and not histories(tmp_path)
    run("b", KEY, "--host", "gpu-2")
    assert read_report(tmp_path / "report").exclude_hosts == ("gpu-1",)
    result = run("c", "true", "--host", "gpu-1")
    assert result.returncode == 0 and "gpu-1 is a bad host" in result.stderr


@pytest.mark.parametrize(("options", "second"), [(["--history", "own"], 93), ([], 210)])
def test_a_folder_that_cannot_be_used_costs_no_run_and_no_verdict(run, tmp_path, options, second):
    (tmp_path / "f").touch()
    results = [run("a", script, "--no-wait", *options) for script in (KEY, KEY, "true")]
    assert [result.returncode for result in results] == [210, second, 0]
    assert results[0].stderr.count("going on without the fleet") == 1


def test_a_damaged_history_in_the_folder_is_a_warning(run, tmp_path):
    path = Path(history_path(tmp_path / "f", "a"))
    path.parent.mkdir(parents=True)
    path.write_text("{")
    result = run("a", KEY)
    assert result.returncode == 210 and "warning: starting with no history" in result.stderr
    assert read_history(path).attempts == 1


def test_a_folder_that_does_not_answer_is_waited_for_once(monkeypatch):
    monkeypatch.setattr(file_access, "_OPTIONAL_PATIENCE", 0)
    files = file_access.FileAccess(types.SimpleNamespace(told_to_stop=lambda: False))
    files.optional.add("f")
    answer, calls = threading.Event(), []
    for use in (answer.wait, lambda: calls.append(1)):
        with pytest.raises(file_access.NoAnswerError):
            files.call("f", use)
    answer.set()
    assert not calls


@pytest.mark.parametrize("options", ["--fleet=f", "--fleet=f --job=", "--job=a", "--group=g"])
def test_a_fleet_and_a_job_go_together(options, capsys):
    assert main(["run", *options.split(), "true"]) == 2
    assert "--fleet" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("environment", "host"),
    [
        ("", "own"),
        ("SLURMD_NODENAME=n1 SLURM_JOB_NUM_NODES=1", "n1"),
        ("SLURMD_NODENAME=n1 SLURM_JOB_NUM_NODES=2", None),
        ("SLURMD_NODENAME=n1 SLURM_JOB_NUM_NODES=2 SLURM_STEP_ID=0", "n1"),
        ("KUBERNETES_SERVICE_HOST=x", None),
        ("KUBERNETES_SERVICE_HOST=x NODE_NAME=node-1", "node-1"),
    ],
)
def test_the_host_is_the_schedulers_name_for_this_machine(environment, host, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "own")
    assert this_host(dict(pair.split("=") for pair in environment.split())) == host
