import contextlib
import time

from dagster import Failure, RetryRequested

from failclass import classify, files


@contextlib.contextmanager
def by_cause(context, folder, policy=None):
    path = f"{folder}/{context.run.run_id}/{context.op_handle}-{context.get_mapping_key()}.json"
    started = time.monotonic()
    try:
        yield
    except Exception as error:
        runtime = time.monotonic() - started
        decision = classify(error, policy, files.read_history(path), runtime=runtime)
        files.write_history(path, decision.history)
        context.log.warning(str(decision))
        if decision.verdict == "abort":
            raise Failure(decision.reason, allow_retries=False) from error
        raise RetryRequested(context.retry_number + 1, decision.delay) from error
