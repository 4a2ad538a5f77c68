"""Each clause of `explains`, on several sources: what it drops, and what it leaves."""

import pytest
from samples import ECC, HANG, MISSING, OOM, RESET, decide, fail_fast, outcome, prefixed, traceback

from failclass import Failure, Policy, Rule

BUSY = "RuntimeError: CUDA-capable device(s) is/are busy or unavailable"
DISK = "OSError: [Errno 28] No space left on device"
CRASH = "RuntimeError: CUDA error: an illegal memory access was encountered"
JAM = "widget.Jam: stuck"


def log(*errors, **facts):
    return Failure(log="".join(map(traceback, errors)), **facts)


def both_ways(*failures, policy=None):
    decision = fail_fast(failures, policy)
    assert decision == fail_fast(failures[::-1], policy)
    return decision


@pytest.mark.parametrize(
    ("failures", "expected", "why"),
    [
        ([log(RESET, rank=0), log(JAM, rank=1)], "count_and_retry unknown", "another one has died"),
        ([Failure(log=HANG, rank=0), log(JAM, rank=1)], "count_and_retry unknown", "has died"),
        ([log(CRASH), Failure(exit_code=-9)], "count_and_retry crash", "names no cause"),
        ([Failure(reason="TIMEOUT"), Failure(preempted=True)], "retry preemption", "preempted the"),
        ([log(ECC, ended=100), log(OOM, ended=102.5)], "retry hardware", "ended earlier"),
        ([log(ECC), log(BUSY)], "retry hardware", "known to be broken"),
        ([log(ECC, DISK)], "retry hardware", "after a fault"),
        ([log(OOM, MISSING)], "count_and_retry memory", "after a fault"),
        ([log("KeyboardInterrupt", DISK)], "abort cancelled", "after a cancel"),
    ],
)
def test_an_effect_is_dropped_and_the_explanation_says_why(failures, expected, why):
    decision = both_ways(*failures)
    assert (outcome(decision), "not certain" in decision.reason) == (expected, False)
    assert why in decision.alternatives[0].why


@pytest.mark.parametrize(
    "failures",
    [
        [log("KeyError: 1"), Failure(exit_code=-9)],
        [Failure(reason="TIMEOUT"), Failure(reason="Evicted")],
        [log(ECC, ended=100), log(OOM, ended=102)],
        [log(ECC, ended=100), log(OOM)],
        [log(ECC), log(DISK)],
        [Failure(log=traceback(ECC)), Failure(log="\n" * 20 + traceback(DISK))],
        [
            Failure(
                log=prefixed("[rank0]: ", traceback(ECC)) + prefixed("[rank1]: ", traceback(DISK))
            )
        ],
        [
            Failure(
                log=prefixed("(A pid=1) ", traceback(ECC))
                + prefixed("(B pid=2) ", traceback(MISSING))
            )
        ],
        [
            Failure(
                log=prefixed("(A pid=1) ", traceback(MISSING))
                + prefixed("(B pid=2) ", traceback(OOM))
            )
        ],
    ],
    ids=range(9),
)
def test_verdicts_that_nothing_explains_disagree(failures):
    decision = both_ways(*failures)
    assert (decision.verdict, decision.basis) == ("count_and_retry", "doubt")
    assert "nothing shows which came first" in decision.reason


def test_a_ranks_own_lost_connection_is_no_effect_of_its_next_error():
    assert both_ways(log(RESET, JAM, rank=1)).category == "network"


def test_the_most_telling_symptom_is_shown_whoever_ended_first():
    assert both_ways(log(RESET, ended=100), Failure(log=HANG, ended=700)).category == "hang"


def test_among_equals_the_earliest_is_shown():
    assert both_ways(log(OOM, rank=0, ended=101), log(OOM, rank=1, ended=100)).evidence.rank == 1
    assert both_ways(log(OOM), log(OOM, rank=1)).evidence.rank == 1
    assert both_ways(log(OOM, rank=2), log(OOM, rank=1)).evidence.rank == 1


def test_an_exit_code_of_zero_clears_a_process_only_if_another_failed():
    assert both_ways(log(MISSING, exit_code=0)).verdict == "abort"
    assert both_ways(log(MISSING, exit_code=0), Failure(exit_code=-11)).category == "crash"
    assert both_ways(Failure(preempted=True, exit_code=0), log(RESET)).verdict == "retry"


def test_a_source_is_cut_short_without_losing_a_verdict():
    rules = [
        Rule(id=f"r{n}", category="code", role="fallback", pattern=f"word{n}x") for n in range(9)
    ]
    rules.append(Rule(id="last", category="data", role="fallback", pattern="the end"))
    text = "".join(f"word{n}x\n" for n in range(9)) + "the end\n"
    assert both_ways(Failure(log=text), policy=Policy(rules=rules)).rule == "last"


def test_the_policy_can_change_the_verdict_for_no_evidence():
    assert both_ways(Failure(), policy=Policy(verdicts={"unknown": "abort"})).verdict == "abort"


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        ("RuntimeError: [gloo] Connection closed by peer", OOM, "count_and_retry memory"),
        (OOM, "ray.train.PreemptionError: stopped", "retry preemption"),
        ("KeyError: 1", MISSING, "abort config"),
        (JAM, "KeyError: 1", "abort code"),
        (
            "KeyError: 1",
            "ProcessExitedException: terminated with signal SIGKILL",
            "count_and_retry unknown",
        ),
    ],
)
def test_the_most_telling_exception_speaks_for_its_chain(inner, outer, expected):
    cause = "\nThe above exception was the direct cause of the following exception:\n\n"
    assert outcome(fail_fast(Failure(log=traceback(inner) + cause + traceback(outer)))) == expected


def test_an_unknown_exception_explains_only_a_lost_connection_or_a_hang():
    unknown = Failure(log=traceback("widget.Jam: stuck"), rank=0)
    stopped = Failure(exit_code=-9, rank=1, stopped_for="hang")
    assert fail_fast([unknown, stopped]).category == "hang"


@pytest.mark.parametrize(
    ("role", "labels", "winner"),
    [("symptom", {}, "mine"), ("symptom", {"team": "a"}, "memory"), ("harmless", {}, "unknown")],
)
def test_my_weaker_rule_hides_the_catalog_only_where_it_holds(role, labels, winner):
    mine = Rule(id="mine", category="network", role=role, pattern="out of memory", labels=labels)
    decision = decide(traceback(OOM), Policy(rules=[mine]))
    assert winner in (decision.rule, decision.category)


def test_my_harmless_rule_hides_only_my_later_rules():
    harmless = Rule(id="fine", role="harmless", category="unknown", pattern="jam")
    mine = Rule(id="mine", category="code", pattern="jam")
    assert decide("jam", Policy(rules=[harmless, mine])).rule is None
    assert decide("jam", Policy(rules=[mine, harmless])).rule == "mine"


@pytest.mark.parametrize(
    ("first", "category"),
    [("RuntimeError: the step failed", "memory"), ("ValueError: bad", "memory"), (ECC, "hardware")],
)
def test_a_cause_on_a_messages_later_line_speaks_unless_the_first_line_names_one(first, category):
    assert (
        decide(traceback(f"{first}\n  CUDA out of memory. Tried to allocate")).category == category
    )
