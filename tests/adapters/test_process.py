"""The process adapter, on real child processes."""

import multiprocessing
import signal
import subprocess
import sys

import pytest
from samples import fail_fast

from failclass.adapters import from_process


def python(code):
    return [sys.executable, "-c", code]


def outcome(left):
    decision = fail_fast(left)
    return decision.verdict, decision.category


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print('step 1'); {}['warmup']", ("abort", "code")),
        ("print('Received spot interruption notice'); exit(1)", ("retry", "preemption")),
        ("import os; os.kill(os.getpid(), 9)", ("count_and_retry", "unknown")),
    ],
)
def test_a_result_and_its_exception_agree(code, expected, text):
    result = subprocess.run(python(code), capture_output=True, text=text)
    with pytest.raises(subprocess.CalledProcessError) as caught:
        result.check_returncode()
    assert from_process(result)[0].exit_code == result.returncode
    assert outcome(from_process(result)) == expected
    assert outcome(from_process(caught.value)) == outcome(caught.value) == expected


def test_evidence_points_into_the_stream():
    result = subprocess.run(python("{}['warmup']"), capture_output=True, text=True)
    evidence = fail_fast(from_process(result)).evidence
    assert evidence.source == "stderr"
    assert result.stderr.splitlines()[evidence.line - 1] == "KeyError: 'warmup'"


def test_success_is_no_failure():
    assert from_process(subprocess.run(python("print('KeyError: 1')"), capture_output=True)) == []


def test_a_timeout_counts():
    with pytest.raises(subprocess.TimeoutExpired) as caught:
        subprocess.run(python("import time; time.sleep(600)"), capture_output=True, timeout=0.1)
    assert outcome(from_process(caught.value)) == outcome(caught.value)
    assert fail_fast(from_process(caught.value)).verdict == "count_and_retry"
    assert from_process(caught.value)[0].stopped_for == "hang"


def test_popen_must_have_ended_and_keeps_its_pipes():
    command = python("input(); print('kept'); exit(3)")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        with pytest.raises(ValueError, match="has not ended"):
            from_process(process)
        process.stdin.write(b"\n")
        process.stdin.flush()
        process.wait()
        assert from_process(process)[0].exit_code == 3
        assert process.stdout.read() == b"kept\n"


def test_multiprocessing():
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=signal.raise_signal, args=(signal.SIGKILL,))
    with pytest.raises(ValueError, match="has not ended"):
        from_process(process)
    process.start()
    process.join()
    assert fail_fast(from_process(process)).rule == "unknown.sigkill"


def test_torch_multiprocessing_names_the_process():
    kind = type("ProcessExitedException", (Exception,), {"error_index": 2, "exit_code": -11})
    decision = fail_fast(from_process(kind("process 2 terminated with signal SIGSEGV")))
    assert (decision.category, decision.evidence.rank) == ("crash", 2)


@pytest.mark.parametrize("thing", [None, 137, "Killed", {"returncode": 1}])
def test_the_wrong_kind_of_object(thing):
    with pytest.raises(TypeError, match="from_process takes a CompletedProcess"):
        from_process(thing)
