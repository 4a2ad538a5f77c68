import contextlib
import time

from celery.exceptions import Retry

from failclass import History, classify


@contextlib.contextmanager
def by_cause(task, policy=None):
    started = time.monotonic()
    try:
        yield
    except Exception as error:
        headers = task.request.headers or {}
        history = (stored := headers.get("failclass")) and History.from_dict(stored)
        decision = classify(error, policy, history, runtime=time.monotonic() - started)
        print(decision)
        if decision.verdict == "abort":
            raise
        headers = {**headers, "failclass": decision.history.to_dict()}
        # `task.retry` would spend `max_retries`, which is the budget for a worker's death.
        task.signature_from_request(countdown=decision.delay, headers=headers).apply_async()
        raise Retry(exc=error, when=decision.delay) from error
