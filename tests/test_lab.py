"""The fault lab's recorded logs, replayed; and the lab's own labels and arithmetic."""

import math
import re
import runpy
import subprocess
import sys
from itertools import islice, repeat
from types import SimpleNamespace

import pytest
from lab import TESTS
from lab.cases import label, load, passing, recorded_rounds
from lab.report import (
    ENDLESS,
    LAUNCHERS,
    Step,
    failures,
    kubernetes,
    life,
    report,
    score,
    torchrun,
    with_failclass,
    with_listed_types,
)

from failclass import Category, Verdict

# Passing faults that may be aborted at first sight, and permanent failures that may be free.
# This is an upper bound. Give each its reason.
KNOWN_MISSES = {
    # The program's own text was still being written.
    "module-being-synced",
    "ranks-import-generated-module",
    "release-link-swapped",
    "shared-package-being-upgraded",
    # A Ctrl-C is aborted on purpose, though a restart would succeed.
    "advisory-checks-then-interrupted",
    "lightning-interrupted",
}

each_round = pytest.mark.parametrize("number", recorded_rounds(), ids="round{}".format)


@each_round
def test_no_passing_fault_is_aborted_at_first_sight(number):
    cases = filter(passing, load(number))
    aborted = {c["id"] for c in cases if next(with_failclass(failures(c))).verdict == "abort"}
    assert not aborted - KNOWN_MISSES


@each_round
def test_no_permanent_failure_is_free(number):
    cases = [case for case in load(number) if not passing(case)]
    assert not set(score(cases, with_failclass).free) - KNOWN_MISSES


def test_an_id_names_one_case():
    ids = [case["id"] for number in recorded_rounds() for case in load(number)]
    assert len(ids) == len(set(ids))
    assert KNOWN_MISSES.issubset(ids)


@each_round
def test_the_fixtures_are_labelled_by_their_restarts_and_name_no_real_machine(number):
    for case in load(number):
        attempts = list(islice(failures(case), 2 if "lasts" in case else 1))
        attempts.append((case.get("restart_log", case["log"]), case["restart_exit_code"]))
        assert label(case, *attempts) == case
        for log, _ in attempts:
            assert not re.search(r"(?<![\w/])/(?:root|home|Users)/", log)


def recorded(name, log, restart, kind="bug"):
    return label({"id": name, "kind": kind, "category": "code"}, (log, 1), restart)


def recovers(name, log):
    return recorded(name, log, ("done", 0))


def repeats(name, log, kind="bug"):
    return recorded(name, log, (log, 1), kind)


def test_the_restart_sets_the_label_whatever_the_case_was_meant_to_be():
    assert passing(recovers("a", "NameError: x"))
    assert "abort" not in recovers("a", "NameError: x")["accept"]
    assert repeats("a", "NameError: x")["accept"] == ["abort"]
    assert repeats("a", "NameError: x", "late")["accept"] == ["abort", "count_and_retry"]


def test_a_restart_may_differ_in_its_numbers_and_its_order():
    case = recorded("a", "pid 7 died\npeer gone", ("peer gone\npid 9 died", 1))
    assert (case["best"], case["restart_log"]) == ("abort", "peer gone\npid 9 died")


@pytest.mark.parametrize(
    ("first", "restart"),
    [
        (("done", 0), ("done", 0)),
        (("KeyError: x", 1), ("OSError: disk full", 1)),
        (("", 1), ("", -9)),
    ],
)
def test_attempts_that_prove_nothing_get_no_label(first, restart):
    with pytest.raises(ValueError, match=r"succeeded|differently"):
        label({"id": "a", "kind": "bug"}, first, restart)


def lasts(name, seconds, second=("again", 2), restart=("done", 0)):
    return label({"id": name, "kind": "server", "lasts": seconds}, ("first", 1), second, restart)


def test_a_fault_that_lasts_is_passing_however_its_second_attempt_fails():
    case = lasts("a", 90)
    assert passing(case)
    assert (case["lasts"], case["second_log"], case["second_exit_code"]) == (90, "again", 2)


def test_a_fault_that_lasts_must_hold_for_two_attempts_and_no_more():
    with pytest.raises(ValueError, match="second attempt succeeded"):
        lasts("a", 90, second=("done", 0))
    with pytest.raises(ValueError, match="still failed"):
        lasts("a", 90, restart=("first", 1))


@pytest.mark.parametrize(
    ("case", "later"),
    [
        (recovers("a", "first"), ("first", 1)),
        (lasts("a", 90), ("again", 2)),
        (repeats("a", "first"), ("first", 1)),
        (recorded("a", "first", ("first 2", 1)), ("first 2", 1)),
    ],
)
def test_the_last_log_under_the_fault_stands_for_later_attempts(case, later):
    assert list(islice(failures(case), 3)) == [("first", 1), later, later]


def scripted(*delays, verdict="count_and_retry"):
    """A launcher that restarts after each of these delays, and then aborts."""
    steps = [Step(verdict, delay) for delay in delays]
    return lambda _: [*steps, Step("abort", 999, "code", "code.key")]


def never_stops(_):
    return repeat(Step("retry"))


@pytest.mark.parametrize(
    ("delays", "seconds", "lost"),
    [
        ((), 2, True),
        ((0,), 10, False),
        ((0,), 11, True),
        ((5, 65), 90, False),
        ((5, 64), 90, True),
    ],
)
def test_a_job_is_saved_if_a_restart_reaches_the_fault_when_it_is_over(delays, seconds, lost):
    assert bool(score([lasts("a", seconds)], scripted(*delays)).lost) == lost


@pytest.mark.parametrize(
    ("delays", "lasting", "weight"),
    [((), [2, 20, 90, 300, 900], 1), ((0, 0), [90, 300, 900], 0.6), ((290,), [900], 0.2)],
)
def test_a_fault_with_no_duration_is_tried_at_five(delays, lasting, weight):
    assert score([recovers("a", "x")], scripted(*delays)).lost["a"][:2] == (lasting, weight)


def test_a_launcher_that_never_stops_loses_no_job_and_aborts_none():
    result = score([lasts("a", 900), repeats("b", "x")], never_stops)
    assert (result.lost, result.free, result.stopped_by(2)) == ({}, ["b"], [])
    assert (result.permanent["b"].restarts, result.permanent["b"].aborted_at) == (ENDLESS, math.inf)


@pytest.mark.parametrize(
    ("launcher", "restarts", "aborted_at"),
    [
        (scripted(), 0, 0),
        (scripted(120), 1, 130),
        (scripted(1, 2), 2, 23),
        (torchrun, 3, 30),
        (kubernetes, 6, 690),
    ],
)
def test_a_permanent_failure_is_followed_to_its_abort(launcher, restarts, aborted_at):
    result = score([repeats("a", "x")], launcher)
    lived = result.permanent["a"]
    assert (lived.restarts, lived.aborted_at, result.free) == (restarts, aborted_at, [])
    assert result.stopped_by(restarts + 1) == ["a"]
    assert result.stopped_by(restarts) == []


@pytest.mark.parametrize(
    ("first", "later", "restarts"),
    [
        ("[rank1]: NameError: x\nerrors.ChildFailedError: ", "", 0),
        ("OSError: x", "TypeError: x", 1),
        ("KeyError: 'lr'\nRuntimeError: no", "", 3),
    ],
)
def test_the_list_of_types_reads_each_attempts_last_exception(first, later, restarts):
    case = repeats("a", first) | {"restart_log": later}
    assert life(case, with_listed_types).restarts == restarts


@pytest.mark.parametrize(
    ("launcher", "worked"),
    [("failclass, a new job", 10), ("failclass, a job that had worked for two hours", 7200)],
)
def test_failclass_is_told_each_runtime_and_its_delay_is_waited(monkeypatch, launcher, worked):
    calls = []

    def classify(failure, policy, history, runtime):
        calls.append((failure.log, failure.exit_code, policy, history, runtime))
        verdict = Verdict.ABORT if history else Verdict.COUNT_AND_RETRY
        return SimpleNamespace(
            verdict=verdict, delay=30, category=Category.CODE, rule="r", history="one failure"
        )

    monkeypatch.setattr("lab.report.classify", classify)
    lived = life(lasts("a", 90), LAUNCHERS[launcher])
    assert calls == [("first", 1, None, None, worked), ("again", 2, None, "one failure", 10)]
    assert (lived.aborted_at, lived.steps[-1]) == (40, Step("abort", 30, "code", "r"))


CASES = [
    lasts("blip", 2),
    lasts("outage", 900),
    recovers("undated", "x"),
    repeats("typo", "NameError: x"),
    repeats("key", "KeyError: x"),
    repeats("silent", ""),
]


def test_the_table_gives_each_share_of_its_own_total():
    launchers = {"once": scripted(80), "types": with_listed_types, "always": never_stops}
    lines = report(CASES, launchers).splitlines()
    assert lines[0] == "3 passing faults, 3 permanent failures"
    assert lines[4:] == [
        "| once | 1.4 (47%) | 1.00 | 90 s | 0 (0%) | 3 (100%) | 0 (0%) |",
        "| types | 1.6 (53%) | 1.00 | 0 s | 2 (67%) | 2 (67%) | 0 (0%) |",
        "| always | 0 (0%) | 50.00 | never | 0 (0%) | 0 (0%) | 3 (100%) |",
    ]


def test_the_table_has_no_figure_where_it_has_no_case():
    assert report([], {"a": torchrun}).endswith("| a | - | - | - | - | - | - |")


def test_misses_are_named_with_their_category_and_rule():
    launchers = {"failclass": scripted(80, verdict="retry"), "torchrun": torchrun}
    assert report(CASES, launchers, misses=True).splitlines()[6:] == [
        "",
        "Lost by failclass:",
        "- outage, lasting 900 s: code, code.key",
        "- undated, lasting 300, 900 s: code, code.key",
        "",
        "Retried free by failclass: typo, key, silent",
    ]


@pytest.mark.parametrize(
    ("arguments", "title", "pooled"),
    [
        (["2"], "Round 2", [2]),
        (["3", "1", "3"], "Rounds 1, 3", [1, 3]),
        ([], "Rounds 1, 2, 3", [1, 2, 3]),
    ],
)
def test_the_command_pools_its_rounds(monkeypatch, capsys, arguments, title, pooled):
    monkeypatch.setattr("lab.cases.recorded_rounds", lambda: [1, 2, 3])
    monkeypatch.setattr("lab.cases.load", lambda number: [number])
    monkeypatch.setattr("lab.report.report", lambda cases, misses: (cases, misses))
    monkeypatch.setattr(sys, "argv", ["lab", "report", *arguments, "--misses"])
    monkeypatch.setattr(sys, "path", list(sys.path))
    runpy.run_module("lab", run_name="__main__")
    assert capsys.readouterr().out == f"{title}: {(pooled, True)}\n"


def test_the_command_reports_a_round():
    command = [sys.executable, TESTS / "tools" / "lab", "report", "1"]
    output = subprocess.check_output(command, text=True)
    assert output.startswith("Round 1: ")
    assert all(f"\n| {launcher} | " in output for launcher in LAUNCHERS)
