"""The laws that hold under any policy."""

from __future__ import annotations

import copy
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import attrs
from hypothesis import strategies as st

from .. import _exit_codes
from .._catalog import catalog
from .._classify import classify
from .._decision import Decision
from .._failure import Failure
from .._policy import Policy
from .._rule import Rule
from .._scanner import Scanner
from .._text import ESCAPE
from .._values import Evidence, Findings
from ._noise import lines_of
from ._samples import examples, own_rules, samples
from ._search import Case, Trial
from ._strategies import attempts, lives

_MAX_HISTORY_BYTES = 4096
_CHATTER = "ok\n" * 70
_ABSENT = "no failure holds these words"
# The last two meet most failures but for one condition.
_IDLE_RULES: tuple[dict[str, Any], ...] = (
    {"pattern": _ABSENT, "first": True},
    {"exception": "Exception", "frames": _ABSENT},
    {"pattern": "(?i)error|fail", "labels": {_ABSENT: _ABSENT}, "sees": "survived"},
)


def total(policy: Policy) -> Trial:
    """Any failure gets a decision; no log content raises."""

    def complaint(life: list[Case]) -> str | None:
        for decision in _decisions(life, policy):
            if not isinstance(decision, Decision):
                return f"it gave {decision!r}"
            f"{decision.explain()}{decision.history}".encode()  # A launcher will print these.
        return None

    sweep = [{"life": [{"failure": [failure]}]} for failure in samples(own_rules(policy))]
    return Trial(complaint, st.fixed_dictionaries({"life": lives(policy)}), sweep)


def repeatable(policy: Policy) -> Trial:
    """Equal inputs give an equal decision, unless it warns of a regex time-out."""
    twin = copy.deepcopy(policy)

    def complaint(life: list[Case]) -> str | None:
        first, second = list(_decisions(life, policy)), list(_decisions(copy.deepcopy(life), twin))
        if any(map(_timed_out, first + second)):
            return None
        differences = (_difference("asked again", *p) for p in zip(first, second, strict=True))
        return next(filter(None, differences), None)

    return Trial(complaint, st.fixed_dictionaries({"life": lives(policy)}))


def order_free(policy: Policy) -> Trial:
    """The order of failures, the cutting of a log and the number of polls change nothing."""

    def complaint(life: list[Case], chunk_size: int) -> str | None:
        *earlier, last = life
        history = [None, *(decision.history for decision in _decisions(earlier, policy))][-1]
        facts = {name: value for name, value in last.items() if name != "failure"}
        left = last["failure"]
        at_once = classify(left, policy, history, **facts)
        polled = history
        # Each call about a probe that has no number is one more failed probe.
        polls = 0 if any(f.phase == "probe" and f.consecutive is None for f in left) else len(left)
        for count in range(1, polls):
            polled = classify(left[:count], policy, polled, **facts).history
        scanned = [_scan(failure, policy, chunk_size) for failure in left]
        ways = (
            ("in reverse order", left[::-1], history),
            ("with the first failure last", left[1:] + left[:1], history),
            ("in chunks", scanned, history),
            ("in growing calls", left, polled),
        )
        for how, given, before in ways:
            if difference := _difference(how, at_once, classify(given, policy, before, **facts)):
                return difference
        return None

    # Equal evidence from two sources is where the order of arrival could break a tie.
    swept = [*samples(own_rules(policy)), *examples(catalog().rules)[::8]]
    twins = [[failure, attrs.evolve(failure, phase="restore")] for failure in swept]
    twins.append([Failure(), Failure(phase="probe", consecutive=1)])
    sweep = [{"life": [{"failure": left, "attempt": 1}], "chunk_size": 1} for left in twins]
    cases = {"life": lives(policy), "chunk_size": st.integers(1, 64)}
    return Trial(complaint, st.fixed_dictionaries(cases), sweep)


def grounded(policy: Policy) -> Trial:
    """Evidence points into the input; a rule that doesn't match changes nothing."""

    def complaint(attempt: list[Failure], idle_rule: Rule) -> str | None:
        decision = classify(attempt, policy)
        if decision.rule and not decision.evidence:
            return f"it gave the rule {decision.rule} with no evidence"
        for evidence in (decision.evidence, *(other.evidence for other in decision.alternatives)):
            if evidence and not any(_points_into(evidence, failure) for failure in attempt):
                return f"this is not in the input: {evidence}"
        wider = attrs.evolve(policy, rules=(idle_rule, *policy.rules))
        return _difference("with the idle rule", decision, classify(attempt, wider))

    idle = [Rule(id="failclass.idle", category="code", **table) for table in _IDLE_RULES]
    cases = {"attempt": attempts(policy), "idle_rule": st.sampled_from(idle)}
    swept = [*samples(own_rules(policy)), *examples(catalog().rules)]
    logs = [failure.log for failure in swept if isinstance(failure.log, str)]
    # How long a job went on after an error decides whether it is blamed.
    swept += [Failure(log=f"{log}\n{_CHATTER}may fail\n{_CHATTER}") for log in logs[::8]]
    swept += [Failure(log=f"WARNING {log}") for log in logs[::8]]
    sweep = [{"attempt": [failure], "idle_rule": idle[-1]} for failure in swept]
    return Trial(complaint, st.fixed_dictionaries(cases), sweep)


def portable(policy: Policy) -> Trial:
    """Every value survives JSON, and a restored history decides as the original does."""

    def complaint(life: list[Case]) -> str | None:
        values: list[Any] = [policy]
        for failure in dict.fromkeys(itertools.chain(*(step["failure"] for step in life))):
            values += [failure, Scanner(policy).finish(failure)]
        history = None
        for step in life:
            decision = classify(policy=policy, history=history, **step)
            if history:
                restored = classify(policy=policy, history=_through_json(history), **step)
                if difference := _difference("from a restored history", decision, restored):
                    return difference
            history = decision.history
            if len(json.dumps(history.to_dict())) >= _MAX_HISTORY_BYTES:
                return f"the history outgrew {_MAX_HISTORY_BYTES} bytes: {history!r}"
            values.append(decision)
        for value in values:
            if (back := _through_json(value)) != value:
                return f"through JSON, {value!r}\nbecame {back!r}"
        return None

    return Trial(complaint, st.fixed_dictionaries({"life": lives(policy)}))


def _decisions(life: list[Case], policy: Policy) -> Iterator[Decision]:
    history = None
    for step in life:
        yield (decision := classify(policy=policy, history=history, **step))
        history = decision.history


def _through_json(value: Any) -> Any:
    # Tools that store JSON may sort its keys.
    text = json.dumps(value.to_dict(), allow_nan=False, sort_keys=True)
    return type(value).from_dict(json.loads(text))


def _timed_out(decision: Decision) -> bool:
    return any("was cut off" in warning for warning in decision.warnings)


def _difference(how: str, expected: Decision, got: Decision) -> str | None:
    if expected == got or _timed_out(expected) or _timed_out(got):
        return None
    before, after = (attrs.asdict(decision, recurse=False) for decision in (expected, got))
    changed = [name for name in before if before[name] != after[name]]
    name = changed[0]
    return f"{how}, {', '.join(changed)} changed:\n{before[name]!r} became\n{after[name]!r}"


def _scan(failure: Failure, policy: Policy, chunk_size: int) -> Findings:
    scanner, log = Scanner(policy), failure.log or ""
    for start in range(0, len(log), chunk_size):
        scanner.feed(log[start : start + chunk_size])
    return scanner.finish(attrs.evolve(failure, log=None))


def _points_into(evidence: Evidence, failure: Failure) -> bool:
    """Evidence is cut, masked and stripped of colours, so only its words are compared."""
    lines = lines_of(failure.log)
    if evidence.line is None:
        places = [failure.reason or "", "not preempted", f"phase {failure.phase}"]
        places.append(f"stopped for a {failure.stopped_for}")
        places += [f"{key}={value}" for key, value in failure.labels.items()]
        codes = [failure.exit_code]
        for link in failure.exception or ():
            places += [*link.types, link.message, link.output]
            codes.append(link.exit_code)
        places += [_exit_codes.describe(code) for code in codes if code is not None]
    else:
        places = lines[evidence.line - 1 : evidence.line]
    text = re.sub(r"\\u001b", "\x1b", " ".join(places).replace("\0", ""))
    letters = "".join(_words(re.sub(ESCAPE, "", text)))
    return bool(places) and all(word in letters for word in _words(evidence.text))


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())
