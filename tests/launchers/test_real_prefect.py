"""The Prefect example, in a flow on a real, temporary server."""

import time

import pytest
from scripted_job import DELAY, TIMEOUT, WAITING, policy_in, work

from failclass import classify

pytestmark = pytest.mark.launcher


@pytest.fixture(scope="module", autouse=True)
def prefect_server():
    from prefect.logging.configuration import setup_logging
    from prefect.testing.utilities import prefect_test_harness

    setup_logging()  # Or the first flow does it, and removes the handler of `caplog`.
    with prefect_test_harness(server_startup_timeout=TIMEOUT):
        yield


def test_the_example(story, tmp_path, caplog, monkeypatch):
    import prefect_retry
    from prefect import flow, task

    runtimes = []

    def spy(*arguments, runtime):
        runtimes.append(runtime)
        return classify(*arguments, runtime=runtime)

    monkeypatch.setattr(prefect_retry, "classify", spy)
    train = task(work, **prefect_retry.by_cause(policy_in(story.write(tmp_path))))

    @flow
    def pipeline():
        return train(str(tmp_path))

    began = time.time()
    state = pipeline(return_state=True)
    waited = DELAY if story.limits is WAITING else 0
    assert min(runtimes) > 0 and sum(runtimes) + waited < time.time() - began
    story.check(tmp_path, caplog.text, state.is_completed())
