"""The Ray Tune example: one experiment, with a trial for each story."""

import contextlib
import io
import tempfile

import pytest
from scripted_job import POLICY, STORIES, WAITING, Story, runs, work

from failclass import Policy

pytestmark = pytest.mark.launcher

TRIALS = {
    **{name: story for name, story in STORIES.items() if story.limits is not WAITING},
    "a_likely_bug_is_confirmed": Story("lookup lookup finish", ["count_and_retry", "abort"]),
    "a_killed_process_counts": Story("kill finish", ["count_and_retry"]),
    "progress_refills_the_budget": Story("reset reset finish", ["count_and_retry"] * 2),
}


@pytest.fixture(scope="module")
def cluster(importable):
    import ray

    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as sockets:
        ray.init(
            num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", _temp_dir=sockets
        )
        try:
            yield
        finally:
            ray.shutdown()


def fit(train, names, home, **options):
    from ray import tune

    with contextlib.redirect_stdout(io.StringIO()) as output:
        results = tune.Tuner(
            train,
            param_space={"name": tune.grid_search(list(names))},
            tune_config=tune.TuneConfig(trial_name_creator=lambda t: t.config["name"], **options),
            run_config=tune.RunConfig(storage_path=str(home / "runs"), verbose=0),
        ).fit()
    return output.getvalue().splitlines(), {r.config["name"]: r for r in results}


@pytest.fixture(scope="module")
def experiment(cluster, tmp_path_factory):
    from ray import tune
    from ray_tune_restart import restart_by_cause

    home = tmp_path_factory.mktemp("tune")
    for name, story in TRIALS.items():
        story.write(home / name)

    def train(config):
        folder = home / config["name"]
        if folder.name == "progress_refills_the_budget":
            for _ in range(runs(folder) + 1):  # Each run gets one step further.
                tune.report({"loss": 1})
        work(folder)

    restart_by_cause(POLICY)
    return home, *fit(train, TRIALS, home)


@pytest.mark.parametrize("name", TRIALS)
def test_the_example(experiment, name):
    home, lines, results = experiment
    output = "\n".join(line for line in lines if line.startswith(name))
    TRIALS[name].check(home / name, output, results[name].error is None)


@pytest.mark.parametrize("reuse_actors", [False, True])
def test_a_trial_waits_out_its_delay_while_another_runs(cluster, tmp_path, reuse_actors):
    from ray import tune
    from ray_tune_restart import restart_by_cause

    delay = 20  # Well above the time that a new actor takes.
    Story("reset finish", []).write(tmp_path / "late")
    Story("finish", []).write(tmp_path / "other")

    def train(config):
        work(tmp_path / config["name"])

    restart_by_cause(Policy(backoff=delay, max_backoff=delay))
    alone = tune.with_resources(train, {"cpu": 2})
    _, results = fit(alone, ["late", "other"], tmp_path, reuse_actors=reuse_actors)
    first, second, other = (
        float((tmp_path / name).read_text())
        for name in ("late/run-0-0", "late/run-0-1", "other/run-0-0")
    )
    assert [result.error for result in results.values()] == [None, None]
    assert second >= first + delay and other < second
