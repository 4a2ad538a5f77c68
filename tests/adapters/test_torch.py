"""The torch and DLRover adapters, on look-alikes of torch's objects around real error files."""

import dataclasses
import datetime
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import fail_fast

from failclass import Policy, Rule, classify
from failclass.adapters import from_dlrover, from_torch

FIXTURES = Path(__file__).parents[1] / "fixtures/torchrun"
NOW = 1798172786
BUG, PEER, HANG = (
    json.loads((FIXTURES / f"{name}.json").read_text()) for name in ("bug", "peer", "hang")
)
HANG["message"]["extraInfo"]["timestamp"] = str(NOW)
ABORT, NETWORK = ("abort", "code"), ("count_and_retry", "network")
UNKNOWN = ("count_and_retry", "unknown")


@dataclasses.dataclass
class ProcessFailure:
    local_rank: int
    pid: int
    exitcode: int
    error_file: str
    error_file_data: dict
    message: str | dict
    timestamp: int


class ChildFailedError(Exception):
    def __init__(self, failures):
        super().__init__("\ntrain.py FAILED\n[0]:\n  host      : gpu-7\n")
        self.failures = failures


def worker(code, record=None, later=0, local_rank=0):
    if record:
        return ProcessFailure(local_rank, 71, code, "error.json", record, record["message"], NOW)
    message = "To enable traceback see: https://pytorch.org/docs/stable/elastic/errors.html"
    if code < 0:
        message = f"Signal {-code} (SIG{'KILL' if code == -9 else 'TERM'}) received by PID 71"
    data = {"message": "<NONE>", "errorTraits": {"retryability": "False"}}
    return ProcessFailure(local_rank, 71, code, "<N/A>", data, message, NOW + later)


def outcome(left, policy=None):
    decision = fail_fast(left, policy)
    return decision.verdict, decision.category


@pytest.mark.parametrize(
    "wrap", [ChildFailedError, lambda failures: SimpleNamespace(state=0, failures=failures), dict]
)
def test_the_rank_with_the_bug_is_blamed(wrap):
    left = from_torch(wrap({4: worker(1, PEER), 5: worker(-15, BUG, local_rank=1)}))
    decision = fail_fast(left)
    assert (outcome(left), decision.evidence.rank, decision.followers) == (ABORT, 5, 1)
    assert [failure.ended for failure in left] == [NOW, NOW]


def test_the_host_comes_from_the_summary():
    assert fail_fast(from_torch(ChildFailedError({0: worker(1, BUG)}))).evidence.host == "gpu-7"


def test_one_worker_keeps_its_exit_code_and_local_rank():
    (failure,) = from_torch(worker(-9, local_rank=3))
    assert (failure.exit_code, failure.rank, failure.log) == (-9, 3, None)


def test_a_worker_without_an_error_file_counts_with_a_warning():
    decision = fail_fast(from_torch({0: worker(1)}))
    assert decision.verdict == "count_and_retry"
    assert "@record" in decision.warnings[0]


SIGTERM_IS_PREEMPTION = Policy(rules=[Rule(id="t", category="preemption", exit_code=["SIGTERM"])])
SIBLINGS = {
    "stopped": ([worker(1), worker(-15)], UNKNOWN),
    "killed after the grace": ([worker(1, BUG), worker(-9, later=30)], ABORT),
    "killed after its traceback": ([worker(1, BUG), worker(-9, PEER)], ABORT),
    "hung, then killed": ([worker(1, HANG), worker(-9, later=30)], ("count_and_retry", "hang")),
    "killed by another": ([worker(1, BUG), worker(-9)], UNKNOWN),
    "killed by another, seen late": ([worker(1, PEER), worker(-9, later=15)], UNKNOWN),
    "all stopped by another": ([worker(-15), worker(-9, later=30)], ("retry", "preemption")),
}


@pytest.mark.parametrize("case", SIBLINGS)
def test_only_the_agents_own_signals_are_no_cause(case):
    workers, expected = SIBLINGS[case]
    assert outcome(from_torch(dict(enumerate(workers))), SIGTERM_IS_PREEMPTION) == expected


@pytest.mark.parametrize("case", SIBLINGS)
def test_plain_classify_agrees_about_siblings(case):
    workers, expected = SIBLINGS[case]
    assert outcome(ChildFailedError(dict(enumerate(workers))), SIGTERM_IS_PREEMPTION) == expected


def test_a_silent_sibling_was_stopped_for_its_peer():
    left = from_torch({0: worker(1, PEER), 1: worker(-15), 2: worker(-15, BUG), 3: worker(-9)})
    assert [failure.stopped_for for failure in left] == [None, "peer", None, None]


def test_the_agents_other_exceptions_are_read_as_they_are():
    error = type("SignalException", (Exception,), {})("Process 71 got signal: 2")
    assert outcome(from_torch(error)) == ("abort", "cancelled")


def test_a_result_without_failures():
    assert from_torch(SimpleNamespace(state="SUCCEEDED", failures={})) == []
    stuck = fail_fast(from_torch(SimpleNamespace(state="UNHEALTHY", failures={})))
    assert "UNHEALTHY" in stuck.warnings[0]


def test_both_forms_of_error_json():
    (nested,) = from_torch({"message": {**BUG["message"], "errorCode": 1}})
    (flat,) = from_torch({"message": BUG["message"]["message"], "timestamp": NOW})
    assert outcome(nested) == outcome(flat) == ABORT
    assert (nested.exit_code, nested.ended, flat.ended) == (1, NOW, NOW)
    assert outcome(from_torch(str(FIXTURES / "bug.json"))) == ABORT


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["message", "extraInfo", "py_callstack", "timestamp", "errorCode"]),
            inner,
        )
    ),
    max_leaves=8,
)


@settings(deadline=None)
@given(JSON, JSON, JSON)
def test_odd_content_never_raises(message, stamp, code):
    record = {"message": message, "timestamp": stamp, "datetime": stamp}
    report = json.dumps({"x": {**record, "local_rank": 0, "exitcode": code or 1}})
    assert len(from_torch(record)) == len(from_dlrover(report)) == 1


@pytest.mark.parametrize("adapter", [from_torch, from_dlrover])
@pytest.mark.parametrize("thing", [None, 7, [BUG], {"kind": "Pod"}, SimpleNamespace(failures=3)])
def test_the_wrong_kind_of_object(adapter, thing):
    with pytest.raises(TypeError, match=f"{adapter.__name__} takes .* not {type(thing).__name__}"):
        adapter(thing)


def attempt(folder, files, at=NOW):
    """Write `files`, named from the attempt's directory, as if at the time `at`."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        os.utime(path, (at, at))
    os.utime(folder, (at - 60, at - 60))
    return folder


def stderr(record, rank):
    lines = record["message"]["extraInfo"]["py_callstack"].splitlines(keepends=True)
    return "".join(f"[rank{rank}]: {line}" for line in lines).encode("ascii", "ignore").decode()


@pytest.mark.parametrize(
    "part", ["", "job_a", "job_a/attempt_10", "job_a/attempt_10/1", "job_a/attempt_10/1/error.json"]
)
def test_any_level_of_a_tree_gives_the_last_attempt(tmp_path, part):
    attempt(tmp_path / "job_a/attempt_9", {"0/stdout.log": "Received spot interruption notice"})
    attempt(tmp_path / "job_a/attempt_10", {"0/error.json": PEER, "1/error.json": BUG})
    left = from_torch(tmp_path / part)
    assert (outcome(left), fail_fast(left).evidence.rank) == (ABORT, 1)


def test_a_log_beside_the_runs_does_not_hide_them(tmp_path, monkeypatch):
    last = attempt(tmp_path / "job_a/attempt_0", {"1/error.json": BUG})
    (tmp_path / "stderr.log").write_text("the agent's own log")
    assert outcome(from_torch(tmp_path)) == ABORT
    monkeypatch.chdir(last)
    assert fail_fast(from_torch(".")).evidence.rank == 1


@pytest.mark.parametrize("text", [json.dumps(BUG), "step 1\nKilled\n"], ids=["json", "log"])
def test_text_is_not_taken_for_a_path(text):
    with pytest.raises(TypeError, match="as a path"):
        from_torch(text)


def test_agents_are_joined_with_global_ranks_and_an_earlier_run_is_left_out(tmp_path):
    attempt(tmp_path / "none_a/attempt_3", {"0/stdout.log": "Job preempted by 7"}, at=NOW - 100)
    attempt(tmp_path / "none_b/attempt_0", {"0/error.json": PEER, "0/stderr.log": stderr(PEER, 0)})
    attempt(tmp_path / "none_c/attempt_0", {"0/stderr.log": stderr(PEER, 2), "1/error.json": BUG})
    left = from_torch(tmp_path)
    assert (outcome(left), fail_fast(left).evidence.rank) == (ABORT, 3)
    assert outcome(from_torch(tmp_path / "none_b")) == NETWORK


def test_among_several_agents_a_local_rank_is_not_passed_off_as_global(tmp_path):
    attempt(tmp_path / "job_a/attempt_0", {"1/error.json": PEER})
    attempt(tmp_path / "job_b/attempt_0", {"1/error.json": BUG})
    evidence = fail_fast(from_torch(tmp_path)).evidence
    assert evidence.rank is None
    assert evidence.source.endswith("job_b/attempt_0/1/error.json")


def test_a_tree_shows_how_long_the_attempt_ran(tmp_path):
    attempt(tmp_path / "attempt_0", {"0/error.json": BUG}, at=NOW - 7200)
    assert classify(from_torch(tmp_path)).history.counters.worked


@pytest.mark.parametrize("content", ["", json.dumps(BUG)[:99], "[]", "{}", "[" * 100_000], ids=len)
def test_a_damaged_error_file_costs_only_its_evidence(tmp_path, content):
    attempt(tmp_path / "attempt_0", {"0/error.json": content, "1/stderr.log": stderr(BUG, 1)})
    decision = fail_fast(from_torch(tmp_path))
    assert decision.verdict == "abort"
    assert "unreadable error file" in decision.warnings[0]


@pytest.mark.parametrize("name", ["", "absent.json"])
def test_nothing_to_read_is_a_warning(tmp_path, name):
    decision = fail_fast(from_torch(tmp_path / name))
    assert (decision.verdict, len(decision.warnings)) == ("count_and_retry", 1)


def test_a_big_log_is_read_from_its_start_and_leaves_only_findings(tmp_path):
    log = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
    attempt(tmp_path / "attempt_0", {"0/stderr.log": log + ("." * 999 + "\n") * 1000})
    (findings,) = from_torch(tmp_path)
    assert len(json.dumps(findings.to_dict())) < 4096
    assert fail_fast(findings).category == "hardware"


def command(*arguments, **options):
    words = [sys.executable, "-m", "failclass", "classify", "--from=torchrun", "--status"]
    return subprocess.run([*words, *arguments], capture_output=True, text=True, **options)


def test_the_command_reads_a_tree_a_file_and_standard_input(tmp_path):
    attempt(tmp_path / "job_a/attempt_0", {"0/error.json": PEER, "1/error.json": BUG})
    run = command(tmp_path)
    assert (run.returncode, "rank 1" in run.stdout) == (210, True)
    assert command(FIXTURES / "peer.json").returncode == 210
    assert "(code)" in command("-", input=json.dumps(BUG)).stdout
    assert command(tmp_path / "absent").returncode == 2


def test_the_command_scans_with_its_policy(tmp_path):
    attempt(tmp_path / "job_a/attempt_0", {"0/stderr.log": "licence 7 expired\n"})
    policy = tmp_path / "policy.toml"
    policy.write_text('[[rule]]\nid = "licence"\ncategory = "config"\npattern = ["licence 7"]\n')
    run = command(tmp_path, "--policy", policy)
    assert run.returncode == 93, run.stdout


def dlrover_report(failures):
    return {
        str(rank): {
            "local_rank": failure.local_rank,
            "exitcode": failure.exitcode,
            "message": failure.message,
            "datetime": str(datetime.datetime.fromtimestamp(failure.timestamp)),
        }
        for rank, failure in failures.items()
    }


@pytest.mark.parametrize(
    "wrap",
    [
        dlrover_report,
        lambda failures: json.dumps(dlrover_report(failures)).encode(),
        lambda failures: SimpleNamespace(error_data=json.dumps(dlrover_report(failures))),
        lambda failures: SimpleNamespace(node_rank=2, log_content=str(failures)),
    ],
)
def test_dlrover_says_what_torch_says(wrap):
    left = from_dlrover(wrap({4: worker(1, PEER), 5: worker(1, BUG), 6: worker(-9, later=30)}))
    assert (outcome(left), fail_fast(left).evidence.rank) == (ABORT, 5)
    assert [(f.exit_code, f.ended) for f in left] == [(1, NOW), (1, NOW), (None, NOW + 30)]
    assert fail_fast(from_dlrover(wrap({0: worker(-9)}))).rule == "unknown.sigkill"


def test_dlrovers_text_is_never_run(tmp_path):
    text = f"{{0: F(local_rank=0, exitcode=-9, message=open({str(tmp_path / 'x')!r}, 'w'))}}"
    assert from_dlrover(text)[0].exit_code == -9
    assert not (tmp_path / "x").exists()


def test_dlrovers_other_reports():
    assert outcome(from_dlrover("RuntimeError: Connection reset by peer")) == NETWORK
    cut_short = fail_fast(from_dlrover(str({0: worker(1, BUG)})[:-9]))
    assert (cut_short.verdict, len(cut_short.warnings)) == ("count_and_retry", 1)
