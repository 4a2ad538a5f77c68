"""What operators of other launchers have asked for. Kubeflow's story is in test_kubeflow.py."""

import itertools
import json
import os
import subprocess
import sys

import pytest
from samples import ECC, HANG, OOM, TYPO, traceback

from failclass import Failure, Policy, classify, load_patterns, load_policy
from failclass.files import read_error_files

FREE, COUNT, ABORT = "retry", "count_and_retry", "abort"
bug = Failure(log=traceback(TYPO), exit_code=1)
crash = Failure(exit_code=-11)
hang = Failure(log=HANG)
killed = Failure(exit_code=137)
lost_node = Failure(reason="NODE_FAIL")
preemption = Failure(preempted=True)
time_limit = Failure(reason="TIMEOUT")
stray = Failure(log=traceback("ValueError: empty batch"))


class Job:
    def __init__(self, policy=None, **limits):
        self.policy, self.last = policy or Policy(**limits), None

    def dies(self, failure, **facts):
        self.last = classify(failure, self.policy, self.last and self.last.history, **facts)
        return self.last.verdict

    def lives(self, failures, **facts):
        return [self.dies(failure, **facts) for failure in failures]


def test_dlrover_a_bug_ends_the_job_whatever_budget_is_left():
    job = Job(max_failures=100)
    assert job.dies(bug) == ABORT
    assert TYPO in str(job.last)


def test_dlrover_a_job_that_ran_well_gets_one_more_try():
    assert Job(max_failures=100).lives([bug, bug], runtime=7200) == [COUNT, ABORT]
    assert Job(second_chance=False).dies(bug, runtime=7200) == ABORT
    assert Job().dies(Failure(log=bug.log, started=0, ended=7200)) == COUNT


def test_ray_preemptions_leave_the_budget_alone():
    job = Job(max_failures=1)
    assert job.lives([preemption, killed, preemption, killed]) == [FREE, COUNT, FREE, ABORT]
    assert set(Job(max_failures=0).lives([preemption] * 50)) == {FREE}
    assert Job(max_failures=1, count_preemption=True).lives([preemption] * 2) == [COUNT, ABORT]


def test_ray_no_limit_still_stops_a_bug_or_a_repeat():
    assert set(Job(max_failures=-1).lives([killed] * 50)) == {COUNT}
    assert Job(max_failures=-1).dies(bug) == ABORT
    assert Job(max_failures=-1).lives([crash, hang] * 2 + [crash]) == [COUNT] * 4 + [ABORT]


def test_ray_restore_errors_have_their_own_allowance():
    restore = Failure(exception=RuntimeError("could not restore"), phase="restore")
    assert Job(free_retries={"restore": 2}).lives([restore] * 3) == [FREE, FREE, COUNT]
    assert Job().dies(restore) == COUNT


def test_ray_the_history_shows_which_failures_counted():
    job = Job()
    job.lives([preemption, crash])
    assert str(job.last.history) == (
        "1. [free] preemption: preempted\n2. [counted] crash: exit code -11 (SIGSEGV)"
    )


def test_nvidia_a_listed_pattern_costs_a_host_while_spares_last(tmp_path):
    (tmp_path / "fatal.txt").write_text(
        "# ours\ninsufficient shared memory (shm)\n\nre: slot \\d+ dead\n"
    )
    (tmp_path / "policy.toml").write_text("pattern_files = ['fatal.txt']")
    job = Job(load_policy(tmp_path / "policy.toml"))
    assert job.policy.rules == load_patterns(tmp_path / "fatal.txt")
    shm = "ERROR: caused by insufficient shared memory (shm)."
    assert job.dies(Failure(log=shm, host="a"), spare_hosts=2) == COUNT
    assert job.dies(Failure(log="slot 4 dead", host="b"), spare_hosts=1) == COUNT
    assert job.dies(Failure(log=shm, host="c"), spare_hosts=0) == ABORT
    assert job.last.exclude_hosts == ("a", "b", "c")
    assert Job(job.policy).dies(Failure(log=shm, host="a")) == ABORT


def worker(directory, rank, error):
    code = (
        "import sys; from failclass.files import install_excepthook\n"
        "def previous(*error): print('previous hook'); sys.__excepthook__(*error)\n"
        f"sys.excepthook = previous; install_excepthook({str(directory)!r}); raise {error}"
    )
    environment = {**os.environ, "RANK": str(rank)}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )


def test_nvidia_workers_leave_error_files_for_the_launcher(tmp_path):
    worker(tmp_path, 0, "ConnectionResetError()")
    run = worker(tmp_path, 1, "NameError('lr is not defined')")
    assert (run.returncode, run.stdout) == (1, "previous hook\n")
    assert run.stderr == json.loads((tmp_path / "error-1.json").read_text())["traceback"]
    (tmp_path / "error-2.json").write_text('{"form')
    decision = classify(read_error_files(tmp_path))
    assert (decision.verdict, decision.evidence.rank, decision.followers) == (ABORT, 1, 1)
    assert "error-2.json" in decision.warnings[0]


def test_nvidia_an_unwritable_error_file_hides_nothing(tmp_path):
    (tmp_path / "file").touch()
    run = worker(tmp_path / "file", 0, "KeyError('lr')")
    assert run.stderr.endswith("KeyError: 'lr'\n")
    assert classify(Failure(log=run.stderr)).rule == "code.exception"


def test_miles_only_a_probe_waits_for_the_threshold():
    assert classify(Failure(exception=TimeoutError())).teardown
    history = classify(killed).history
    probes = [classify(Failure(phase="probe", consecutive=n), None, history) for n in (1, 2, 3)]
    assert [(p.verdict, p.teardown) for p in probes] == [
        (FREE, False),
        (FREE, False),
        (COUNT, True),
    ]
    assert probes[1].history == history


THREE_WEEKS = [time_limit] * 21
for day, failure in {2: hang, 5: lost_node, 11: hang, 13: stray, 17: lost_node, 25: hang}.items():
    THREE_WEEKS.insert(day, failure)


def test_a_three_week_run_that_makes_progress_never_aborts():
    job = Job()
    verdicts = [job.dies(failure, progress=n * 500) for n, failure in enumerate(THREE_WEEKS, 1)]
    assert ABORT not in verdicts


@pytest.mark.parametrize("progress", [None, 0])
def test_the_same_job_without_progress_stops_soon(progress):
    assert ABORT in Job().lives(THREE_WEEKS[:12], progress=progress, runtime=86400)


@pytest.mark.parametrize("cycle", list(itertools.permutations([lost_node, preemption, crash], 2)))
def test_any_alternation_stops(cycle):
    assert ABORT in Job().lives(cycle * 16)


def test_asking_again_about_an_attempt_charges_it_once():
    job = Job()
    assert job.lives([killed, killed], attempt="a") == [COUNT, COUNT]
    assert job.last.history.failures == 1
    assert job.dies([killed, preemption], attempt="a") == FREE
    assert (job.last.history.attempts, job.last.history.failures) == (1, 0)


def test_max_attempts_stops_even_free_retries():
    assert Job(max_attempts=3).lives([preemption] * 3) == [FREE, FREE, ABORT]


def test_the_delay_doubles_in_a_streak_up_to_its_cap():
    job, delays = Job(max_backoff=30), []
    for _ in range(5):
        job.dies(lost_node)
        delays.append(job.last.delay)
    assert delays == pytest.approx([5, 10, 20, 30, 30], rel=0.25)


def test_a_history_stays_small_and_forgets_the_oldest_hosts():
    job = Job(max_failures=None, abort_after={"memory": None})
    for number in range(200):
        name = "".join(chr(0x4E00 + number * 7 + offset) for offset in range(200))
        host = f"ip-10-0-0-{number}.compute.internal"
        log = f"{ECC if number % 2 else OOM} {name}"
        job.dies(Failure(log=log[:13] + " " + name + log[13:], host=host), attempt=name[:48])
        assert len(json.dumps(job.last.history.to_dict())) < 4096
    assert job.last.exclude_hosts[-1] == host
    assert "ip-10-0-0-1.compute.internal" not in job.last.exclude_hosts
