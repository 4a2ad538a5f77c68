"""The Prefect plug-in, in a flow on a real, temporary server."""

import asyncio
import gc
import logging
import time

import pytest
from scripted_job import (
    DELAY,
    POLICY,
    TIMEOUT,
    WAITING,
    Story,
    policy_in,
    runs,
    verdicts_in,
    work,
    work_async,
)

from failclass import Policy, classify

pytestmark = pytest.mark.launcher


@pytest.fixture(scope="module", autouse=True)
def prefect_server():
    from prefect.logging.configuration import setup_logging
    from prefect.testing.utilities import prefect_test_harness

    setup_logging()  # Or the first flow does it, and removes the handler of `caplog`.
    with prefect_test_harness(server_startup_timeout=TIMEOUT):
        yield


@pytest.mark.parametrize("function", [work, work_async])
def test_a_story(story, function, tmp_path, caplog, monkeypatch):
    from prefect import flow, task

    from failclass.integrations import prefect as plugin

    runtimes = []

    def spy(*arguments, runtime):
        runtimes.append(runtime)
        return classify(*arguments, runtime=runtime)

    monkeypatch.setattr("failclass.integrations._deciding.classify", spy)
    train = task(function, **plugin.by_cause(policy_in(story.write(tmp_path))))

    @flow
    def pipeline():
        return train.submit(str(tmp_path)).result()

    began = time.time()
    state = pipeline(return_state=True)
    waited = DELAY if story.limits is WAITING else 0
    assert min(runtimes) > 0 and sum(runtimes) + waited < time.time() - began
    story.check(tmp_path, caplog.text, state.is_completed())


def test_the_delay_blocks_no_event_loop_and_no_history_is_left(tmp_path):
    from prefect import flow, task

    from failclass.integrations import prefect as plugin

    train = task(work_async, **plugin.by_cause(Policy(**WAITING)))
    folder = Story("reset finish", []).write(tmp_path)

    @flow
    async def pipeline():
        training, ticks = asyncio.ensure_future(train(folder)), 0
        while not training.done():
            ticks += runs(tmp_path) == 1
            await asyncio.sleep(0.05)
        return ticks

    before = set(plugin._HISTORIES)
    logging.disable()  # pytest keeps the records, and through their exception the task run.
    try:
        assert asyncio.run(pipeline()) > 10
    finally:
        logging.disable(logging.NOTSET)
    gc.collect()
    assert set(plugin._HISTORIES) <= before


def test_a_task_may_return_a_failed_state(caplog):
    from prefect import flow, task
    from prefect.states import Failed

    from failclass.integrations.prefect import by_cause

    @task(**by_cause(POLICY))
    def train():
        return Failed(message="ConnectionResetError: [Errno 104] Connection reset by peer")

    assert flow(lambda: train(), name="pipeline")(return_state=True).is_failed()
    assert verdicts_in(caplog.text) == ["count_and_retry", "abort"]
