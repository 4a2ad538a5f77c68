"""The calls that a user's tests make."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable

from hypothesis import strategies as st

from .._check.check import problems_of
from .._check.mistakes import likely_mistakes
from .._classify import classify
from .._failure import Failure
from .._policy import WAIVABLE_LAWS, Policy
from .._scanner import checked_policy
from .._schema import PolicyError, many, one_of
from .._values import Verdict
from ._bystander import bystander
from ._engine_laws import grounded, order_free, portable, repeatable, total
from ._fleet_laws import ending, few_excluded, lone, never_free, storable
from ._noise import each_noise, noises
from ._policy_laws import bounded, careful, changes_by_noise, fair, noise_proof, patient
from ._samples import own_rules
from ._search import Trial, counterexample, show

_LAWS: dict[str, tuple[Callable[[Policy], Trial], str]] = {
    "total": (total, "any failure gets a decision"),
    "repeatable": (repeatable, "equal inputs give an equal decision"),
    "order_free": (order_free, "order, chunks and polls change nothing"),
    "grounded": (grounded, "evidence is in the input, and an idle rule changes nothing"),
    "portable": (portable, "every value survives JSON"),
    "bystander": (bystander, "text that a job prints and outlives makes no verdict stronger"),
    "noise_proof": (noise_proof, "noise and peers' symptoms don't change a cause's verdict"),
    "fair": (fair, "a stated preemption is never counted and never aborts"),
    "bounded": (bounded, "a job that never runs well is stopped"),
    "careful": (careful, "no recoverable failure aborts at first sight"),
    "patient": (patient, "an outage as long as the shipped patience is outlasted"),
}
_FLEET_LAWS: dict[str, tuple[Callable[[Policy], Trial], str]] = {
    "ending": (ending, "every life with no progress ends, whatever other jobs report"),
    "lone": (lone, "a lone job decides as classify does"),
    "never_free": (never_free, "no other job makes a cancel or a plain bug free"),
    "few_excluded": (few_excluded, "exclusions stay under their cap, and expire"),
    "storable": (storable, "a stored fleet decides as the original does"),
}
# Unless it is asked for by name, this law only warns: a policy may pass without it.
_ADVISORY = "patient"
_FIXES = {
    "noise_proof": "If a rule of yours matches what peers print when another rank dies, give it "
    'role = "symptom". If it matches ordinary output, narrow it.',
    "fair": "Take `first` off the rule, or give it preempted = false. If no rule of yours is "
    "named, look at count_preemption, free_retries, verdicts and disable.",
    "bounded": "Give the preemption rule capped = true. If no rule of yours is named, give "
    "max_failures and free_retries a limit, or set max_attempts.",
    "careful": "Narrow the rule with a longer `pattern` or an `unless`, or give it verdict = "
    '"count_and_retry". If no rule of yours is named, look at max_failures, abort_after and '
    "verdicts.",
    "patient": "Raise max_failures, max_attempts or max_backoff, give backoff a value above 0, "
    "or leave patience at its default. If a rule of yours is named, let it count and retry.",
}


def check_policy(
    policy: Policy, *, laws: str | Iterable[str] | None = None, examples: int = 25, seed: int = 0
) -> None:
    """Test the laws that a policy can break, less those that it waives; or only the named `laws`.

    Each law meets a fixed sweep of cases, then `examples` drawn ones. An `AssertionError` names
    every broken law, with a small counterexample for each.

    Unless `laws` is given, the rules' own examples are tried too. A sure mistake fails, and a
    likely one gives a warning. So does the law `patient`, unless `laws` names it.
    """
    __tracebackhide__ = True
    policy = checked_policy(policy)
    _check_count(examples)
    names = WAIVABLE_LAWS if laws is None else _words("laws", laws, _LAWS)
    reports = _mistakes(policy) if laws is None else []
    for name in names:
        trial, promise = _LAWS[name]
        if name not in policy.waive and (found := counterexample(trial(policy), examples, seed)):
            fix = f"\n    To fix: {_FIXES[name]}" if name in _FIXES else ""
            advice = f"\n    If this is meant, add {name!r} to the policy's waive list."
            report = f"the law {name!r} is broken ({promise}):\n{found}{fix}"
            report += advice if name in WAIVABLE_LAWS else ""
            if name == _ADVISORY and laws is None:
                warnings.warn(report, stacklevel=2)
            else:
                reports.append(report)
    if reports:
        raise AssertionError("\n\n".join(reports))


def check_fleet(
    policy: Policy, *, laws: str | Iterable[str] | None = None, examples: int = 25, seed: int = 0
) -> None:
    """Test the laws of a `Fleet` with this policy, or only the named ones."""
    __tracebackhide__ = True
    policy = checked_policy(policy)
    _check_count(examples)
    reports = []
    for name in _FLEET_LAWS if laws is None else _words("laws", laws, _FLEET_LAWS):
        trial, promise = _FLEET_LAWS[name]
        if found := counterexample(trial(policy), examples, seed):
            reports.append(f"the law {name!r} is broken ({promise}):\n{found}")
    if reports:
        raise AssertionError("\n\n".join(reports))


def _mistakes(policy: Policy) -> list[str]:
    """Report the sure ones, and warn of the others."""
    reports: list[str] = []
    doubts = list(likely_mistakes(policy))
    for problem in problems_of(own_rules(policy), policy):
        text = f"{problem.rule}: {problem.text}\n    To fix: {problem.fix}"
        (reports if problem.sure else doubts).append(text)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
    return reports


def assert_verdict(
    failure: Failure | BaseException,
    verdict: Verdict | str,
    policy: Policy | None = None,
    *,
    examples: int = 25,
    seed: int = 0,
) -> None:
    """Assert that `failure` gets `verdict` at first sight, even amid noise, ranks and peers."""
    __tracebackhide__ = True
    policy = checked_policy(policy)
    _check_count(examples)
    if isinstance(failure, BaseException):
        failure = Failure(exception=failure)
    if not isinstance(failure, Failure):
        raise TypeError(
            f"failure must be a Failure or an exception, not {type(failure).__name__}; "
            "text goes in Failure(log=...)"
        )
    if not isinstance(verdict, str):
        raise TypeError(f"verdict must be a Verdict or its name, not {type(verdict).__name__}")
    [expected] = _words("verdict", verdict, Verdict)
    decision = classify(failure, policy)
    if decision.verdict != expected:
        raise AssertionError(
            f"expected {expected}, but {show(failure)} gives\n{decision.explain()}"
        )
    trial = Trial(
        changes_by_noise(failure, policy),
        st.fixed_dictionaries({"noise": noises()}),
        [{"noise": noise} for noise in each_noise()],
    )
    if found := counterexample(trial, examples, seed):
        raise AssertionError(f"expected {expected}, but noise changes the verdict:\n{found}")


def _check_count(examples: int) -> None:
    if type(examples) is not int:
        raise TypeError(f"examples must be a whole number, not {type(examples).__name__}")
    if examples < 1:
        raise ValueError(f"examples must be at least 1, not {examples}")


def _words(argument: str, given: str | Iterable[str], known: Iterable[str]) -> tuple[str, ...]:
    """Read names as a policy file does, in any letter case and with hyphens."""
    try:
        return tuple(many(one_of(known))(given if isinstance(given, str) else list(given)))
    except PolicyError as error:
        raise ValueError(f"{argument}: {error}") from None
