import contextlib

from failclass import History, classify


@contextlib.contextmanager
def by_cause(task, policy=None):
    try:
        yield
    except Exception as error:
        headers = task.request.headers or {}
        stored = headers.get("failclass")
        decision = classify(error, policy, stored and History.from_dict(stored))
        print(decision)
        if decision.verdict == "abort":
            raise
        headers = {**headers, "failclass": decision.history.to_dict()}
        task.retry(exc=error, countdown=decision.delay, headers=headers, max_retries=10**6)
