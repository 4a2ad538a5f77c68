"""The Dagster plug-in: with a new process for each attempt, and on each kind of step."""

import pytest
from scripted_job import POLICY, WAITING, Story, runs, verdicts_in, work, work_async

pytestmark = pytest.mark.launcher


@pytest.fixture
def instance():
    import dagster

    with dagster.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        yield instance


def run_job(story, folder, instance):
    import dagster
    from dagster_job import patient_pipeline, pipeline

    job = dagster.reconstructable(patient_pipeline if story.limits is WAITING else pipeline)
    result = dagster.execute_job(job, instance, {"ops": {"train": {"config": story.write(folder)}}})
    return result.success, logged(result, instance)


def logged(result, instance):
    logs = instance.all_logs(result.run_id)
    return "\n".join(log.user_message for log in logs if not log.is_dagster_event)


def test_a_story(story, tmp_path, instance):
    succeeded, output = run_job(story, tmp_path, instance)
    story.check(tmp_path, output, succeeded)


@pytest.mark.parametrize(
    ("actions", "count", "succeeds"), [("ecc kill finish", 3, True), ("kill kill finish", 2, False)]
)
def test_deaths_have_a_budget_of_their_own(
    actions, count, succeeds, importable, tmp_path, instance
):
    succeeded, output = run_job(Story(actions, []), tmp_path, instance)
    assert (succeeded, runs(tmp_path)) == (succeeds, count)
    assert verdicts_in(output) == ["retry"] * actions.count("ecc")


@pytest.mark.filterwarnings("error::DeprecationWarning:failclass")
@pytest.mark.parametrize("kind", ["plain", "generator", "coroutine", "async_generator"])
@pytest.mark.parametrize(("last", "succeeds"), [("finish", True), ("reset", False)])
def test_an_asset(kind, last, succeeds, tmp_path, instance):
    from dagster import AssetExecutionContext, Output, asset, materialize

    from failclass.integrations.dagster import by_cause

    folder = Story(f"reset ecc {last} finish", []).write(tmp_path)

    def plain():
        return work(folder)

    def generator(context: AssetExecutionContext):
        yield Output(work(folder))

    async def coroutine(context):
        return await work_async(folder)

    async def async_generator():
        yield Output(await work_async(folder))

    model = by_cause(asset, POLICY, name="model")(locals()[kind])
    result = materialize([model], instance=instance, raise_on_error=False)
    verdicts = ["count_and_retry", "retry"] + ["abort"] * (not succeeds)
    Story("", verdicts).check(tmp_path, logged(result, instance), result.success)


def test_aliases_and_mapped_steps_each_have_a_history(tmp_path, instance):
    from dagster import DynamicOut, DynamicOutput, job, op

    from failclass.integrations.dagster import by_cause

    folders = [Story("ecc reset finish", []).write(tmp_path / name) for name in "abcd"]

    @op(out={"first": DynamicOut(), "second": DynamicOut()})
    def fan_out():
        for number, folder in enumerate(folders):
            yield DynamicOutput(folder, str(number % 2), "first" if number < 2 else "second")

    train = by_cause(op, POLICY, name="train")(lambda folder: work(folder))

    @job
    def sweep():
        for number, outputs in enumerate(fan_out()):
            outputs.map(train.alias(f"train_{number}"))

    result = sweep.execute_in_process(instance=instance)
    assert sorted(verdicts_in(logged(result, instance))) == ["count_and_retry"] * 4 + ["retry"] * 4


def test_a_steps_own_decisions_stand(instance):
    from dagster import Failure, RetryRequested, asset, materialize

    from failclass.integrations.dagster import by_cause

    numbers = []

    @by_cause(asset, POLICY)
    def model(context):
        numbers.append(context.retry_number)
        raise RetryRequested(9) if len(numbers) < 6 else Failure("no data", allow_retries=False)

    assert not materialize([model], instance=instance, raise_on_error=False).success
    assert numbers == list(range(6))


def test_a_direct_call_is_not_retried(tmp_path):
    from dagster import op

    from failclass.integrations.dagster import by_cause

    with pytest.raises(ConnectionResetError):
        by_cause(op)(work)(Story("reset finish", []).write(tmp_path), 0)
    for mistake in (POLICY, work):
        with pytest.raises(TypeError, match="decorator first"):
            by_cause(mistake)
