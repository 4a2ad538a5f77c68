import time

from prefect import get_run_logger

from failclass import classify


def by_cause(policy=None):
    histories = {}

    def again(task, task_run, state):
        runtime = (state.timestamp - task_run.state.timestamp).total_seconds()
        decision = classify(state.data, policy, histories.pop(task_run.id, None), runtime=runtime)
        get_run_logger().warning("%s", decision)
        if decision.verdict == "abort":
            return False
        histories[task_run.id] = decision.history
        time.sleep(decision.delay)
        return True

    return {"retries": 10**6, "retry_condition_fn": again}
