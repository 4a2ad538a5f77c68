from celery import Celery
from celery_retry import by_cause
from scripted_job import policy_in, work

PORT = 6379
REDIS = f"redis://127.0.0.1:{PORT}"
app = Celery(broker=REDIS, backend=REDIS)


@app.task(bind=True, max_retries=0)
def train(self, folder):
    with by_cause(self, policy_in(folder)):
        return work(folder)


@app.task(bind=True, max_retries=1, retry_on_worker_lost=True, default_retry_delay=0)
def survivor(self, folder):
    with by_cause(self, policy_in(folder)):
        return work(folder)
