"""The Dagster example, with a new process for each attempt."""

import pytest
from scripted_job import Story, runs, verdicts_in

pytestmark = pytest.mark.launcher


def run_job(story, folder):
    import dagster
    from dagster_job import pipeline

    config = {"ops": {"train": {"config": story.write(folder)}}}
    with dagster.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        result = dagster.execute_job(dagster.reconstructable(pipeline), instance, config)
        logs = [log for log in instance.all_logs(result.run_id) if not log.is_dagster_event]
        return result.success, "\n".join(log.user_message for log in logs)


def test_the_example(story, tmp_path):
    succeeded, output = run_job(story, tmp_path)
    story.check(tmp_path, output, succeeded)


def test_a_killed_process_is_left_to_the_retry_policy_of_the_op(importable, tmp_path):
    succeeded, output = run_job(Story("kill finish", []), tmp_path)
    assert (succeeded, runs(tmp_path), verdicts_in(output)) == (True, 2, [])


def test_a_free_retry_leaves_the_budget_for_a_death(importable, tmp_path):
    assert run_job(Story("ecc kill finish", []), tmp_path)[0]
