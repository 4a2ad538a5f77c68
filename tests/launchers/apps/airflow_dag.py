import os

from airflow.sdk import DAG, task
from scripted_job import STORIES, work, work_async

from failclass import Policy
from failclass.integrations.airflow import by_cause

HOME = os.environ["AIRFLOW_HOME"]

with DAG("stories", default_args=by_cause(Policy(backoff=0))) as dag:
    for name, story in STORIES.items():
        task(work, task_id=name, **by_cause(Policy(**story.limits)))(os.path.join(HOME, name))
    task(work_async, task_id="async")(os.path.join(HOME, "async"))

if __name__ == "__main__":
    dag.test()
