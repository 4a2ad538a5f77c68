"""Live exceptions, and real processes that die."""

import errno
import gc
import json
import signal
import subprocess
import sys
import weakref

import pytest
from samples import BUG, ECC, decide, fail_fast, outcome, raised, traceback

from failclass import Failure, Policy, Rule


def chained(outer, inner, attribute="__cause__"):
    setattr(outer, attribute, inner)
    return outer


class Unprintable(KeyError):
    def __str__(self):
        raise SystemExit


class Hostile(Exception):
    def __getattr__(self, name):
        raise RuntimeError(name)


def flagged():
    error = RuntimeError("the actor died")
    error.preempted = True
    return error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (KeyError("lr"), "abort code"),
        (Unprintable(), "abort code"),
        (Hostile(), "count_and_retry unknown"),
        (KeyboardInterrupt(), "abort cancelled"),
        (SystemExit(0), "count_and_retry unknown"),
        (SystemExit(139), "count_and_retry crash"),
        (SystemExit("train.py: error: unrecognized arguments: -x"), "abort config"),
        (MemoryError(), "count_and_retry memory"),
        (OSError(errno.ENOSPC, "write failed"), "count_and_retry storage"),
        (OSError(errno.ESTALE, ""), "count_and_retry storage"),
        (OSError(errno.ENOMEM, "fork"), "count_and_retry memory"),
        (OSError(errno.ECONNREFUSED, "no"), "count_and_retry network"),
        (OSError(errno.ENOENT, "no", "train.json"), "abort config"),
        (json.JSONDecodeError("bad", "{", 1), "count_and_retry data"),
        (chained(ValueError("no tokenizer"), ConnectionError()), "count_and_retry network"),
        (chained(KeyError(1), RuntimeError(ECC), "__context__"), "retry hardware"),
        (chained(KeyError(1), chained(Exception(), flagged(), "cause")), "retry preemption"),
        (subprocess.CalledProcessError(-11, "train"), "count_and_retry crash"),
        (subprocess.CalledProcessError(1, "train", stderr=traceback(BUG).encode()), "abort code"),
        (subprocess.CalledProcessError(1, "train", output=ECC), "retry hardware"),
        (subprocess.TimeoutExpired("train", 5), "count_and_retry hang"),
        (RuntimeError("\ud800\0"), "count_and_retry unknown"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_exceptions(error, expected):
    assert outcome(fail_fast(raised(error))) == expected


def test_a_suppressed_context_is_no_evidence():
    error = chained(KeyError("lr"), ConnectionError(), "__context__")
    error.__suppress_context__ = True
    assert outcome(fail_fast(error)) == "abort code"


@pytest.mark.skipif(sys.version_info < (3, 11), reason="groups came with Python 3.11")
def test_a_group_is_blamed_on_its_cause():
    inner = ExceptionGroup("inner", [KeyError("lr")])  # noqa: F821
    group = ExceptionGroup("tasks", [ConnectionResetError(), inner])  # noqa: F821
    assert outcome(fail_fast(group)) == "abort code"


def test_a_cycle_ends():
    first = ValueError("a")
    chained(first, chained(MemoryError(), first))
    assert outcome(fail_fast(first)) == "count_and_retry memory"


def test_the_root_of_a_very_deep_chain_is_found():
    errors = [RuntimeError(ECC)]
    for depth in range(10_000):
        errors.append(chained(ValueError(depth), errors[-1]))
    decision = fail_fast(errors[-1])
    assert outcome(decision) == "retry hardware"
    assert "unread" in decision.warnings[0]


def test_notes_are_part_of_the_message():
    error = ValueError("load failed")
    error.__notes__ = ["503 Server Error: Service Unavailable"]
    assert outcome(fail_fast(error)) == "count_and_retry network"


@pytest.mark.parametrize(
    "fields", [{"exit_code": "9"}, {"phase": "runs"}, {"preempted": "no"}, {"host": 7}, {"log": 7}]
)
def test_a_wrong_field_is_named(fields):
    with pytest.raises((TypeError, ValueError), match=next(iter(fields))):
        Failure(**fields)


def test_a_failure_keeps_no_frame_alive():
    class Tensor:
        pass

    def step(tensor):
        raise KeyError("lr")

    tensor = Tensor()
    alive = weakref.ref(tensor)
    try:
        step(tensor)
    except KeyError as error:
        failure = Failure(exception=error)
    del tensor
    gc.collect()
    assert alive() is None
    assert fail_fast(failure).evidence.frame.endswith(":step")


def test_a_rule_for_a_type_takes_its_subclasses_live_and_printed():
    policy = Policy(rules=[Rule(id="mine", category="data", exception=LookupError)])
    assert fail_fast(IndexError(), policy).rule == "mine"
    assert decide(traceback("omegaconf.errors.ConfigKeyError: a"), policy).rule == "mine"
    assert fail_fast(ValueError(), policy).rule != "mine"


def test_bare_text_is_refused_with_advice():
    for text in ("KeyError", b"KeyError", ["KeyError"]):
        with pytest.raises(TypeError, match=r"Failure\(log="):
            fail_fast(text)


@pytest.mark.parametrize("nothing", [Failure(), [], Failure(log="", exit_code=1)])
def test_no_evidence_counts(nothing):
    decision = fail_fast(nothing)
    assert outcome(decision) == "count_and_retry unknown"
    assert (decision.rule, decision.evidence, decision.fingerprint) == (None, None, None)


def kill(name):
    return f"import os, time; os.kill(os.getpid(), {int(signal.Signals[name])}); time.sleep(9)"


DEATHS = {
    "bug": ("None * 2", "abort code"),
    "syntax": ("def f(:", "abort code"),
    "recursion": ("f = lambda: f(); f()", "abort code"),
    "bad import": ("import no_such_module", "abort config"),
    "bad flag": ("import argparse; argparse.ArgumentParser().parse_args(['-x'])", "abort config"),
    "missing input": ("open('/no/such/input')", "abort config"),
    "interrupt": (
        "import signal; signal.signal(2, signal.default_int_handler); " + kill("SIGINT"),
        "abort cancelled",
    ),
    "terminated": (kill("SIGTERM"), "count_and_retry unknown"),
    "killed": (kill("SIGKILL"), "count_and_retry unknown"),
    "segfault": ("import ctypes; ctypes.string_at(0)", "count_and_retry crash"),
    "abort": ("import os; os.abort()", "count_and_retry crash"),
    "memory limit": (
        "import resource as r; r.setrlimit(r.RLIMIT_AS, (1 << 30, 1 << 30)); bytearray(2 << 30)",
        "count_and_retry memory",
    ),
    "refused": (
        "import socket; s = socket.socket(); s.bind(('127.0.0.1', 0)); "
        "socket.create_connection(s.getsockname())",
        "count_and_retry network",
    ),
    "full disk": ("open('/dev/full', 'wb', 0).write(b'x')", "count_and_retry storage"),
    "cut pickle": (
        "import pickle; pickle.loads(pickle.dumps('x' * 99)[:20])",
        "count_and_retry data",
    ),
    "diverged": ("int(float('nan'))", "count_and_retry numerics"),
    "handled, then killed": (
        "import traceback\ntry: import apex_\nexcept ImportError: traceback.print_exc()\n"
        "for step in range(5): print('step', step, flush=True)\n" + kill("SIGKILL"),
        "count_and_retry unknown",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limits and devices")
@pytest.mark.parametrize("death", DEATHS)
def test_real_deaths(death, tmp_path):
    code, expected = DEATHS[death]
    run = subprocess.run(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=tmp_path
    )
    assert outcome(decide(run.stdout, exit_code=run.returncode)) == expected
