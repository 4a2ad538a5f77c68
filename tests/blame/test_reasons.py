"""A decision tells the operator why, and why each other finding lost."""

import re

import pytest
from samples import BUG, ECC, HANG, MISSING, OOM, PREEMPTED, decide, traceback

from failclass import Failure, Policy, Rule, classify

IMPORT, MEMORY, KILL = Failure(log=MISSING), Failure(log=OOM), Failure(exit_code=-9)
KEY = Failure(log=traceback("KeyError: 'a'"))
PROBE = Failure(phase="probe", consecutive=1)
MINE = Rule(id="mine", category="code", pattern="No module")
SECOND = Rule(id="second", category="code", pattern="unsupported operand")
LIVES = [
    ([IMPORT], None, "cause"),
    ([Failure(reason="CANCELLED")], None, "cause"),
    ([IMPORT], Policy(rules=[MINE]), "cause"),
    ([MEMORY], None, "cause"),
    ([Failure(log=ECC)], None, "cause"),
    ([Failure(preempted=True)], Policy(count_preemption=True), "cause"),
    ([KILL], None, "doubt"),
    ([KEY], None, "second_chance"),
    ([IMPORT], Policy(abort_after={"config": 2}), "second_chance"),
    ([Failure(log=HANG)] * 3, None, "patience"),
    ([KEY] * 2, None, "repeat"),
    ([KILL] * 6, None, "budget"),
    ([Failure(log=ECC)] * 2, Policy(free_retries={"other": 1}), "no_free_retries"),
    ([PROBE], None, "probe"),
]


def last_decision(failures, policy):
    decision = None
    for failure in failures:
        decision = classify(failure, policy, decision and decision.history)
    return decision


def test_each_way_to_a_verdict_has_its_basis_and_a_reason_of_its_own():
    decisions = [last_decision(failures, policy) for failures, policy, _ in LIVES]
    assert [decision.basis for decision in decisions] == [basis for *_, basis in LIVES]
    assert len({decision.reason for decision in decisions} - {""}) == len(LIVES)


@pytest.mark.parametrize(
    ("failures", "policy", "numbers"),
    [
        ([MEMORY] * 2, Policy(max_failures=7), {"2", "7"}),
        ([MEMORY] * 4, Policy(abort_after={"memory": 4}), {"4"}),
        ([KILL] * 3, Policy(max_failures=2), {"2"}),
        ([Failure(log=HANG)], Policy(patience={"hang": 2400}), {"40"}),
        ([PROBE], Policy(probe_threshold=9), {"1", "9"}),
    ],
)
def test_a_reason_gives_the_numbers_that_decide(failures, policy, numbers):
    assert numbers <= set(re.findall(r"\d+", last_decision(failures, policy).reason))


def test_a_failed_probe_keeps_the_bad_hosts_out():
    history = decide(ECC, host="n1").history
    assert classify(PROBE, Policy(probe_threshold=3), history).exclude_hosts == ("n1",)


def test_each_way_to_lose_has_an_explanation_of_its_own():
    contests = [
        (OOM, "WARNING " + MISSING, None),
        (PREEMPTED, OOM, None),
        (OOM, traceback("KeyError: 'a'"), None),
        (OOM, HANG, None),
        (HANG, traceback("widget.Jam: stuck"), None),
        (MISSING, BUG, Policy(rules=[MINE, SECOND], catalog=False)),
        (MISSING, "NameError: name 'a' is not defined", None),
        (OOM, MISSING, None),
    ]
    whys = set()
    for winner, loser, policy in contests:
        [lost] = classify([Failure(log=winner), Failure(log=loser)], policy).alternatives
        assert lost.evidence.text in loser
        whys.add(lost.why)
    assert len(whys - {""}) == len(contests)


def test_an_error_that_was_survived_is_not_doubted():
    assert decide(f"WARNING {MISSING}\n{OOM}").doubted is None


def test_the_same_words_from_another_function_or_rule_are_another_failure():
    log = traceback("KeyError: 'a'")
    first = decide(log).fingerprint
    assert decide(log.replace("in step", "in evaluate")).fingerprint != first
    mine = Rule(id="mine", category="code", exception="KeyError")
    assert decide(log, Policy(rules=[mine])).fingerprint != first


def test_a_full_history_forgets_the_rarest_failure():
    policy, history = Policy(max_failures=None), None
    for word in ["often", "often", *"abcdefghijkl", "often"]:
        decision = classify(Failure(log=traceback(f"widget.Jam: {word}")), policy, history)
        history = decision.history
    assert decision.basis == "repeat"
