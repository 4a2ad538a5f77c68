"""What an operator's launcher can tell failclass, and act on."""

import json

import pytest
from samples import BUG, ECC, OOM, RESET, TYPO, decide, outcome, steps, traceback

from failclass import Basis, Failure, Policy, Rule, classify

KEY = Failure(log=traceback("KeyError: 'lr'"), rank=2, exit_code=1)
PLAIN = Failure(log=traceback(TYPO), rank=2, exit_code=1)


def life(failures, policy=None, **facts):
    decision = None
    for failure in failures:
        decision = classify(failure, policy, decision and decision.history, **facts)
    return decision


def test_my_launcher_kills_the_peers_of_a_rank_that_hit_a_bug():
    peers = [Failure(exit_code=-9, rank=rank, stopped_for="peer") for rank in (0, 1)]
    peers.append(Failure(log=traceback(OOM), rank=3, stopped_for="peer"))
    decision = classify([*peers, PLAIN])
    assert (outcome(decision), decision.evidence.rank, decision.followers) == ("abort code", 2, 3)


def test_a_stopped_peers_error_blames_no_one_but_its_preemption_holds():
    peer = Failure(log=traceback(BUG), stopped_for="peer")
    assert classify([Failure(log=traceback(RESET)), peer]).category == "network"
    assert classify([KEY, Failure(reason="NODE_FAIL", stopped_for="peer")]).verdict == "retry"
    notice = Failure(log="srun: error: Node failure on n1", stopped_for="peer")
    assert classify([KEY, notice]).verdict == "retry"


def test_i_did_not_say_so_and_am_still_shown_the_error_and_my_own_reason():
    text = str(classify([Failure(exit_code=-9, rank=0, reason="gang restart"), KEY]))
    for part in ("count_and_retry", "KeyError: 'lr' (rank 2", "'gang restart'", "stopped_for"):
        assert part in text


@pytest.mark.parametrize(
    ("log", "category"),
    [
        (steps(3), "hang"),
        ("Killed", "hang"),
        (traceback("KeyboardInterrupt"), "hang"),
        (traceback(RESET), "hang"),
        (traceback(OOM), "memory"),
    ],
)
def test_my_watchdog_kills_a_job_that_hangs(log, category):
    decision = decide(log, exit_code=-9, stopped_for="hang")
    assert (decision.verdict, decision.category) == ("count_and_retry", category)
    assert "OOM killer" not in decision.hint


@pytest.mark.parametrize(
    "facts",
    [
        {"log": "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T10:00:00 ***"},
        {"reason": "CANCELLED by 1000"},
        {"log": traceback("NameError: name 'a' is not defined") + "using the slow path\n"},
        {"log": traceback("AttributeError: 'NoneType' object has no attribute 'save'")},
    ],
    ids=["scancel", "its state", "an error that it outlived", "its signal handler"],
)
def test_what_my_watchdog_brings_about_is_no_abort(facts):
    assert (
        classify(Failure(exit_code=143, stopped_for="hang", **facts)).verdict == "count_and_retry"
    )


@pytest.mark.parametrize(
    "peer",
    [
        Failure(log=traceback(RESET), exit_code=-9, rank=0, stopped_for="peer"),
        Failure(log=traceback(RESET), exit_code=1, rank=0),
        Failure(exit_code=-9, rank=0),
    ],
)
def test_a_peers_end_does_not_hide_the_culprits_last_words(peer):
    culprit = Failure(log="FATAL: bad shard map\n", exit_code=3, rank=2)
    assert "bad shard map" in str(classify([culprit, peer]))


def test_the_first_complaint_tells_failures_with_one_trailer_apart():
    logs = [f"ERROR: {fault}\nJob failed\n" for fault in ("mount failed", "lease lost")]
    assert len({decide(log, exit_code=2).fingerprint for log in logs}) == 2


def test_a_traced_command_is_never_shown_as_it_may_hold_a_password():
    assert "hunter2" not in str(decide("+ mysql -uroot -phunter2 db\n", exit_code=1))


def test_my_solver_gives_up_in_words_that_no_rule_knows():
    def failure(cell):
        log = f"{steps(3)}solver: mesh is too coarse at cell {cell}\nwall time 3 s\n\n-----\n"
        return Failure(log=log, exit_code=3, rank=1, host="n1", source="1.log")

    decision = classify([Failure(log="all is well", exit_code=1), failure(7)])
    assert (decision.rule, decision.basis) == (None, Basis.DOUBT)
    assert "solver: mesh is too coarse at cell 7" in str(decision)
    assert "rank 1, host n1, 1.log, line 4, exit code 3" in str(decision)
    assert "15 minutes" in decision.reason
    assert life(map(failure, (7, 8, 9)), Policy(max_failures=99)).basis is Basis.REPEAT


@pytest.mark.parametrize(
    "report",
    [
        "srun: error: n1: task 0: Exited with exit code 3\n",
        "failed (exitcode: 3)\n" + "summary\n" * 99,
    ],
)
def test_last_words_stand_before_the_launchers_report(report):
    decision = decide("ERROR the mesh is coarse\n" + report)
    assert (decision.evidence.text, bool(decision.fingerprint)) == ("the mesh is coarse", True)


@pytest.mark.parametrize(
    ("log", "exit_code", "shown"),
    [
        (steps(3), 1, "step 2 loss 0.333"),
        ("cannot find the cache\n" + steps(1), 1, "step 0 loss 1.000"),
        ("No checkpoint found, starting anew", 1, "No checkpoint found, starting anew"),
        ("checks failed: 0", 1, "checks failed: 0"),
        ("response: I cannot do that", 1, "response: I cannot do that"),
        ("WARNING cannot find the cache", 1, "cannot find the cache"),
        ("cannot find the cache", -9, "exit code -9 (SIGKILL)"),
        ("cannot find the cache\nKilled", None, "Killed"),
        ("", 3, "exit code 3"),
    ],
)
def test_progress_and_bare_kills_have_no_fingerprint(log, exit_code, shown):
    decision = decide(log, exit_code=exit_code, rank=4)
    assert (decision.evidence.text, decision.evidence.rank, decision.fingerprint) == (
        shown,
        4,
        None,
    )


LISTED = Policy(rules=[Rule(id="mine", verdict="abort", pattern="slot is dead", host_bound=True)])


@pytest.mark.parametrize(
    ("failures", "policy", "facts", "expected"),
    [
        ([PLAIN], None, {}, ("abort", "cause", 5)),
        ([Failure(log=OOM)], None, {}, ("count_and_retry", "cause", 4)),
        ([Failure(exit_code=-9)], None, {}, ("count_and_retry", "doubt", 4)),
        ([KEY], None, {"progress": 9}, ("count_and_retry", "second_chance", 4)),
        ([Failure(log=OOM)] * 3, None, {}, ("abort", "repeat", 3)),
        ([Failure()] * 6, None, {}, ("abort", "budget", 0)),
        ([Failure()], Policy(max_failures=None), {}, ("count_and_retry", "doubt", None)),
        ([Failure()], Policy(max_attempts=3), {}, ("count_and_retry", "doubt", 1)),
        ([Failure(preempted=True)], Policy(max_attempts=1), {}, ("abort", "max_attempts", 0)),
        ([PLAIN], Policy(max_attempts=1), {}, ("abort", "cause", 0)),
        ([Failure(log=ECC, host="a")], None, {"spare_hosts": 0}, ("retry", "no_spare_hosts", 5)),
        (
            [Failure(log="slot is dead", host="a")],
            LISTED,
            {"spare_hosts": 1},
            ("count_and_retry", "spare_host", 4),
        ),
        ([Failure(log="slot is dead", host="a")], LISTED, {}, ("abort", "cause", 5)),
        ([Failure(phase="probe", consecutive=1)], None, {}, ("retry", "probe", 5)),
        (
            [Failure(log=BUG, phase="restore")],
            Policy(free_retries={"restore": 1}),
            {},
            ("retry", "restore", 5),
        ),
    ],
)
def test_my_program_reads_why_without_parsing_prose(failures, policy, facts, expected):
    decision = life(failures, policy, **facts)
    assert (decision.verdict, decision.basis, decision.failures_left) == expected


def test_each_newly_blamed_host_needs_a_spare():
    two = [Failure(log=ECC, host=host) for host in "ab"]
    assert [classify(two, spare_hosts=n).exclude_hosts for n in (1, 2)] == [("a",), ("a", "b")]
    assert life([two[0], two], spare_hosts=1).exclude_hosts == ("a", "b")


def test_a_doubtful_error_or_a_cancel_uses_no_free_restore():
    policy = Policy(free_retries={"restore": 5})
    doubtful = Failure(log=traceback(BUG) + steps(3), phase="restore")
    assert classify(doubtful, policy).verdict == "count_and_retry"
    assert decide("KeyboardInterrupt", policy, phase="restore").verdict == "abort"


def test_i_route_on_my_rules_tags():
    rule = Rule(
        id="mine", category="storage", pattern="scratch is full", tags=["infra"], resource="disk"
    )
    decision = decide("scratch is full", Policy(rules=[rule]))
    assert (decision.tags, decision.resource) == (("infra",), "disk")


@pytest.mark.parametrize(
    ("failure", "resource"),
    [
        (Failure(log=OOM), "device_memory"),
        (Failure(log="torch.OutOfMemoryError: Allocation on device"), "device_memory"),
        (Failure(reason="OOMKilled"), "host_memory"),
        (MemoryError(), "host_memory"),
        (
            Failure(log="ERROR: This might be caused by insufficient shared memory (shm)."),
            "shared_memory",
        ),
        (OSError(28, "No space left on device"), "disk"),
        (OSError(24, "Too many open files"), "open_files"),
        (RuntimeError("can't start new thread"), None),
        (Failure(reason="TIMEOUT"), "time"),
        (KEY, None),
    ],
)
def test_the_decision_names_what_ran_out(failure, resource):
    assert classify(failure).resource == resource


def test_i_double_the_memory_after_each_oom_until_the_budget_ends():
    gigabytes, decision, tried = 8, None, []
    while not decision or decision.verdict != "abort":
        tried.append(gigabytes)
        history = decision and decision.history
        decision = classify(Failure(reason="OOMKilled"), None, history, setup=f"{gigabytes} GB")
        gigabytes *= 2 if decision.resource == "host_memory" else 1
    assert (tried, decision.basis) == ([8, 16, 32, 64, 128, 256], Basis.BUDGET)
    assert life([Failure(reason="OOMKilled")] * 3, setup="8 GB").basis is Basis.REPEAT


def test_a_new_commit_earns_a_new_second_chance():
    first = classify(KEY, runtime=7200, setup="commit a")
    again = [classify(KEY, None, first.history, runtime=7200, setup=s) for s in (None, "commit b")]
    assert [decision.verdict for decision in again] == ["abort", "count_and_retry"]


def test_probes_that_i_do_not_count_still_end():
    probe = Failure(phase="probe")
    assert [life([probe] * n).teardown for n in (1, 2, 3, 4)] == [False, False, True, False]
    assert life([probe] * 6, Policy(max_attempts=2)).basis is Basis.MAX_ATTEMPTS


def test_the_fullest_history_fits_4_kb():
    counted = dict.fromkeys(["hardware", "code"], "count_and_retry")
    policy, decision = Policy(max_failures=None, verdicts=counted, abort_after={"crash": -1}), None
    for number in range(400):
        word = "".join(chr(97 + int(digit)) for digit in str(number))
        error = ("GPU is lost", "Segmentation fault", "RuntimeError:")[number % 3]
        log = f"Epoch 123456.789012 step 123456789012 loss 1\n{word} {error} " + "é" * 300
        history = decision and decision.history
        facts = {"attempt": f"{number:048}", "setup": "x" * 9999, "runtime": 1e6 / 3, "progress": 0}
        decision = classify(Failure(log=log, host=f"{word}-{'n' * 20}"), policy, history, **facts)
        assert len(json.dumps(decision.history.to_dict())) < 4096


@pytest.mark.parametrize(
    "call", [lambda: Failure(stopped_for="oom"), lambda: classify(KEY, setup=8)]
)
def test_a_wrong_value_is_refused(call):
    with pytest.raises((TypeError, ValueError), match=r"stopped_for must be|setup must be"):
        call()
