"""A number that no clock or counter gives is passed over, or is damage. It never overflows."""

import contextlib
import json
from types import SimpleNamespace

import attrs
import pytest
from samples import OOM, raised, steps, traceback

from failclass import Decision, Failure, Findings, History, Scanner, classify
from failclass.files import read_error_files

absurd = pytest.mark.parametrize(
    "number",
    [10**400, -(10**400), 10**299, -(10**299), 1.7e308, -1.7e308, 2**64, float("nan")],
    ids=range(8),
)
FAILURE = Failure(
    exception=raised(MemoryError()), log=steps(3) + traceback(OOM), rank=1, started=1, ended=9
)
FINDINGS = Scanner().finish(FAILURE)
DECISION = classify(FAILURE, None, classify(FAILURE).history, attempt=2)


def each_replaced(data, number):
    if isinstance(data, dict):
        for key, item in data.items():
            yield from ({**data, key: new} for new in each_replaced(item, number))
    elif isinstance(data, list):
        for at, item in enumerate(data):
            yield from ([*data[:at], new, *data[at + 1 :]] for new in each_replaced(item, number))
    elif data is None or type(data) in (int, float):
        yield number


@absurd
@pytest.mark.parametrize("value", [FAILURE, FINDINGS, DECISION.history, DECISION], ids=range(4))
def test_in_any_field_of_a_stored_value(value, number):
    for data in each_replaced(value.to_dict(), number):
        read = None
        with contextlib.suppress(ValueError):
            read = type(value).from_dict(data)
        if isinstance(read, History):
            read = classify(FAILURE, None, read)
        elif isinstance(read, (Failure, Findings)):
            read = classify([read, FAILURE], None, DECISION.history)
        if isinstance(read, Decision):
            assert read.explain() and json.dumps(read.to_dict(), allow_nan=False)


@absurd
@pytest.mark.parametrize("field", ["started", "ended"])
def test_a_time_in_a_value_that_is_built_directly(field, number):
    for value in (FAILURE, FINDINGS):
        assert classify(attrs.evolve(value, **{field: number})).category == "memory"


@absurd
def test_a_time_in_a_workers_record(number):
    error = RuntimeError()
    record = SimpleNamespace(exitcode=-9, message="", timestamp=number)
    error.failures = {0: record, 1: SimpleNamespace(exitcode=-9, message="", timestamp=1.5)}
    assert classify(error).verdict


def test_an_error_file_with_an_absurd_time_is_still_evidence(tmp_path):
    (tmp_path / "error-0.json").write_text(json.dumps({**FAILURE.to_dict(), "ended": -(10**400)}))
    assert classify(read_error_files(tmp_path)).category == "memory"
