"""The Airflow example, under `dag.test()` with SQLite: one task for each story."""

import contextlib
import os
import sqlite3
import subprocess
import sys

import pytest
from scripted_job import APPS, STORIES, TIMEOUT, runs, verdicts_in

pytestmark = pytest.mark.launcher


@pytest.fixture(scope="module")
def home(importable, tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    for name, story in STORIES.items():
        story.write(home / name)
    env = os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(APPS / "airflow_dag.py"),
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(TIMEOUT),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }
    for command in (["-m", "airflow", "db", "migrate"], [APPS / "airflow_dag.py"]):
        subprocess.run([sys.executable, *command], env=env, timeout=TIMEOUT, check=True)
    return home


@pytest.mark.parametrize("name", STORIES)
def test_the_example(home, name):
    story = STORIES[name]
    query = "SELECT try_number, state, retry_reason FROM task_instance WHERE task_id = ?"
    with contextlib.closing(sqlite3.connect(home / "airflow.db")) as database:
        tries, state, reason = max(database.execute(query, [name]))
    assert runs(home / name) == len(story.verdicts) + story.succeeds
    story.check_delay(home / name)
    assert tries == 1 + story.verdicts.count("count_and_retry")  # A free retry uses no try.
    assert state == ("success" if story.succeeds else "failed")
    assert story.succeeds or verdicts_in(reason) == ["abort"]
