"""200 jobs on 20 hosts, on a simulated clock."""

import collections

import pytest
from scenes import (
    CRASH,
    DAY,
    HOSTS,
    HOUR,
    IO_ERROR,
    KEY,
    OOM,
    SCENES,
    STALE,
    Run,
    Scene,
    Together,
    bad_host,
    every,
    some_settings,
    sweep_of,
)


def run(scene, **options):
    return Run(SCENES[scene] if isinstance(scene, str) else scene, Together(), **options)


@pytest.mark.parametrize("obeys_holds", [True, False])
@pytest.mark.parametrize("error", [KEY, OOM, CRASH], ids=["KeyError", "OOM", "crash"])
def test_a_sweep_with_a_shared_failure_confirms_it_only_now_and_then(error, obeys_holds):
    result = run(sweep_of(error), obeys_holds=obeys_holds)
    assert sum(count for job, count in result.attempts.items() if job.group != "other") <= 220
    assert (len(result.aborted), result.blamed) == (200, set())
    assert result.held == ({"group-0"} if obeys_holds else set())


@pytest.mark.parametrize("error", [STALE, IO_ERROR, "ConnectionRefusedError: Connection refused"])
@pytest.mark.parametrize("start", [0, 600])
def test_an_outage_of_two_hours_loses_no_job(error, start):
    def fails(job, host, now):
        return error if start <= now < start + 2 * HOUR else None

    result = run(Scene(every(30, 10), fails))
    assert (result.aborted, result.blamed, result.held) == ([], set(), set())
    assert max(result.attempts.values()) <= 25
    assert max(collections.Counter(map(int, result.restarts)).values()) <= 5


@pytest.mark.parametrize(
    ("error", "most"),
    [
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", 1),
        (IO_ERROR, 12),
        ("RuntimeError: No CUDA GPUs are available", 12),
        ("OSError: [Errno 28] No space left on device", 12),
        (CRASH, 12),
        # Nothing in these points to a host, so a job must first succeed elsewhere.
        (OOM, 30),
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", 30),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/data/in.csv'", 30),
    ],
)
def test_a_bad_host_is_kept_out_and_let_back_in_later(error, most):
    result = run(bad_host(error))
    assert (result.aborted, result.blamed) == ([], {HOSTS[0]})
    assert result.deaths[HOSTS[0]] <= most
    assert result.launcher.bad_hosts(result.now + DAY) == ()


def test_a_nightly_job_outlives_a_late_input():
    assert run("a nightly job, 13 minutes late").aborted == []


def test_a_job_that_fails_everywhere_blames_no_host():
    result = run("a job that fails on every host")
    assert ([job.name for job in result.aborted], result.blamed) == ([50], set())


@pytest.mark.parametrize(
    "error", [KEY, OOM, CRASH, IO_ERROR], ids=["KeyError", "OOM", "crash", "I/O"]
)
def test_where_only_some_settings_fail_the_healthy_siblings_run(error):
    result = run(some_settings(error))
    assert (len(result.attempts), len(result.aborted), result.blamed) == (200, 80, set())
    assert result.now < 3 * HOUR
