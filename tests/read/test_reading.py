"""Logs as they really are."""

import itertools
import json
from pathlib import Path

import pytest
from samples import (
    BUG,
    ECC,
    HANG,
    MISSING,
    OOM,
    PREEMPTED,
    RESET,
    decide,
    outcome,
    prefixed,
    steps,
    traceback,
)

from failclass import Policy, Rule

CAPTURED = Path(__file__).parents[1] / "fixtures" / "captured.jsonl"
CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"
CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"
BANNER = "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default\n"
FAILED = "E0301 10:00:09.000000 7 api.py:1] failed (exitcode: 1) local_rank: 0 (pid: 9)\n"


@pytest.mark.parametrize(
    "case", [json.loads(line) for line in CAPTURED.read_bytes().splitlines()], ids=lambda c: c["id"]
)
def test_logs_of_real_launchers(case):
    assert decide(case["log"], exit_code=case["exit_code"]).verdict == case["best"]


@pytest.mark.parametrize(
    ("prefix", "rank", "host"),
    [
        ("[rank3]: ", 3, None),
        ("[default1]:[rank9]: ", 9, None),
        ("[default1]:", 1, None),
        ("  12: ", 12, None),
        ("[1,5]<stderr>:", 5, None),
        ("[prterun-n1-12@1,3]<stderr>: ", 3, None),
        ("[1,mpirank:3,algo-1]<stderr>:", 3, None),
        ("x1000.cluster.org 3: ", 3, None),
        ("Jan 02 03:04:05 node1 python[123]: ", None, None),
        ("mlx5_0: ", None, None),
        ("gpu-07: [rank4]: ", 4, "gpu-07"),
        ("10.0.0.2: ", None, "10.0.0.2"),
        ("\x1b[36m(RayTrainWorker pid=71, ip=10.0.0.2)\x1b[0m ", None, None),
        ("(VllmWorker rank=1 pid=71) ERROR 06-30 13:53:19 [core.py:515] ", None, None),
        ("[pod/train-0/main] 2026-03-01T10:00:00.123456789Z ", None, None),
        ("2026-03-01T10:00:00.123456789Z stderr F ", None, None),
        ("trainer_1  | ", None, None),
        ("2026-03-01 10:00:00,123 - train.loop - ERROR - ", None, None),
        ("2026-03-01 10:00:00.123 | ERROR    | loop:fit:45 - ", None, None),
        ("[2026-03-01, 10:00:00 UTC] {pod_manager.py:381} INFO - ", None, None),
        ("E0301 10:00:00.123456 71 loop.py:45] ", None, None),
        ("ERROR:root:", None, None),
        ("<<Some Prefix Nobody Knows>> ", None, None),
    ],
)
def test_prefixes(prefix, rank, host):
    decision = decide(prefixed(prefix, steps(2) + traceback(BUG)))
    found = decision.evidence
    assert outcome(decision) == "abort code"
    assert (found.line, found.rank, found.host, found.frame) == (9, rank, host, "model.py:12:step")
    assert found.text.endswith(BUG)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (  # Python 3.13 and later colour their tracebacks, and fold long statements.
            "Traceback (most recent call last):\n"
            '  File \x1b[35m"a.py"\x1b[0m, line \x1b[35m2\x1b[0m'
            ", in \x1b[35m<module>\x1b[0m\n    f(\n    ...<2 lines>...\n    )\n"
            "\x1b[1;35mKeyError\x1b[0m: \x1b[35m'lr'\x1b[0m\n",
            "abort code",
        ),
        (
            '  File "a.py", line 3\n    def f(:\n          ^\nSyntaxError: invalid syntax',
            "abort code",
        ),
        (
            "╭─── Traceback (most recent call last) ───╮\n│ /srv/a.py:9 in <module>      │\n"
            '│    8 │   log("CUDA out of memory")  │\n'
            "│ ❱  9 │   fit()   │\n╰───╯\nKeyError: 'lr'\n",
            "abort code",
        ),
        (
            "KeyError          Traceback (most recent call last)\nCell In[3], line 2\n"
            "      1 note = 'Stale file handle'\n----> 2 fit()\n\nKeyError: 'lr'\n",
            "abort code",
        ),
        (
            "  + Exception Group Traceback (most recent call last):\n"
            '  |   File "a.py", line 1, in <module>\n  | ExceptionGroup: tasks (1 sub-exception)\n'
            "  +-+---------------- 1 ----------------\n    | KeyError: 'lr'\n    +-------\n",
            "abort code",
        ),
        (
            f"terminate called after throwing an instance of 'c10::Error'\n  what():  {ECC[14:]}\n",
            "retry hardware",
        ),
        (traceback("socket.timeout: timed out"), "count_and_retry hang"),
        (
            "NameError   Traceback (most recent call last)\nFile /srv/a.py:5\n"
            f"      4 NOTE = '{ECC[14:]}'\n----> 5 f()\n\nNameError: name 'f' is not defined\n",
            "abort code",
        ),
        ("KeyErrorKeyError: : 1", "abort code"),
        (traceback("re.error: bad escape"), "abort code"),
        ('Exception in thread "main" java.lang.NoClassDefFoundError: a/B', "abort config"),
        (traceback(BUG)[70:], "abort code"),
        (traceback(BUG)[:100], "count_and_retry unknown"),
        (" 9%|▉ | 9/99 [00:01<00:09, 9.0it/s]" + traceback(BUG), "abort code"),
        (" 9%|▉ | 9/99 [00:01<00:09, 9.0it/s]" + PREEMPTED, "retry preemption"),
        ("".join(line.lstrip() for line in traceback(BUG).splitlines(True)), "abort code"),
        (f"worker said {traceback(BUG)!r}", "abort code"),
    ],
)
def test_forms_of_tracebacks(log, expected):
    assert outcome(decide(log)) == expected


def test_source_lines_are_not_messages():
    log = traceback(BUG).replace("return run(batch)", 'warn("uncorrectable ECC error encountered")')
    assert outcome(decide(log)) == "abort code"


def test_interleaved_ranks_keep_their_own_frames():
    race = traceback("FileNotFoundError: [Errno 2] No such file: 'a'", entry="save_checkpoint")
    logs = [prefixed("[rank0]: ", traceback(RESET)), prefixed("[rank1]: ", race)]
    mixed = "\n".join(itertools.chain(*zip(*map(str.splitlines, logs), strict=True)))
    decision = decide(mixed)
    assert (outcome(decision), decision.evidence.rank) == ("count_and_retry storage", 1)
    assert decision.followers == 1


def test_the_summary_names_the_host_but_not_the_culprit():
    def entry(rank, error):
        head = f"  host      : gpu-{rank}\n  rank      : {rank} (local_rank: 0)\n  exitcode  : 1\n"
        return f"{head}  error_file: e.json\n  traceback : " + prefixed("  ", traceback(error))[2:]

    log = f"Failures:\n{entry(1, BUG)}Root Cause (first observed failure):\n{entry(0, RESET)}"
    found = decide(log).evidence
    assert (found.text, found.rank, found.host) == (BUG, 1, "gpu-1")


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (traceback(RESET) + CONTEXT + traceback("KeyError: 'a'"), "count_and_retry network"),
        (traceback(MISSING) + CONTEXT + traceback(RESET), "count_and_retry network"),
        (traceback(BUG) + CAUSE + traceback("RuntimeError: step failed"), "abort code"),
        (
            traceback("KeyError: 1") + CONTEXT + traceback("RuntimeError: no"),
            "count_and_retry unknown",
        ),
        (traceback("KeyboardInterrupt") + CONTEXT + traceback(OOM), "abort cancelled"),
        (
            traceback("ValueError: Caught ValueError in DataLoader worker process 0.")
            + "Original "
            + traceback("ValueError: could not download the shard", "_worker_loop"),
            "count_and_retry unknown",
        ),
        (traceback("KeyError: Caught KeyError in DataLoader worker process 0."), "abort code"),
    ],
)
def test_chains(log, expected):
    assert outcome(decide(log)) == expected


@pytest.mark.parametrize(
    "survived",
    [
        f"WARNING {MISSING}\n",
        f"Exception ignored in: <function f>\n{traceback(MISSING)}",
        f"Exception in thread Thread-1:\n{traceback(MISSING, '_bootstrap_inner')}",
        traceback(MISSING, "setup") + steps(2),
        traceback(MISSING, "setup") + "falling back to the slow kernel\n",
        traceback(MISSING, "setup") + "building the model\n" * 3,
        "WARNING no fused kernel\n" + traceback(MISSING, "setup"),
        traceback(MISSING) + steps(3),
        traceback(MISSING) + "".join(f"Epoch: [0][{n}/500] Time 0.3\n" for n in range(3)),
        traceback(MISSING, "main") + "processed a shard\n" * 5,
        "ERROR:root:no plots\n" + traceback(MISSING) + "processed a shard\n" * 5,
        "job.sh: line 2: nvcc: command not found\n",
        "libfoo.so: cannot open shared object file\n" + "working\n" * 200,
        ECC + "\n" + steps(3),
        PREEMPTED + "\n" + steps(30),
        traceback(BUG) + FAILED + BANNER,
        traceback(ECC) + FAILED + steps(3),
    ],
)
def test_what_was_survived_is_not_blamed(survived):
    assert outcome(decide(survived + HANG)) == "count_and_retry hang"


def test_a_kill_after_a_caught_error_is_no_abort():
    assert outcome(decide(traceback(MISSING, "setup"), exit_code=-9)) == "count_and_retry unknown"
    assert outcome(decide(traceback(MISSING, "setup"), exit_code=1)) == "abort config"


@pytest.mark.parametrize("pod", ["", "[pod/train-0/main] "])
def test_a_few_steps_of_another_rank_prove_nothing(pod):
    log = prefixed(f"{pod}[rank1]: ", traceback(BUG)) + prefixed(f"{pod}[rank0]: ", steps(8))
    assert outcome(decide(log)) == "abort code"


def test_one_nodes_log_after_anothers_is_no_new_attempt():
    second = "W0301 10:00:01.000000 7 run.py:1] " + BANNER + steps(5) + traceback(RESET)
    assert outcome(decide(traceback(BUG) + FAILED + second)) == "abort code"


def test_a_signal_explains_only_the_errors_after_it():
    signal, error = "WARNING Received 15 death signal\n", traceback("KeyError: 'a'")
    assert outcome(decide(signal + error)) == "count_and_retry unknown"
    assert outcome(decide(prefixed("[rank1]: ", error) + signal)) == "abort code"


def test_a_death_hours_later_is_another_attempts():
    second = traceback(RESET) + FAILED
    assert (
        outcome(decide(traceback(BUG) + FAILED + second.replace("10:00", "10:30"))) == "abort code"
    )
    assert decide(traceback(BUG) + FAILED + second.replace("0301", "0302")).category == "network"


def test_an_interrupt_explains_the_errors_just_after_it():
    interrupt, error = (
        "KeyboardInterrupt\n",
        traceback("UnpicklingError: pickle data was truncated"),
    )
    assert outcome(decide(interrupt + error)) == "abort cancelled"
    assert outcome(decide(interrupt + "working\n" * 300 + error)) == "count_and_retry data"


def test_a_mere_mention_of_preemption_frees_no_bug():
    assert decide("INFO job 12 preempted by job 14\n" + traceback(BUG)).verdict == "count_and_retry"


def test_a_plain_bug_well_after_a_preemption_is_neither_free_nor_fatal():
    assert decide(f"{PREEMPTED}\n{traceback(MISSING)}").verdict == "retry"
    rerun = f"{PREEMPTED}\nStarting\nLoading the checkpoint\n{traceback(MISSING)}"
    assert decide(rerun).verdict == "count_and_retry"
    assert (
        decide(PREEMPTED.replace("JOB 7", "STEP 7.0") + "\n" + rerun).verdict == "count_and_retry"
    )


def test_a_hardware_error_frees_no_plain_bug_after_it():
    assert decide(traceback(ECC, "probe") + traceback(MISSING)).verdict == "count_and_retry"


def test_a_process_that_went_on_and_was_killed_outlived_its_traceback():
    assert decide(traceback(MISSING) + "working\n" * 9, exit_code=-9).verdict == "count_and_retry"


def test_a_harmless_line_hides_no_traceback_before_it():
    assert outcome(decide(traceback(BUG) + "wandb: Network error (ReadTimeout)")) == "abort code"


def test_a_cause_outlasts_a_flood_of_symptoms():
    flood = "".join(f"[rank{rank}]: {RESET}\n" for rank in range(1, 5001))
    decision = decide(flood + prefixed("gpu-3: [rank0]: ", traceback(ECC)) + flood)
    assert (outcome(decision), decision.exclude_hosts) == ("retry hardware", ("gpu-3",))
    assert decision.followers == 5000


def test_a_rule_sees_what_was_survived_only_if_it_asks():
    def seen(sees, log):
        rule = Rule(id="licence", category="config", pattern="licence expired", sees=sees)
        return decide(log, Policy(rules=[rule])).rule == "licence"

    logs = ["licence expired", "WARNING licence expired", "licence expired\n" + steps(3)]
    assert [seen("fatal", log) for log in logs] == [True, False, False]
    assert [seen("warnings", log) for log in logs] == [True, True, False]
    assert [seen("survived", log) for log in logs] == [True, True, True]
