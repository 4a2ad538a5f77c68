"""The laws that the shipped policy keeps, and that a user's may waive."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator

import attrs
from hypothesis import strategies as st

from .._catalog import catalog
from .._classify import classify
from .._decision import Decision
from .._failure import Failure
from .._match.rulebook import Tier, book_of
from .._policy import Policy
from .._rule import usual_verdict
from .._scanner import Scanner
from .._values import Category, Role, Standing, Verdict
from ._live import printed, raised
from ._noise import Noise, each_noise, noises, noisy
from ._samples import (
    as_launchers_report_it,
    as_raised,
    described,
    examples,
    first_examples,
    own_rules,
    preemption_rules,
    recoverable_rules,
    samples,
    shipped,
)
from ._search import Case, Trial, show
from ._strategies import (
    attempts,
    known_failures,
    live_exceptions,
    lives,
    meeting,
    types_and_messages,
)

_MAX_PREEMPTIONS = 1000
_SHORT_LIMIT = 10
_OUTAGES = (
    "ConnectionRefusedError: [Errno 111] Connection refused",
    "requests.exceptions.HTTPError: 503 Server Error: Service Unavailable",
    "socket.gaierror: [Errno -3] Temporary failure in name resolution",
    "OSError: [Errno 116] Stale file handle",
    "sqlite3.OperationalError: database is locked",
    "OSError: [Errno 98] Address already in use",
    "[Rank 0] Watchdog caught collective operation timeout",
)
_QUICK_DEATH = 10  # Seconds.


def noise_proof(policy: Policy) -> Trial:
    """Noise and peers' symptoms don't change a cause's verdict, nor does printing an exception."""
    changes_of = functools.lru_cache(1)(changes_by_noise)  # The sweep keeps to one failure a while.

    def complaint(
        failure: Failure | None = None,
        noise: Noise | None = None,
        error: BaseException | None = None,
    ) -> str | None:
        if failure and noise:
            return changes_of(failure, policy)(noise)
        assert error is not None
        live, log = classify(error, policy), printed(error)
        return _changed(live, f"printed as {show(log)}", classify(log, policy))

    # One shipped cause of each strength and verdict shows whether a user's rule reacts to noise.
    causes = shipped(Role.STATED, Role.CAUSE, Role.FALLBACK)
    kinds = {(rule.role, usual_verdict(rule)): rule for rule in reversed(causes)}
    own = own_rules(policy)
    swept = itertools.product([*samples(own), *examples(kinds.values())], each_noise())
    sweep: list[Case] = [{"failure": failure, "noise": noise} for failure, noise in swept]
    sweep += [{"error": raised(*header)} for header in types_and_messages(samples(own))]
    amid_noise: st.SearchStrategy[Case] = st.fixed_dictionaries(
        {"failure": known_failures(policy), "noise": noises()}
    )
    live: st.SearchStrategy[Case] = st.fixed_dictionaries({"error": live_exceptions(policy)})
    return Trial(complaint, amid_noise | live, sweep)


def changes_by_noise(failure: Failure, policy: Policy) -> Callable[[Noise], str | None]:
    """Give a function that says how a noise changes this failure's verdict, if it does."""
    alone = classify(failure, policy)
    tier = _tier_of_cause(failure, alone, policy)

    def change(noise: Noise) -> str | None:
        # A kill says as much as a bare exception type does, and one symptom as much as another.
        if tier > Tier.CAUSE:
            noise = attrs.evolve(noise, killed_peer=False)
        if tier > Tier.FALLBACK:
            noise = attrs.evolve(noise, peers=())
        attempt = noisy(failure, noise)
        return _changed(alone, f"as {show(attempt)}", classify(attempt, policy))

    return change


def _tier_of_cause(failure: Failure, decision: Decision, policy: Policy) -> Tier:
    """Doubtful findings, and probes that ended nothing, are no more a cause than a symptom is."""
    found = Scanner(policy).finish(failure).found
    sure = any(f.rule == decision.rule and f.standing is Standing.FATAL for f in found)
    if not (decision.rule and sure and decision.teardown):
        return Tier.SYMPTOM
    return book_of(policy).by_id[decision.rule].tier


def _changed(plain: Decision, how: str, got: Decision) -> str | None:
    if got.verdict is plain.verdict:
        return None
    return f"by itself it gives {plain.verdict} (rule {plain.rule}), but {how} it gives\n{got}"


def fair(policy: Policy) -> Trial:
    """A stated preemption is never counted and never aborts."""
    allowed = policy.free_retries["preemption"]
    # A hard stop ends any job, and says nothing of how preemptions are treated before it.
    # Amid noise, a platform's line may not be the job's last word, and then it is capped.
    policy = policy.extend(max_attempts=None, free_retries={"other": None})

    def complaint(
        attempt: list[Failure], times: int = 1, after: tuple[Case, ...] = ()
    ) -> str | None:
        history, spent = None, 0
        for step in after:
            history = classify(policy=policy, history=history, **step).history
            spent = history.failures
        for number in range(1, times + 1):
            decision = classify(attempt, policy, history)
            history = decision.history
            if decision.verdict is not Verdict.RETRY or history.failures > spent:
                return (
                    f"preemption {number} leaves {history.failures} counted and gives\n{decision}"
                )
        return None

    def sweep() -> Iterator[Case]:
        flagged = Failure(preempted=True)
        yield from ({"attempt": [failure]} for failure in samples(preemption_rules()))
        yield {"attempt": [flagged], "times": min((allowed or 30) + 1, _MAX_PREEMPTIONS)}
        for failure in [*samples(own_rules(policy)), *first_examples(catalog().rules)]:
            yield {"attempt": [flagged, failure]}

    preemptions = st.builds(noisy, meeting(preemption_rules()), noises())
    cases = {
        "attempt": st.builds(list.__add__, preemptions, attempts(policy)),
        "after": st.just([]) | lives(policy),
    }
    return Trial(complaint, st.fixed_dictionaries(cases), sweep())


def bounded(policy: Policy) -> Trial:
    """While no attempt runs well, any mix of failures ends in an abort, preemptions aside."""
    policy = with_short_limits(policy)
    bugs = examples(r for r in catalog().rules if r.category is Category.CODE)

    def is_exempt(attempt: list[Failure], decision: Decision) -> bool:
        entry = book_of(policy).by_id.get(decision.rule or "")
        # Calling a plain bug a preemption does not make it one.
        preempted = (
            entry is not None and entry.is_preemption and not all(map(bugs.__contains__, attempt))
        )
        return preempted or not decision.teardown

    def complaint(cycle: list[list[Failure]], progress: int | None = None) -> str | None:
        scanned = [[Scanner(policy).finish(failure) for failure in attempt] for attempt in cycle]
        if all(map(is_exempt, cycle, (classify(findings, policy) for findings in scanned))):
            return None
        # Room for the free retries of both kinds, the budget, and a first attempt that advanced.
        history, rounds = None, 3 * _SHORT_LIMIT + 2
        for findings in scanned * rounds:
            decision = classify(findings, policy, history, progress=progress, runtime=60)
            if decision.verdict is Verdict.ABORT:
                return None
            history = decision.history
        return f"after {rounds} rounds of this it still gives\n{decision}"

    swept = [
        Failure(),
        Failure(phase="restore"),
        *samples(own_rules(policy)),
        *first_examples(catalog().rules),
        *bugs,
    ]
    sweep = [{"cycle": [[failure]]} for failure in swept]
    sweep.append({"cycle": [[Failure()], [Failure(preempted=True)]]})
    cases = {
        "cycle": st.lists(attempts(policy), min_size=1, max_size=3),
        "progress": st.sampled_from([None, 0, 500]),
    }
    return Trial(complaint, st.fixed_dictionaries(cases), sweep)


def with_short_limits(policy: Policy) -> Policy:
    """A larger limit only puts the abort off, so each is tried at a size that is quick to reach."""
    return attrs.evolve(
        policy,
        max_failures=_short(policy.max_failures),
        max_attempts=_short(policy.max_attempts),
        free_retries={kind: _short(limit) for kind, limit in policy.free_retries.items()},
        abort_after={kind: _short(limit) for kind, limit in policy.abort_after.items()},
    )


def _short(limit: int | None) -> int | None:
    return None if limit is None else min(limit, _SHORT_LIMIT)


def careful(policy: Policy) -> Trial:
    """No failure that the catalog knows as recoverable aborts at first sight."""
    rules = recoverable_rules()

    def complaint(attempt: list[Failure]) -> str | None:
        decision = classify(attempt, policy)
        return f"it gives\n{decision}" if decision.verdict is Verdict.ABORT else None

    def sweep() -> Iterator[Case]:
        raised = filter(None, map(as_raised, examples(rules)))
        reported = itertools.chain(*map(as_launchers_report_it, first_examples(rules)))
        from_conditions = itertools.chain.from_iterable(map(described, rules))
        for failure in itertools.chain(examples(rules), raised, reported, from_conditions):
            yield {"attempt": [failure]}

    one = st.builds(noisy, meeting(rules), noises())
    several = st.lists(meeting(rules), min_size=2, max_size=4)
    return Trial(complaint, st.fixed_dictionaries({"attempt": one | several}), sweep())


def patient(policy: Policy) -> Trial:
    """An outage as long as the shipped patience is outlasted."""

    def complaint(failure: Failure, host: str | None = None) -> str | None:
        findings = Scanner(policy).finish(attrs.evolve(failure, host=host))
        outage = Policy().patience[classify(failure).category]
        history, clock = None, 0.0
        while clock < outage:
            decision = classify(findings, policy, history, runtime=_QUICK_DEATH)
            if decision.verdict is Verdict.ABORT:
                return f"{clock:.0f} s into an outage of {outage} s, it gives\n{decision}"
            history, clock = decision.history, clock + decision.delay + _QUICK_DEATH
        return None

    outages = [Failure(log=log, exit_code=1) for log in _OUTAGES]
    hosts = st.integers(0, 999).map("gpu-{}".format)  # They change the jitter.
    cases = {"failure": st.sampled_from(outages), "host": hosts}
    return Trial(complaint, st.fixed_dictionaries(cases), [{"failure": each} for each in outages])
