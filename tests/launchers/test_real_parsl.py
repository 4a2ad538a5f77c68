"""The Parsl plug-in, on threads and on a pool of worker processes."""

import contextlib
import time

import pytest
from scripted_job import DELAY, POLICY, TIMEOUT, WAITING, Story, policy_in, runs, verdicts_in, work

from failclass import Policy

pytestmark = pytest.mark.launcher


@contextlib.contextmanager
def loaded(policy, folder, processes=False):
    import parsl
    from parsl.executors import HighThroughputExecutor, ThreadPoolExecutor

    from failclass.integrations.parsl import by_cause

    executor = ThreadPoolExecutor(max_threads=1)
    if processes:  # With no address, Parsl would look for its own on the internet.
        executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1)
    options = {"run_dir": str(folder / "runinfo"), "usage_tracking": 0}
    with parsl.load(parsl.Config([executor], retry_handler=by_cause(policy), **options)):
        yield parsl


def test_a_story(story, tmp_path, caplog):
    folder = story.write(tmp_path)
    with loaded(policy_in(folder), tmp_path) as parsl:
        error = parsl.python_app(work)(folder).exception(TIMEOUT)
    story.check(tmp_path, caplog.text, error is None)


def test_a_lost_worker_counts_and_a_delay_holds_up_no_other_task(importable, tmp_path, caplog):
    late = Story("kill finish", []).write(tmp_path / "late")
    other = Story("finish", []).write(tmp_path / "other")
    with loaded(Policy(backoff=15, max_backoff=15), tmp_path, processes=True) as parsl:
        train = parsl.python_app(work)
        waiting, deadline = train(late), time.monotonic() + TIMEOUT
        while not verdicts_in(caplog.text) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert (train(other).result(TIMEOUT), runs(late)) == ("done", 1)
        assert waiting.result(TIMEOUT) == "done"
    assert verdicts_in(caplog.text) == ["count_and_retry"]


def test_many_tasks_wait_at_once(tmp_path):
    folders = [Story("reset finish", []).write(tmp_path / str(number)) for number in range(50)]
    began = time.monotonic()
    with loaded(Policy(**WAITING), tmp_path) as parsl:
        futures = list(map(parsl.python_app(work), folders))
        assert {future.result(TIMEOUT) for future in futures} == {"done"}
    assert DELAY <= time.monotonic() - began < 25 * DELAY


def test_a_bash_app_is_read_from_this_attempts_stderr(tmp_path, caplog):
    def train(stderr=None):
        first = "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered' >&2; exit 1"
        return f"cd {tmp_path}; if mkdir once 2>&-; then {first}; fi; python -c 'import apex_'"

    with loaded(POLICY, tmp_path) as parsl:
        failed = parsl.bash_app(train)(stderr=str(tmp_path / "train.err"))
        follower = parsl.python_app(work)(failed)
        assert type(follower.exception(TIMEOUT)).__name__ == "DependencyError"
    assert verdicts_in(caplog.text) == ["retry", "abort"]
