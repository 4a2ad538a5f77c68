import os

from airflow.sdk import DAG, task
from airflow_retry import ByCause
from scripted_job import POLICY, STORIES, work


class Strict(ByCause):
    policy = POLICY


with DAG("stories") as dag:
    for name in STORIES:
        task(work, task_id=name, retries=5, retry_policy=Strict())(
            os.path.join(os.environ["AIRFLOW_HOME"], name)
        )

if __name__ == "__main__":
    dag.test()
