"""The Ray adapter, on look-alikes rebuilt from the records of real exceptions."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from samples import fail_fast

from failclass import Failure
from failclass.adapters import from_ray

FIXTURES = Path(__file__).parents[1] / "fixtures/ray"
HOST = "127.0.0.1"


def rebuild(record):
    kind = BaseException
    for name in reversed(record["mro"][:-1]):
        module, _, name = name.rpartition(".")
        kind = type(name, (kind,), {"__module__": module})
    error = kind(record["str"])
    for name, value in record["attrs"].items():
        if name == "worker_failures":
            value = {int(rank): rebuild(failure) for rank, failure in value.items()}
        elif isinstance(value, dict):
            value = rebuild(value)
        setattr(error, name, value)
    return error


def recorded(name):
    return rebuild(json.loads((FIXTURES / f"{name}.json").read_text()))


def raised_in_a_task(cause):
    error = recorded("task-bug")
    error.args, error.cause = (f"ray::outer() (pid=9, ip=10.0.0.9)\n{cause}",), cause
    return error


@pytest.mark.parametrize(
    ("name", "verdict", "category", "rank", "host"),
    [
        ("task-bug", "abort", "code", None, HOST),
        ("task-nested-bug", "abort", "code", None, HOST),
        ("task-cancel", "abort", "cancelled", None, None),
        ("task-worker-sigkill", "count_and_retry", "unknown", None, None),
        ("task-node-killed", "retry", "hardware", None, HOST),
        ("actor-init-import", "abort", "config", None, HOST),
        ("actor-sigkill", "count_and_retry", "unknown", None, HOST),
        ("actor-preempted", "retry", "preemption", None, HOST),
        ("actor-node-killed", "retry", "hardware", None, HOST),
        ("train-bug", "abort", "code", 1, None),
        ("train-preempted", "retry", "preemption", None, None),
        ("train-preempted-no-notice", "retry", "preemption", 0, HOST),
        ("train-node-killed", "retry", "hardware", 0, HOST),
        ("train-worker-sigkill", "count_and_retry", "unknown", 1, HOST),
    ],
)
def test_real_errors(name, verdict, category, rank, host):
    error = recorded(name)
    decision, plain = fail_fast(from_ray(error)), fail_fast(error)
    assert (decision.verdict, decision.category) == (verdict, category)
    assert (plain.verdict, plain.category) == (verdict, category)
    assert (decision.evidence.rank, decision.evidence.host) == (rank, host)


def test_the_flag_is_found_however_deep_and_outranks_a_bug():
    flagged = recorded("actor-preempted")
    flagged.args = ("The actor died.",)
    for _ in range(100):
        wrapper = RuntimeError("step failed")
        wrapper.__cause__, flagged = flagged, wrapper
    group = recorded("train-bug")
    group.worker_failures[7] = raised_in_a_task(flagged)
    error = raised_in_a_task(group)
    assert [failure.rank for failure in from_ray(error) if failure.preempted] == [7]
    assert fail_fast(from_ray(error)).rule == fail_fast(error).rule == "preemption.flag"


def test_a_preemption_error_names_its_ranks():
    error = recorded("train-preempted")
    error.preemption_info = SimpleNamespace(preempted_ranks=[2, 3])
    assert [failure.rank for failure in from_ray(error) if failure.preempted] == [2, 3]


@pytest.mark.parametrize(
    ("name", "host"), [("task-bug", HOST), ("actor-sigkill", HOST), ("task-worker-sigkill", None)]
)
def test_the_task_that_only_noticed_is_not_the_host(name, host):
    assert from_ray(raised_in_a_task(recorded(name)))[0].host == host


def test_a_bad_device_excludes_its_node():
    error = raised_in_a_task(RuntimeError("CUDA error: uncorrectable ECC error encountered"))
    assert fail_fast(from_ray(error)).exclude_hosts == ("10.0.0.9",)


def test_the_failures_can_be_sent_elsewhere():
    failures = from_ray(recorded("train-node-killed"))
    assert [Failure.from_dict(json.loads(json.dumps(f.to_dict()))) for f in failures] == failures


@pytest.mark.parametrize("thing", [None, "RayTaskError", KeyError, {}])
def test_the_wrong_kind_of_object(thing):
    with pytest.raises(TypeError, match="from_ray takes an exception"):
        from_ray(thing)


OUTAGE = """Training failed due to worker errors:
[Rank 1 Error Snippet]:
Traceback (most recent call last):
  File "/srv/job/train.py", line 4, in loop
    reply = hub.recv(64)
ConnectionResetError: [Errno 104] Connection reset by peer

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/srv/job/train.py", line 6, in loop
    raise ValueError("no such model") from error
ValueError: no such model
"""


def test_train_keeps_a_ranks_chain_only_in_its_text():
    error = recorded("train-bug")
    error.args, error.worker_failures = (OUTAGE,), {1: ValueError("no such model")}
    for decision in (fail_fast(from_ray(error)), fail_fast(error)):
        assert (decision.verdict, decision.category) == ("count_and_retry", "network")


def test_a_task_keeps_its_chain_only_in_its_text():
    # Ray cuts the first frame from a task's traceback, which here leaves the root with none.
    header = "ray::work() (pid=228, ip=127.0.0.1)"
    text = OUTAGE.split("\n", 5)[5].replace("Traceback (most recent call last):", header)
    error = recorded("task-bug")
    error.args, error.cause = (f"{header}\n{text}",), ValueError("no such model")
    for decision in (fail_fast(from_ray(error)), fail_fast(error)):
        assert (decision.verdict, decision.category) == ("count_and_retry", "network")
