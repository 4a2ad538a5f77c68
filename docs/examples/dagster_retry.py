import contextlib
import time

from dagster import Failure, RetryRequested

from failclass import classify, files


@contextlib.contextmanager
def by_cause(context, folder, policy=None, deaths=3):
    path = f"{folder}/{context.run.run_id}/{context.log.metadata['step_key']}.json"
    history = files.read_history(path)
    # The op's RetryPolicy counts free retries too. So set it high, and count the deaths here.
    if context.retry_number - (history.attempts if history else 0) > deaths:
        raise Failure("the step's process died too often", allow_retries=False)
    started = time.monotonic()
    try:
        yield
    except Exception as error:
        runtime = time.monotonic() - started
        decision = classify(error, policy, history, runtime=runtime)
        files.write_history(path, decision.history)
        context.log.warning(str(decision))
        if decision.verdict == "abort":
            raise Failure(decision.reason, allow_retries=False) from error
        raise RetryRequested(context.retry_number + 1, decision.delay) from error
