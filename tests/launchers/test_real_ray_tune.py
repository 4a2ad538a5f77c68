"""The Ray Tune example: one experiment, with a trial for each story."""

import contextlib
import io
import tempfile

import pytest
from scripted_job import POLICY, STORIES, WAITING, Story, runs, work

pytestmark = pytest.mark.launcher

TRIALS = {
    **{name: story for name, story in STORIES.items() if story.limits is not WAITING},
    # Tune applies no delay.
    "a_likely_bug_is_confirmed": Story("lookup lookup finish", ["count_and_retry", "abort"]),
    "a_killed_process_counts": Story("kill finish", ["count_and_retry"]),
    "progress_refills_the_budget": Story("reset reset finish", ["count_and_retry"] * 2),
}


@pytest.fixture(scope="module")
def experiment(importable, tmp_path_factory):
    import ray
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
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as sockets:
        ray.init(
            num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", _temp_dir=sockets
        )
        try:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                results = tune.Tuner(
                    train,
                    param_space={"name": tune.grid_search(list(TRIALS))},
                    tune_config=tune.TuneConfig(trial_name_creator=lambda t: t.config["name"]),
                    run_config=tune.RunConfig(storage_path=str(home / "runs"), verbose=0),
                ).fit()
        finally:
            ray.shutdown()
    return home, output.getvalue().splitlines(), {r.config["name"]: r for r in results}


@pytest.mark.parametrize("name", TRIALS)
def test_the_example(experiment, name):
    home, lines, results = experiment
    output = "\n".join(line for line in lines if line.startswith(name))
    TRIALS[name].check(home / name, output, results[name].error is None)
