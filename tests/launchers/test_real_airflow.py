"""The Airflow plug-in, under `dag.test()` with SQLite: one task for each story."""

import contextlib
import importlib.metadata
import os
import sqlite3
import subprocess
import sys

import pytest
from scripted_job import APPS, STORIES, TIMEOUT, Story, runs, verdicts_in

pytestmark = pytest.mark.launcher

# The async task has its policy from the DAG's `default_args`.
TASKS = {**STORIES, "async": Story("reset bug finish", ["count_and_retry", "abort"])}


@pytest.fixture(scope="module")
def home(importable, tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    for name, story in TASKS.items():
        story.write(home / name)
    env = os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(APPS / "airflow_dag.py"),
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(TIMEOUT),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }
    for command in (["-m", "airflow", "db", "migrate"], [APPS / "airflow_dag.py"]):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        run = subprocess.run([sys.executable, *command], env=env, timeout=TIMEOUT, **options)
        assert run.returncode == 0, run.stdout
    (home / "output").write_text(run.stdout)
    return home


@pytest.mark.parametrize("name", TASKS)
def test_a_story(home, name):
    story = TASKS[name]
    query = "SELECT try_number, state, retry_reason FROM task_instance WHERE task_id = ?"
    with contextlib.closing(sqlite3.connect(home / "airflow.db")) as database:
        tries, state, reason = max(database.execute(query, [name]))
    lines = (home / "output").read_text().splitlines()
    logged = "\n".join(line for line in lines if f"failclass: {name}: " in line)
    story.check(home / name, logged, state == "success")
    reschedules = not importlib.metadata.version("apache-airflow").startswith("3.3.")
    assert tries == runs(home / name) - reschedules * story.verdicts.count("retry")
    assert state == ("success" if story.succeeds else "failed")
    if reschedules and not story.succeeds:  # 3.3 keeps no reason for a failure.
        assert verdicts_in(reason) == ["abort"]
