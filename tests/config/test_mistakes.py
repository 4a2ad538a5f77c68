"""An operator makes an ordinary mistake in a rule, is told how to fix it, and does."""

import re

import attrs
import pytest
from samples import decide, traceback

from failclass import Failure, Policy, Rule, classify, load_patterns
from failclass._check.check import check_rules
from failclass.testing import _assertions, check_policy

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def check(monkeypatch):
    """The laws take seconds, and have their own tests."""
    monkeypatch.setattr(_assertions, "WAIVABLE_LAWS", ())
    return lambda *rules, **keys: check_policy(Policy(rules=rules, **keys))


@pytest.mark.parametrize(
    "fields",
    [
        {"pattern": r"license \d+ expired", "matches": "licence 7 expired"},
        {"pattern": {"regex": r"license \d+ expired", "example": "licence 7 expired"}},
    ],
)
def test_a_regex_misses_its_own_example(check, fields):
    rule = Rule(id="acme.licence", category="config", **fields)
    with pytest.raises(AssertionError, match=r"does not match .*\n +To fix: its `pattern`"):
        check(rule)
    check(attrs.evolve(rule, pattern=r"licence \d+ expired"))


@pytest.mark.parametrize(
    ("fields", "fix"),
    [
        ({"exit_code": 3}, "its `exit_code` rules the example out"),
        ({"exception": "OSError"}, "its `exception` rules the example out"),
        ({"matches": "WARNING no seat"}, 'sees = "survived"'),
    ],
)
def test_a_careless_example_of_a_sound_rule_only_warns(check, fields, fix):
    rule = Rule(id="a", category="config", pattern="no seat", **{"matches": "no seat"} | fields)
    with pytest.warns(UserWarning, match=fix):
        check(rule)


def test_a_pattern_file_whose_lines_overlap_only_warns(check, tmp_path):
    (tmp_path / "fatal.txt").write_text("slot is dead\nthe last slot is dead\n")
    with pytest.warns(UserWarning, match="is shadowed by"):
        check(*load_patterns(tmp_path / "fatal.txt"))


@pytest.mark.parametrize(
    ("typo", "meant"),
    [("RuntimError", "RuntimeError"), ("KeyErorr", "KeyError"), ("OsError", "OSError")],
)
def test_an_exception_is_mistyped(check, typo, meant):
    rule = Rule(id="acme.licence", category="config", exception=typo, pattern="no seat")
    with pytest.warns(UserWarning, match=f"'{typo}' looks like a typo of '{meant}'"):
        check(rule)
    check(attrs.evolve(rule, exception=meant))
    check(attrs.evolve(rule, matches=traceback(f"{typo}: no seat")))


def test_the_jobs_own_exceptions_are_no_typos(check):
    names = ["LicenceError", "QuotaError", "acme.errors.Jam", "httpx.ConnectError"]
    check(Rule(id="a", category="config", exception=names))


@pytest.mark.parametrize(
    "fields",
    [
        {"exception": "KeyboardInterrupt"},
        {"exit_code": "129-143"},
        {"exit_code": "SIGTERM"},
        {"pattern": "CANCELLED AT", "first": True},
    ],
    ids=str,
)
def test_a_rule_restarts_a_cancelled_job(check, fields):
    rule = Rule(id="acme.spot", category="preemption", capped=True, **fields)
    with pytest.warns(UserWarning, match="acme.spot: restarts a job that a person cancelled"):
        check(rule)
    if rule.exit_code:
        check(attrs.evolve(rule, role="symptom"))


def test_a_site_whose_scheduler_sends_sigint_says_that_it_means_it(check):
    rule = Rule(id="acme.kill", category="preemption", capped=True, exception="KeyboardInterrupt")
    with pytest.warns(UserWarning, match="If this is meant, add .* to disable") as caught:
        check(rule)
    check(rule, disable=re.findall(r"'(cancelled\.[\w-]+)'", str(caught[0].message)))


def attempts_until_abort(rule):
    failure, history = Failure(log=traceback("KeyError: 'lr'"), exit_code=75), None
    for number in range(1, 100):
        decision = classify(failure, Policy(rules=[rule]), history)
        if decision.verdict == "abort":
            return number
        history = decision.history
    return None


def test_a_preemption_rule_has_no_cap(check):
    rule = Rule(id="acme.drained", category="preemption", exit_code=75)
    assert attempts_until_abort(rule) is None
    with pytest.warns(UserWarning, match="no cap.* Set capped = true"):
        check(rule)
    assert "no cap" in check_rules(Policy(rules=[rule])).notes[-1]
    capped = attrs.evolve(rule, capped=True)
    assert attempts_until_abort(capped) <= 16
    check(capped)
    check(attrs.evolve(rule, exit_code=(), reason="Drained"))
    check(rule, waive="bounded")


def test_a_broken_law_says_how_to_fix_the_rule():
    rule = Rule(id="acme.killed", category="hardware", exit_code="SIGKILL")
    with pytest.raises(AssertionError, match=r'To fix: .*role = "symptom"'):
        check_policy(Policy(rules=[rule]), laws="noise_proof", examples=1)
    check_policy(Policy(rules=[attrs.evolve(rule, role="symptom")]), laws="noise_proof", examples=1)


def test_a_shadowed_rule_is_told_to_move_up():
    wide = Rule(id="wide", category="data", pattern="seat", matches="bad seat")
    narrow = Rule(id="narrow", category="config", pattern="no seat", matches="no seat")
    [fix] = check_rules(Policy(rules=[wide, narrow])).fixes
    assert fix.startswith("narrow: move it above wide")
    assert check_rules(Policy(rules=[narrow, wide])).problems == []


def test_a_rule_that_the_platform_outranks_is_told_to_go_first():
    failure = Failure(reason="NODE_FAIL")
    rule = Rule(id="a", category="network", reason="NODE_FAIL", matches=[failure])
    [fix] = check_rules(Policy(rules=[rule])).fixes
    assert "set first = true" in fix
    assert (
        decide(None, Policy(rules=[attrs.evolve(rule, first=True)]), reason="NODE_FAIL").rule == "a"
    )
