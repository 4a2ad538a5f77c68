"""The plug-ins for tenacity and stamina, against the real libraries."""

import asyncio
import gc
import inspect
import re
import time

import pytest
import stamina
import tenacity
from samples import ECC

from failclass import History, Policy, classify
from failclass.integrations import stamina as for_stamina
from failclass.integrations import tenacity as for_tenacity

POLICY = Policy(max_failures=1, backoff=0)
DELAY = 0.2
WAITING = Policy(backoff=DELAY, max_backoff=DELAY)
FAULTS = {
    "bug": lambda: NameError("name 'lossess' is not defined"),
    "reset": lambda: ConnectionResetError(104, "Connection reset by peer"),
    "ecc": lambda: RuntimeError(ECC),
    "exit": lambda: SystemExit(1),
    "interrupt": KeyboardInterrupt,
    "again": tenacity.TryAgain,
}


@pytest.fixture(params=["tenacity", "stamina"])
def by_cause(request):
    if request.param == "stamina":
        return for_stamina.by_cause
    return lambda policy: tenacity.retry(**for_tenacity.by_cause(policy))


def work(actions):
    if actions:
        raise FAULTS[actions.pop(0)]()
    return "done"


async def work_async(actions):
    await asyncio.sleep(0)
    return work(actions)


def call(function, *arguments):
    result = function(*arguments)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


@pytest.mark.parametrize("function", [work, work_async])
@pytest.mark.parametrize(
    ("actions", "verdicts", "error"),
    [
        ("", [], None),
        ("bug", ["abort"], NameError),
        ("reset ecc", ["count_and_retry", "retry"], None),
        ("reset reset", ["count_and_retry", "abort"], ConnectionResetError),
        ("exit", [], SystemExit),
        ("interrupt", [], KeyboardInterrupt),
    ],
)
def test_a_story(by_cause, function, actions, verdicts, error, caplog):
    train = by_cause(POLICY)(function)
    for _ in range(2):  # Each call has its own history.
        caplog.clear()
        if error:
            with pytest.raises(error):
                call(train, actions.split())
        else:
            assert call(train, actions.split()) == "done"
        assert re.findall(rf"failclass: {function.__name__}: (\w+)", caplog.text) == verdicts


def test_the_runtime_leaves_out_the_delay(by_cause, monkeypatch):
    runtimes, slept = [], []

    def spy(*arguments, runtime):
        runtimes.append(runtime)
        return classify(*arguments, runtime=runtime)

    def sleep(seconds):
        slept.append(seconds)

    @by_cause(Policy(backoff=60, max_backoff=60))
    def train(actions):
        time.sleep(100)
        work(actions)

    monkeypatch.setattr("failclass.integrations._deciding.classify", spy)
    monkeypatch.setattr(time, "sleep", sleep)
    monkeypatch.setattr(time, "monotonic", lambda: sum(slept))
    train(["reset"] * 3)
    assert runtimes == pytest.approx([100] * 3)
    assert slept[1::2] == pytest.approx([60] * 3, rel=0.3)


def test_calls_wait_side_by_side_each_with_its_own_budget(by_cause):
    train, order = by_cause(WAITING.extend(max_failures=1))(work_async), []

    async def tick():
        await asyncio.sleep(DELAY / 4)
        order.append("tick")

    async def one():
        order.append(await train(["reset"]))

    async def main():
        await asyncio.gather(tick(), one(), one(), one())

    assert inspect.iscoroutinefunction(train)
    asyncio.run(main())
    assert order == ["tick", "done", "done", "done"]


def test_a_cancel_is_not_retried(by_cause):
    starts = []

    @by_cause(POLICY)
    async def train():
        starts.append(1)
        await asyncio.sleep(10)

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(train(), 0.05))
    assert starts == [1]


def test_no_history_outlives_its_call(by_cause):
    def histories():
        gc.collect()
        return sum(type(item) is History for item in gc.get_objects())

    train = by_cause(POLICY)(work)
    before = histories()
    for _ in range(20):
        train(["reset"])
    assert histories() < before + 20


@pytest.mark.parametrize("wrong", ["policy.toml", work])
def test_a_wrong_policy_is_refused_at_once(by_cause, wrong):
    with pytest.raises(TypeError, match="must be a Policy"):
        by_cause(wrong)


def test_tenacitys_blocks_and_try_again():
    actions, slept = ["again", "reset", "again"], []
    for attempt in tenacity.Retrying(sleep=slept.append, **for_tenacity.by_cause(WAITING)):
        with attempt:
            work(actions)
    assert slept == [0, pytest.approx(DELAY, rel=0.3), 0]


def test_staminas_generators_and_test_mode():
    @for_stamina.by_cause()
    def rows(actions):
        yield work(actions)

    with stamina.set_testing(True, attempts=2):
        assert list(rows(["reset"])) == ["done"]
