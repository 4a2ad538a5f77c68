import time
from datetime import timedelta

from airflow.sdk import RetryDecision, RetryPolicy

from failclass import History, classify


class ByCause(RetryPolicy):
    policy = None  # The default limits. Set your own here, or in a subclass.

    def evaluate(self, exception, try_number, max_tries, context):
        store, key = context["task_state_store"], f"failclass-{max_tries}"
        history = (stored := store.get(key)) and History.from_dict(stored)
        runtime = time.time() - context["ti"].start_date.timestamp()
        decision = classify(exception, self.policy, history, runtime=runtime)
        store.set(key, decision.history.to_dict())
        delay, reason = timedelta(seconds=decision.delay), str(decision)
        if decision.verdict == "retry":
            return RetryDecision.reschedule(delay, max_reschedules=100, reason=reason)
        if decision.verdict == "count_and_retry":
            return RetryDecision.retry(delay, reason)
        return RetryDecision.fail(reason)
