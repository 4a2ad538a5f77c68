"""Levels, JSON records, chains printed outermost first, hosts, and files that are no text."""

import io
import json
import subprocess
import sys
import zipfile

import pytest
from samples import BUG, ECC, MISSING, decide, fail_fast, outcome, prefixed, traceback

from failclass import Failure, Policy, Rule

NO_FLAG = "error: unrecognized arguments: --x"


@pytest.mark.parametrize(
    "form",
    [
        "2026-12-25 10:18:01.544 +00:00 | {}  | __main__:<module>:1 - {}",
        "[2026-03-04, 10:00:00 UTC] {{subprocess.py:93}} {} - {}",
        'time="2026-12-25T10:18:01Z" level={} msg="{}"',
        '[rank0]: {{"level":"{}","message":"{}"}}',
        "2026-12-25 10:18:01,123 MainThread {} {}",
        '{{"severity": "{}", "jsonPayload": {{"message": "{}"}}}}',
    ],
)
def test_a_level_among_a_lines_leading_fields(form):
    assert decide(form.format("ERROR", NO_FLAG)).verdict == "abort"
    assert decide(form.format("WARNING", NO_FLAG)).verdict == "count_and_retry"


@pytest.mark.parametrize(
    "line",
    [
        f"could not set the level INFO here, {NO_FLAG}",
        "n1:8:9 [0] NCCL WARN Duplicate GPU detected",
    ],
)
def test_a_level_word_that_is_no_level(line):
    assert decide(line).verdict == "abort"


@pytest.mark.parametrize("level", ["##[error]", "  ERROR: "])
def test_last_words_start_after_their_level(level):
    assert decide(f"{level}The solver gave up").evidence.text == "The solver gave up"


def each_line(record):
    return lambda lines: "\n".join(json.dumps(record(line)) for line in lines)


def events(lines):
    return {"events": [{"timestamp": 1, "message": line, "ingestionTime": 2} for line in lines]}


EXPORTS = {
    "logcli": each_line(lambda line: {"labels": {"pod": "a"}, "line": line, "timestamp": "1"}),
    "Loki": lambda lines: json.dumps(
        {"data": {"result": [{"values": [["17", x] for x in lines]}]}}
    ),
    "Cloud Logging": each_line(lambda line: {"severity": "ERROR", "textPayload": line}),
    "OpenTelemetry": lambda lines: json.dumps(
        {"logRecords": [{"body": {"stringValue": x}} for x in lines]}
    ),
    "journald": each_line(lambda line: {"_PID": "7", "PRIORITY": "6", "MESSAGE": line}),
    "CloudWatch": lambda lines: json.dumps(events(lines), indent=4),
    "CloudWatch on one line": lambda lines: json.dumps(events(lines)),
    "a logger in Docker": lambda lines: json.dumps({"log": json.dumps({"msg": "\n".join(lines)})}),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_a_log_services_export_is_an_ordinary_file(export):
    decision = decide(EXPORTS[export](traceback(BUG).splitlines()))
    assert (decision.verdict, decision.evidence.text) == ("abort", BUG)
    assert decision.evidence.frame == "model.py:12:step"


def test_a_records_pod_and_rank_keep_processes_apart():
    def records(text, **fields):
        return [json.dumps({**fields, "line": line}) for line in text.splitlines()]

    lost = traceback("ConnectionResetError: [Errno 104] Connection reset by peer")
    for one, other in (
        ({"rank": 1}, {"rank": 0}),
        ({"labels": {"pod": "a"}}, {"labels": {"pod": "b"}}),
    ):
        log = "\n".join(records(traceback(BUG), **one) + records(lost, **other))
        assert decide(log).category == "code"


def test_a_record_keeps_its_other_fields():
    policy = Policy(rules=[Rule(id="mine", category="data", pattern="E42")])
    assert decide('{"message": "stopped", "fault": "E42"}', policy).rule == "mine"


@pytest.mark.parametrize(
    "log",
    [
        json.dumps({"role": "tool", "message": MISSING}),
        json.dumps({"prompt": {"message": MISSING}}),
        "sample: " + json.dumps({"message": MISSING}),
        "Observation:\n" + traceback(MISSING),
        "Namespace(retry_on=" + MISSING,
    ],
)
def test_a_sample_is_no_record(log):
    assert decide(log).verdict == "count_and_retry"


@pytest.mark.parametrize(
    "log",
    [
        "Results:\n" + traceback(MISSING),
        json.dumps({"observation": traceback(BUG)}) + "\n" + traceback(MISSING),
        json.dumps({"observation": traceback(BUG)}) + "\n" + MISSING,
        f'Job failed with output: "{MISSING}"',
        "job.sh: line 4: OUTPUT_DIR: unbound variable",
    ],
)
def test_an_error_beside_a_label_is_still_said(log):
    assert outcome(decide(log)) == "abort config"


def test_javas_chain_is_read_outermost_first():
    log = (
        'Exception in thread "main" java.lang.IllegalArgumentException: bad url\n'
        + "\tat a.Job.main(Job.java:9)\n" * 40
        + "Caused by: java.net.UnknownHostException: store\n\tat a.Dns.find(Dns.java:3)\n"
    )
    decision = decide(log)
    assert (outcome(decision), decision.evidence.frame) == (
        "count_and_retry network",
        "a.Dns:3:find",
    )


def test_dagsters_frames_follow_their_exception():
    log = (
        "dagster.DagsterExecutionStepExecutionError: in op\n\n"
        "The above exception was caused by the following exception:\nKeyError: 'lr'\n\n"
        'Stack Trace:\n  File "job.py", line 9, in run\n    use(config)\n'
    )
    decision = decide(log)
    assert (outcome(decision), decision.evidence.frame) == ("abort code", "job.py:9:run")


@pytest.mark.parametrize(
    ("prefix", "hosts"),
    [
        *((name, (name,)) for name in ("slurm-node-3", "nid00123", "ash007", "r1c2n3", "a1.b.org")),
        *((name, ()) for name in ("resnet50", "rank0", "llama-7b", "fold-1", "gpt2")),
    ],
)
def test_a_prefix_is_a_host_only_if_it_is_named_like_one(prefix, hosts):
    assert decide(prefixed(f"{prefix}: ", traceback(ECC))).exclude_hosts == hosts


def test_only_a_valid_host_name_is_excluded():
    summary = "  host      : $(date);a,b\n  rank      : 0 (local_rank: 0)\n[rank0]: " + ECC
    assert decide(summary).evidence.host is None
    given = decide(ECC, host="-oProxy=x")
    assert (given.exclude_hosts, given.history.counters.hosts) == ((), ())
    assert "is not a host name" in given.warnings[0]
    assert decide(ECC, host="fd00::7").exclude_hosts == ("fd00::7",)


@pytest.mark.parametrize("form", ["{}: " + ECC, "srun: error: Node failure on {}"])
def test_every_bad_host_in_a_log_is_excluded(form):
    hosts = tuple(f"gpu-{number:02}" for number in range(70))
    assert decide("\n".join(map(form.format, hosts[:10]))).exclude_hosts == hosts[:10]
    many = decide("\n".join(map(form.format, hosts)))
    assert len(many.exclude_hosts) == 64
    assert "not all are excluded" in many.warnings[0]


def test_a_bad_host_is_excluded_whenever_it_ended_but_not_if_it_worked_on():
    early, late = Failure(log=ECC, host="a", ended=1), Failure(log=ECC, host="b", ended=99)
    unsure = Failure(log=ECC + "\n" + "working\n" * 200, host="c")
    assert fail_fast([early, late, unsure]).exclude_hosts == ("a", "b")


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("job.log", data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("pack", "name"),
    [
        (zipped, "zip"),
        (b"(\xb5/\xfd".__add__, "zstd"),
    ],
)
def test_a_packed_log_is_said_to_be_unread(pack, name):
    decision = decide(pack(traceback(BUG).encode()))
    assert (decision.evidence, f"a {name} file" in decision.warnings[0]) == (None, True)


@pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limits")
def test_the_first_verdict_needs_no_file():
    code = """
import resource
from failclass import Failure, classify
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
try:
    open("job.log")
except OSError as error:
    decision = classify([error, Failure(log="token=a failed".encode("utf-16"))])
print(decision.resource, bool(decision.explain()), bool(decision.to_dict()))
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output == "open_files True True\n"


def test_an_exception_that_is_logged_as_its_repr_is_read():
    record = json.dumps({"level": "error", "msg": repr(KeyError("label"))})
    assert outcome(decide(record, exit_code=1)) == "abort code"


def test_an_error_that_the_job_sleeps_off_was_handled():
    assert decide("Attempt 1 failed: KeyError: 'a'. Sleeping 2s", exit_code=1).category == "unknown"


def test_the_carets_that_ray_leaves_do_not_cut_a_worker_from_its_error():
    header = "ray.exceptions.RayTaskError(NameError): ray::Actor.train() (pid=197, ip=10.0.0.9)"
    worker = '  File "/job/actor.py", line 31, in train\n    scale\n'
    worker += "NameError: name 'scale' is not defined\n"
    carets = "           ^^^^^^^^^^^^\n           ~~~~^^^^\n"
    caught = f'Traceback (most recent call last):\n  File "cell.py", line 9, in run\n{header}\n'
    with_carets, without = (decide(caught + text + worker) for text in (carets, ""))
    assert with_carets.rule == without.rule == "code.undefined-name"
    assert "code.exception" not in with_carets.explain()


def test_evidence_keeps_the_bracket_of_a_level_that_the_rule_matched():
    line = "[Error] HOSTFILE is required when PP>1"
    assert decide(line).evidence.text == line
