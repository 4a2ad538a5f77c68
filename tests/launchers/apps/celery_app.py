from celery import Celery
from scripted_job import LIMITS, WAITING, work

from failclass import Policy
from failclass.integrations.celery import by_cause

PORT = 6379
REDIS = f"redis://127.0.0.1:{PORT}"
app = Celery(broker=REDIS, backend=REDIS)


@app.task(base=by_cause(Policy(**LIMITS)), max_retries=1, default_retry_delay=0)
def train(folder):
    return work(folder)


@app.task(base=by_cause(Policy(**WAITING)))
def train_patiently(folder):
    return work(folder)


@app.task(base=by_cause(Policy(max_failures=0)), bind=True)
def poll(self):
    if self.request.retries < 2:
        self.retry(countdown=0)
    return "done"
