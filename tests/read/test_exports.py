"""A log as a log service exports it gives the verdict of the plain log."""

import json

import pytest
from samples import ECC, MISSING, RESET, decide, prefixed, steps, traceback

from failclass import Policy, Rule

BUG = traceback("NameError: name 'lr' is not defined")
OUTLIVED = traceback(MISSING) + steps(30) + traceback(RESET)


def gcloud(log):
    records = [
        {"severity": "ERROR", "textPayload": line, "timestamp": f"2026-01-01T10:00:{at:02}Z"}
        for at, line in enumerate(log.splitlines())
    ]
    return json.dumps(records[::-1], indent=2)


def loki(log, order, indent):
    values = [[str(10**18 + at), line] for at, line in enumerate(log.splitlines())][::order]
    return json.dumps({"data": {"result": [{"stream": {}, "values": values}]}}, indent=indent)


def cloudwatch_csv(log):
    rows = [line.replace('"', '""') for line in log.splitlines()]
    return "timestamp,message\n" + "".join(f'1766656800123,"{row}"\n' for row in rows)


def cloudwatch_insights(log):
    results = [[{"field": "@message", "value": line}] for line in log.splitlines()]
    return json.dumps({"results": results}, indent=4)


def fluent_bit(log):
    records = ({"log": line, "stream": "stderr", "role": "trainer"} for line in log.splitlines())
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize("log", [steps(3) + BUG, traceback(ECC), OUTLIVED], ids=range(3))
@pytest.mark.parametrize(
    "export",
    [
        gcloud,
        lambda log: loki(log, -1, None),
        lambda log: loki(log, 1, 2),
        cloudwatch_csv,
        cloudwatch_insights,
        fluent_bit,
    ],
)
def test_an_export(export, log):
    plain, exported = decide(log), decide(export(log))
    assert (exported.verdict, exported.rule) == (plain.verdict, plain.rule)


STACK = {"key": "exception.stacktrace", "value": {"stringValue": BUG}}
OTLP = {"body": {"stringValue": "Training failed"}, "attributes": [STACK]}


@pytest.mark.parametrize(
    "record",
    [
        json.dumps({"text": "ERROR | failed\n" + BUG, "record": {"message": "failed"}}),
        json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [OTLP]}]}]}),
        json.dumps({"log.level": "error", "message": "failed", "error": {"stack_trace": BUG}}),
        f'level=error msg="job failed" stack={json.dumps(BUG)}',
    ],
    ids=["loguru", "OTLP", "ECS", "logfmt"],
)
def test_a_traceback_in_one_record(record):
    assert decide(record).rule == "code.undefined-name"


def test_a_long_export_that_runs_backwards_proves_nothing_and_says_so():
    records = (
        json.dumps({"message": line, "timestamp": 1766656800000 - at})
        for at, line in enumerate([MISSING, *["x" * 99] * 9000, MISSING])
    )
    decision = decide("\n".join(records))
    assert decision.verdict == "count_and_retry"
    assert "oldest first" in " ".join(decision.warnings)


def test_json_in_an_exceptions_message_stays_as_it_is_for_my_rules():
    body = json.dumps({"message": "denied", "errors": [{"reason": "billingDisabled"}]})
    mine = Rule(id="acme.billing", category="config", pattern='"reason": "billingDisabled"')
    assert decide(traceback(f"acme.ApiError: 403 {body}"), Policy(rules=[mine])).rule == mine.id


@pytest.mark.parametrize(
    ("word", "hosts"),
    [("h100-17", 1), ("lambda01", 1), ("hpc12", 1), ("a..b", 0), ("fold-01", 0)],
)
def test_only_a_machines_name_before_a_colon_is_a_host(word, hosts):
    assert decide(prefixed(f"{word}: ", traceback(ECC))).exclude_hosts == (word,) * hosts
