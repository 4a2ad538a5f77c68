"""The restart policies of a Kubernetes Job and of Kubeflow, each as a `Policy`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from .. import Category, Policy, PolicyError, Rule, Verdict
from ._kubernetes_objects import (
    CONDITION,
    CONTAINER,
    EXIT_CODE,
    STATE,
    entries,
    field,
    kind_of,
    parsed,
    text,
)

_EXPECTED = "a Job or its spec, as a dict, JSON text or the Kubernetes client's object"
_DEFAULT_BACKOFF_LIMIT = 6
_ACTIONS = {
    "Ignore": Verdict.RETRY,
    "Count": Verdict.COUNT_AND_RETRY,
    "FailJob": Verdict.ABORT,
    "FailIndex": Verdict.ABORT,
}
_ANY_CODE = range(2**32)
_SMALL_CODES = range(-64, 256)
_FRAMEWORK_CONTAINERS = ("pytorch", "tensorflow", "jax", "paddle", "xgboost", "mpi")
_RESTART_POLICIES = ("always", "onfailure", "never", "exitcode")
_EVERY_PHASE = ("run", "restore", "probe")  # A rule needs a condition, and this one always holds.
_EVERY_WAIVER = ("noise_proof", "fair", "bounded", "careful", "patient")


def job_policy(job: object) -> Policy:
    """Give the policy that decides as the Job controller does, on `from_kubernetes(pod)`.

    The controller judges each failed pod alone, so classify them one at a time. With
    `backoffLimitPerIndex`, the policy is that of one index. A malformed rule or limit raises
    `PolicyError`.
    """
    spec = _spec(parsed(job, _EXPECTED))
    rules: list[Rule] = []
    faults: list[str] = []
    for index, rule in enumerate(entries(spec, "podFailurePolicy", "rules")):
        try:
            rules += _job_rules(index, rule)
        except PolicyError as error:
            faults += [f"podFailurePolicy rule {index}: {fault}" for fault in error.faults]
    given = {name: field(spec, name) for name in ("backoffLimit", "backoffLimitPerIndex")}
    limits = {name: limit for name, limit in given.items() if type(limit) is int and limit >= 0}
    for name, limit in given.items():
        if limit is not None and name not in limits:
            faults.append(f"{name}: {_wrong('a whole number from 0', limit)}")
    if faults:
        raise PolicyError(*faults)
    limit = min(limits.values(), default=_DEFAULT_BACKOFF_LIMIT)
    if text(spec, "template", "spec", "restartPolicy") == "OnFailure":
        limit = max(limit - 1, 0)  # The Job fails as soon as the restarts reach the limit.
    return _imported(rules, max_failures=limit, free_retries={"other": None})


def _spec(job: object) -> object:
    spec = field(job, "spec") or job
    marks = ("template", "podFailurePolicy", "backoffLimit", "backoffLimitPerIndex")
    kind = text(job, "kind")
    if kind == "Job" or (not kind and any(field(spec, mark) is not None for mark in marks)):
        return spec
    raise TypeError(f"expected {_EXPECTED}, not {kind_of(job)}")


def _job_rules(index: int, rule: object) -> list[Rule]:
    action = text(rule, "action")
    if action not in _ACTIONS:
        raise _wrong(f"an action of {', '.join(_ACTIONS)}", field(rule, "action"))
    on_codes, on_conditions = field(rule, "onExitCodes"), entries(rule, "onPodConditions")
    if bool(on_codes) == bool(on_conditions):
        raise PolicyError("give either onExitCodes or onPodConditions")
    conditions = _on_exit_codes(on_codes) if on_codes else map(_on_condition, on_conditions)
    return [
        _rule(
            f"job.rule-{index}" + (f".{part}" if part else ""),
            _ACTIONS[action],
            f"The Job's podFailurePolicy says {action}, in its rule at index {index}.",
            **condition,
        )
        for part, condition in enumerate(conditions)
    ]


def _on_condition(pattern: object) -> dict[str, Any]:
    kind, status = text(pattern, "type"), field(pattern, "status")
    if not kind:
        raise _wrong("a condition with a type", pattern)
    # YAML reads an unquoted True as a boolean.
    status = "True" if status in (None, "") else str(status)
    disrupted = (kind, status) == ("DisruptionTarget", "True")
    return {
        "labels": {CONDITION + kind: status},
        "category": Category.PREEMPTION if disrupted else Category.UNKNOWN,
    }


def _on_exit_codes(requirement: object) -> Iterator[dict[str, Any]]:
    """Match the label, which has the code as Kubernetes saw it: a wrapper's, or a sidecar's."""
    operator, given = text(requirement, "operator"), entries(requirement, "values")
    if operator not in ("In", "NotIn"):
        raise _wrong("the operator In or NotIn", field(requirement, "operator"))
    values = [value for value in given if type(value) is int]
    if not given or len(values) < len(given) or (operator == "In" and 0 in values):
        raise _wrong("exit codes, with no 0 under In", field(requirement, "values"))
    name = text(requirement, "containerName")
    scope = {CONTAINER: name} if name else {}
    scope[STATE] = "terminated"  # The controller is blind to `lastState`.
    if operator == "In":
        yield {"labels": {**scope, EXIT_CODE: _words(values)}}
        return
    # A label cannot be negated, so list the other codes. Only Windows has codes beyond those.
    if others := [code for code in _SMALL_CODES if code and code not in values]:
        yield {"labels": {**scope, EXIT_CODE: _words(others)}}
    yield {"labels": scope, "not_exit_code": ["0-255", *values]}


def kubeflow_policy(restart_policy: str, backoff_limit: int | None = None) -> Policy:
    """Give Kubeflow's `restartPolicy`: "Always", "OnFailure", "Never" or "ExitCode".

    It goes by the exit code alone. A pod that the system ended, with no exit code, restarts free
    of charge under all but "Never". `backoff_limit` is how many counted restarts are allowed.
    """
    word = restart_policy.strip().lower() if isinstance(restart_policy, str) else ""
    faults = [] if word in _RESTART_POLICIES else [_unknown_restart_policy(restart_policy)]
    try:
        Policy(max_failures=backoff_limit)
    except PolicyError as error:
        faults += [fault.replace("max_failures", "backoff_limit", 1) for fault in error.faults]
    if faults:
        raise PolicyError(*faults)
    if word == "never":
        hint = "The restartPolicy is Never."
        exited = _rule("kubeflow.exited", Verdict.ABORT, hint, exit_code=_ANY_CODE)
        lost = _rule("kubeflow.no-exit-code", Verdict.ABORT, hint, phase=_EVERY_PHASE)
        return _imported([exited, lost], max_failures=0)
    stops = word == "exitcode"
    # Kubeflow reads only the framework's own container. Without one, any exit code serves.
    rules = [
        *_kubeflow_rules("kubeflow.framework", stops, {CONTAINER: _FRAMEWORK_CONTAINERS}),
        *_kubeflow_rules("kubeflow", stops, {}),
    ]
    return _imported(rules, max_failures=backoff_limit)


def _unknown_restart_policy(given: object) -> str:
    import difflib  # Only a fault needs it.

    near = difflib.get_close_matches(str(given).lower(), _RESTART_POLICIES, n=1)
    advice = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(_RESTART_POLICIES)}"
    return f"restart_policy: unknown value {given!r:.60}; {advice}"


def _kubeflow_rules(name: str, stops: bool, scope: dict[str, Any]) -> Iterator[Rule]:
    """Give the rules in their order. The last takes every phase, and so whatever is left."""

    def on_codes(word: str, verdict: Verdict, hint: str, codes: range) -> Iterator[Rule]:
        yield _rule(f"{name}.{word}", verdict, hint, exit_code=codes, labels=scope)
        # The label has a wrapper's code too. A 0 says nothing of a container picked by chance.
        seen = _words(code for code in codes[:256] if code or scope)
        yield _rule(f"{name}.{word}.container", verdict, hint, labels={**scope, EXIT_CODE: seen})

    if stops:
        hint = "Under the restartPolicy ExitCode, a code below 128 is permanent."
        yield from on_codes("permanent", Verdict.ABORT, hint, range(128))
    hint = "The system ended the pod. Create it again."
    yield _rule(
        f"{name}.preempted",
        Verdict.RETRY,
        hint,
        category=Category.PREEMPTION,
        preempted=True,
        labels=scope,
    )
    yield from on_codes("exited", Verdict.COUNT_AND_RETRY, "Restart the pod.", _ANY_CODE)
    yield _rule(f"{name}.no-exit-code", Verdict.RETRY, hint, phase=_EVERY_PHASE, labels=scope)


def _wrong(expected: str, value: object) -> PolicyError:
    return PolicyError(f"expected {expected}, not {value!r:.60}")


def _words(codes: Iterable[int]) -> list[str]:
    return [str(code) for code in codes]


def _rule(name: str, verdict: Verdict, hint: str, **fields: Any) -> Rule:
    # Being first, it holds even beside findings that a pod made with other rules.
    return Rule(id=name, verdict=verdict, hint=hint, first=True, **fields)


def _imported(rules: list[Rule], **limits: Any) -> Policy:
    """These systems read no log and notice no repeats, and they promise none of the laws."""
    return Policy(
        rules=rules,
        catalog=False,
        abort_after=dict.fromkeys(map(str, Category)),
        patience=0,
        waive=_EVERY_WAIVER,
        **limits,
    )
