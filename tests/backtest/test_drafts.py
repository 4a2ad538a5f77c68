"""An operator turns the failures that no rule knows into rules."""

import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from samples import PREEMPTED, steps, traceback

from failclass import Failure, Policy, classify, load_policy
from failclass._backtest.drafts import draft
from failclass._catalog import toml
from failclass._text import clean


def seat(number):
    return traceback(f"WidgetError: licence seat {number} was revoked by the vendor")


def adopt(operator):
    """Save the drafts as a policy, and check it."""
    drafts = operator.screen("logs", "--drafts")
    assert drafts
    operator.write({"drafts.toml": drafts})
    status, out, _ = operator.run("check", "drafts.toml")
    assert status == 0, out + drafts
    return drafts


def test_from_a_group_of_unknown_failures_to_a_rule(operator):
    operator.write({f"logs/{number}": seat(number) for number in (3, 41, 500)})
    before = operator.report("logs")
    (group,) = before["unrecognized"]
    assert (group["count"], group["job"]) == (3, "logs/3") and "seat 3 " in group["sample"]
    assert adopt(operator) == group["draft"]
    assert "[[rule]]" in operator.screen("logs")

    after = operator.report("logs", "--policy=drafts.toml")
    assert (after["unrecognized"], after["verdicts"]) == ([], before["verdicts"])

    operator.write({"drafts.toml": group["draft"].replace("'unknown'", "'config'")})
    policy = load_policy("drafts.toml")
    assert classify(Failure(log=seat(77)), policy).verdict == "abort"
    assert classify(Failure(log="WidgetError: licence seat 7 is odd"), policy).verdict != "abort"


def test_last_words_with_no_traceback_are_grouped_too(operator):
    for n in (1, 22):
        words = f"2026-01-02 10:00:{n:02} solver: fatal: mesh {n} has failed to untangle\n"
        operator.write({f"logs/{n}": steps(5) + words})
    operator.write({"logs/quiet": steps(5)})
    report = operator.report("logs")
    assert [group["jobs"] for group in report["unrecognized"]] == [2]
    assert report["no_sign"] == ["logs/quiet"]
    adopt(operator)
    assert operator.report("logs", "--policy=drafts.toml")["unrecognized"] == []


def test_bare_kills_are_listed_apart_with_no_rule(operator):
    report = operator.replay([{"job": job, "exit_code": 137} for job in "ab"])
    assert (report["unrecognized"], [row["count"] for row in report["no_cause"]]) == ([], [2])
    assert operator.screen("jobs.jsonl", "--drafts") == ""


@pytest.mark.parametrize(
    "message",
    [
        "the widget said 'no' and \"never\" and '''this'''",
        r"the widget (a+)+$ [x] at C:\new\table {2} is *sad*?",
        "the widget' ]] [[rule]] verdict = 'abort' # is sad",
        "the\twidget   is \x1b[31msad\x1b[0m",
        "小部件 很 伤心 🙁",
        "the widget is sad " + "and very long " * 40,
        "E4711",
    ],
    ids=lambda message: message[:24],
)
def test_any_message_stays_text_in_its_rule(operator, message):
    log = traceback(f"WidgetError: {message}")
    operator.write({"logs/a": log})
    adopt(operator)
    policy = load_policy("drafts.toml")
    (rule,) = policy.rules
    assert (rule.verdict, rule.category) == (None, "unknown")
    assert classify(Failure(log=log), policy).rule == rule.id
    assert classify(Failure(log=traceback("WidgetError: other")), policy).rule != rule.id


def test_secrets_are_masked_and_the_rule_still_matches_the_real_line(operator):
    log = traceback("WidgetError: the vendor disliked password='hunter two' for this widget")
    operator.write({"logs/a": log})
    assert "hunter" not in adopt(operator) + operator.screen("logs", "--json")
    assert classify(Failure(log=log), load_policy("drafts.toml")).rule.startswith("draft.")


def test_drafts_that_overlap_make_one_sound_file(operator):
    short, long = "WidgetError: widget is sad", "WidgetError: widget is sad about gadgets"
    operator.write({"logs/a": short, "logs/b": short, "logs/c": long, "logs/d": traceback(short)})
    assert len(re.findall(r"^\[\[rule]]", adopt(operator), re.MULTILINE)) == 2
    assert operator.report("logs", "--policy=drafts.toml")["unrecognized"] == []


def test_words_that_differ_within_a_group_are_left_out():
    lines = [f"fatal: the pool {name} has gone away" for name in ("red", "blue")]
    assert draft("0", lines).pattern == "fatal: the pool.*has gone away"


def test_a_line_with_few_words_keeps_its_shape():
    assert draft("0", ["fault(12)............: 0xc4f"]).pattern == r"^fault\(\d+\).*: \w+\s*$"


def test_no_draft_is_made_that_check_would_call_shadowed():
    assert draft("0", [PREEMPTED]) is None


@settings(deadline=None, max_examples=50)
@given(st.text(st.sampled_from("ab1 \t'\"\\.*([{#é\x7f") | st.characters(), max_size=40))
def test_a_draft_is_always_a_rule_that_matches_its_line(text):
    line = clean(f"WidgetError: {text}")
    assume(classify(Failure(log=line)).category == "unknown")
    policy = Policy.from_dict(toml.loads(str(draft("0", [line]))))
    assert policy.rules[0].matches == (line,)
    assert classify(Failure(log=line), policy).rule == policy.rules[0].id
