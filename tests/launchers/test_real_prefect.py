"""The Prefect example, in a flow on a real, temporary server."""

import pytest
from scripted_job import POLICY, TIMEOUT, work

pytestmark = pytest.mark.launcher


@pytest.fixture(scope="module", autouse=True)
def prefect_server():
    from prefect.logging.configuration import setup_logging
    from prefect.testing.utilities import prefect_test_harness

    setup_logging()  # Or the first flow does it, and removes the handler of `caplog`.
    with prefect_test_harness(server_startup_timeout=TIMEOUT):
        yield


def test_the_example(story, tmp_path, caplog):
    from prefect import flow, task
    from prefect_retry import by_cause

    train = task(work, **by_cause(POLICY))

    @flow
    def pipeline():
        return train(story.write(tmp_path))

    state = pipeline(return_state=True)
    story.check(tmp_path, caplog.text, state.is_completed())
