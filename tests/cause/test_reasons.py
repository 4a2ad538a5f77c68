"""A decision tells the operator why, and why each other finding lost."""

import pytest
from samples import BUG, ECC, HANG, MISSING, OOM, PREEMPTED, decide, steps, traceback

from failclass import Failure, Policy, Rule, classify

IMPORT, MEMORY, KILL = Failure(log=MISSING), Failure(log=OOM), Failure(exit_code=-9)
LATE = Failure(log=steps(200) + traceback("KeyError: 'a'"))
UNKNOWN = Failure(log=traceback("widget.Jam: stuck"))
PROBE = Failure(phase="probe", consecutive=1)
MINE = Rule(id="mine", category="code", pattern="No module")
SECOND = Rule(id="second", category="code", pattern="unsupported operand")
PATIENT = Policy(abort_after={"config": 2})


@pytest.mark.parametrize(
    ("failures", "policy", "basis", "reason"),
    [
        ([IMPORT], None, "cause", "a restart would fail the same way"),
        ([Failure(reason="CANCELLED")], None, "cause", "the job was stopped on purpose"),
        ([IMPORT], Policy(rules=[MINE]), "cause", "your policy aborts on this"),
        ([MEMORY], Policy(verdicts={"memory": "abort"}), "cause", "your policy aborts on this"),
        ([IMPORT], PATIENT, "second_chance", "this policy waits for a bug to come back; "),
        ([IMPORT] * 2, PATIENT, "repeat", "the same failure has now ended 2 attempts"),
        ([LATE] * 2, None, "repeat", "the same error came back after its second chance"),
        ([MEMORY] * 3, None, "repeat", "the same failure has now ended 3 attempts"),
        ([MEMORY], None, "cause", "a restart may help (counted restart 1 of 3)"),
        ([MEMORY], Policy(max_failures=None), "cause", "a restart may help (counted restart 1)"),
        ([KILL] * 4, None, "budget", "the failure budget is spent (max_failures is 3)"),
        ([UNKNOWN] * 2, None, "doubt", "if the same error ends the job again, it will be aborted"),
        ([Failure(log=ECC)], None, "cause", "the job is not at fault, so the restart is free"),
        (
            [Failure(log=ECC)] * 2,
            Policy(free_retries={"other": 1}),
            "no_free_retries",
            "no free retry is left (1 allowed in a streak)",
        ),
        (
            [Failure(preempted=True)],
            Policy(count_preemption=True),
            "cause",
            "this policy counts preemptions",
        ),
        ([PROBE], Policy(probe_threshold=3), "probe", "a health probe failed (1 of 3)"),
    ],
)
def test_the_reason(failures, policy, basis, reason):
    decision = None
    for failure in failures:
        decision = classify(failure, policy, decision and decision.history)
    assert decision.basis == basis
    assert reason in decision.reason


def test_a_failed_probe_keeps_the_bad_hosts_out():
    history = decide(ECC, host="n1").history
    assert classify(PROBE, Policy(probe_threshold=3), history).exclude_hosts == ("n1",)


@pytest.mark.parametrize(
    ("winner", "loser", "policy", "why"),
    [
        (OOM, "WARNING " + MISSING, None, "the job survived it"),
        (PREEMPTED, OOM, None, "the platform's word and your own rules go before"),
        (OOM, traceback("KeyError: 'a'"), None, "says less than a known message"),
        (OOM, HANG, None, "it is a symptom"),
        (HANG, traceback("widget.Jam: stuck"), None, "it names no cause"),
        (MISSING, BUG, Policy(rules=[MINE, SECOND], catalog=False), "an earlier rule of yours"),
        (MISSING, "NameError: name 'a' is not defined", None, "it agrees"),
        (OOM, MISSING, None, "the more careful verdict wins"),
    ],
    ids=range(8),
)
def test_why_a_finding_lost(winner, loser, policy, why):
    decision = classify([Failure(log=winner), Failure(log=loser)], policy)
    assert why in decision.alternatives[0].why


def test_an_error_that_was_survived_is_not_doubted():
    assert decide(f"WARNING {MISSING}\n{OOM}").doubted is None


def test_the_same_words_from_another_function_or_rule_are_another_failure():
    log = traceback("KeyError: 'a'")
    first = decide(log).fingerprint
    assert decide(log.replace("model.py", "net.py").replace("12", "99")).fingerprint == first
    assert decide(log.replace("in step", "in evaluate")).fingerprint != first
    mine = Rule(id="mine", category="code", exception="KeyError")
    assert decide(log, Policy(rules=[mine])).fingerprint != first


def test_a_full_history_forgets_the_rarest_failure():
    policy, history = Policy(max_failures=None), None
    for word in ["often", "often", *"abcdefghijkl", "often"]:
        decision = classify(Failure(log=traceback(f"widget.Jam: {word}")), policy, history)
        history = decision.history
    assert decision.basis == "repeat"
