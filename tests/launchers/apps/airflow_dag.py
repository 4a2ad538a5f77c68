import os

from airflow.sdk import DAG, task
from airflow_retry import ByCause
from scripted_job import STORIES, work

from failclass import Policy


class Strict(ByCause):
    def __init__(self, limits):
        self.policy = Policy(**limits)


with DAG("stories") as dag:
    for name, story in STORIES.items():
        task(work, task_id=name, retries=5, retry_policy=Strict(story.limits))(
            os.path.join(os.environ["AIRFLOW_HOME"], name)
        )

if __name__ == "__main__":
    dag.test()
