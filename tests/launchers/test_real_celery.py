"""The Celery example, with a real worker and Redis."""

import sys

import pytest
from scripted_job import TIMEOUT, Story, runs, verdicts_in

pytestmark = pytest.mark.launcher


@pytest.fixture(scope="module")
def worker_log(importable, server, tmp_path_factory):
    from celery_app import PORT

    home = tmp_path_factory.mktemp("celery")
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(PORT), "--save", ""]
    worker = [sys.executable, "-m", "celery", "-A", "celery_app", "worker", "--concurrency=1"]
    with server(redis, home / "redis.log", PORT), server(worker, home / "worker.log"):
        yield home / "worker.log"


def run_task(story, folder, worker_log):
    from celery_app import train

    before = worker_log.stat().st_size
    result = train.delay(story.write(folder)).get(timeout=TIMEOUT, propagate=False)
    return result, worker_log.read_bytes()[before:].decode()


def test_the_example(story, worker_log, tmp_path):
    result, output = run_task(story, tmp_path, worker_log)
    story.check(tmp_path, output, result == "done")


def test_a_killed_process_is_not_seen(worker_log, tmp_path):
    result, output = run_task(Story("kill finish", []), tmp_path, worker_log)
    assert (type(result).__name__, runs(tmp_path), verdicts_in(output)) == (
        "WorkerLostError",
        1,
        [],
    )


def test_a_free_retry_leaves_the_budget_for_a_workers_death(worker_log, tmp_path):
    from celery_app import survivor

    folder = Story("ecc kill finish", []).write(tmp_path)
    assert survivor.delay(folder).get(timeout=TIMEOUT) == "done"
