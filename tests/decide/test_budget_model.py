"""The limits that count, against a model that keeps a job's whole past. Patience is left out."""

import json
import os
from typing import NamedTuple

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from failclass import Failure, History, Policy, classify

FREE, COUNTED, ABORT = "retry", "count_and_retry", "abort"
HOUR = 3600
FREE_RETRIES = {"preemption": None, "restore": 0, "other": 10}
ABORT_AFTER = {"code": 1, "memory": 3, "crash": 3, "hang": 3, "time_limit": 3, "unknown": 3}


class Kind(NamedTuple):
    """A way to fail. `free` names its allowance; `{}` in a log is a detail that varies."""

    category: str
    fields: dict
    free: str | None = None
    fingerprinted: bool = True


KINDS = {
    "preemption": Kind("preemption", {"preempted": True}, free="preemption"),
    "eviction": Kind("preemption", {"reason": "Evicted"}, free="other"),
    "lost node": Kind("hardware", {"reason": "NODE_FAIL"}, free="other"),
    "bad gpu": Kind("hardware", {"log": "GPU is lost"}, free="other"),
    "time limit": Kind("time_limit", {"reason": "TIMEOUT"}),
    "out of memory": Kind("memory", {"log": "MemoryError: Unable to allocate {} GiB"}),
    "segfault": Kind("crash", {"exit_code": -11}),
    "bug": Kind("code", {"log": "IndexError: index {} is too large"}),
    "plain bug": Kind("code", {"log": "NameError: name 'rate' is not defined"}),
    "strange error": Kind("unknown", {"log": "RuntimeError: widget {} jammed"}),
    "silence": Kind("unknown", {"exit_code": 1}, fingerprinted=False),
    "bad restore": Kind("memory", {"log": "CUDA out of memory", "phase": "restore"}, "restore"),
    "failed probe": Kind("hang", {"phase": "probe", "consecutive": 9}),
}


class Past(NamedTuple):
    kind: str
    progress: int | None
    runtime: int
    advanced: bool
    refilled: bool
    verdict: str | None = None
    allowance: str | None = None


def since_refill(past):
    marks = [index for index, attempt in enumerate(past) if attempt.refilled]
    return past[marks[-1] :] if marks else past


def spent(past):
    return sum(attempt.verdict == COUNTED for attempt in since_refill(past))


def is_new_event(past, name, runtime):
    if not past or past[-1].kind != name or name == "preemption":
        return True
    return past[-1].runtime < HOUR / 2


def judge(limits, past, name, progress, runtime):
    """Give the next attempt's record, verdict included."""
    kind = KINDS[name]
    best = max((attempt.progress or 0 for attempt in past), default=0)
    advanced = progress is not None and progress > best
    healthy = progress is None and runtime >= HOUR and is_new_event(past, name, runtime)
    now = Past(name, progress, runtime, advanced, advanced or healthy)
    streak = since_refill([*past, now])

    chosen = limits["verdicts"].get(kind.category)
    free = {FREE: kind.free if kind.free == "preemption" else "other", ABORT: None}.get(
        chosen, kind.free if not chosen or kind.free == "restore" else None
    )
    allowance = (FREE_RETRIES | limits["free_retries"]).get(free, 0)
    if limits["count_preemption"] and kind.category == "preemption":
        allowance = 0
    used = sum(a.verdict == FREE and a.allowance == free for a in streak)
    now = now._replace(verdict=FREE if allowance is None or used < allowance else COUNTED)
    now = now._replace(verdict=ABORT if chosen == ABORT else now.verdict, allowance=free)

    as_category = "unknown" if kind.category == "code" and chosen else kind.category
    repeats = (ABORT_AFTER | limits["abort_after"]).get(as_category)
    worked = any(a.advanced or a.runtime >= HOUR for a in [*past, now])
    if as_category == "code" and repeats and limits["second_chance"] and (worked or name == "bug"):
        repeats = max(repeats, 2)
    sightings = sum(a.kind == name and a.verdict != FREE for a in streak)
    if now.verdict == COUNTED and kind.fingerprinted and repeats and sightings >= repeats:
        now = now._replace(verdict=ABORT)

    budget, most = limits["max_failures"], limits["max_attempts"]
    over_budget = budget not in (None, -1) and spent([*past, now]) > budget
    if (now.verdict == COUNTED and over_budget) or (most and len(past) + 1 >= most):
        return now._replace(verdict=ABORT)
    return now


LIMITS = st.fixed_dictionaries(
    {
        "max_failures": st.sampled_from([3, 0, 1, 6, -1, None]),
        "max_attempts": st.sampled_from([None, None, 1, 7]),
        "count_preemption": st.sampled_from([False, False, True]),
        "second_chance": st.sampled_from([True, True, False]),
        "probe_threshold": st.integers(2, 4),
        "free_retries": st.dictionaries(st.sampled_from(list(FREE_RETRIES)), st.integers(0, 2)),
        "abort_after": st.dictionaries(
            st.sampled_from(["code", "memory", "hardware", "time_limit"]),
            st.none() | st.integers(1, 3),
        ),
        "verdicts": st.dictionaries(
            st.sampled_from(["code", "hardware", "crash"]), st.sampled_from([FREE, COUNTED, ABORT])
        ),
        "backoff": st.sampled_from([1, 5]),
        "max_backoff": st.sampled_from([20, 300]),
    }
)


class JobLife(RuleBasedStateMachine):
    @initialize(limits=LIMITS, kinds=st.lists(st.sampled_from(list(KINDS)), min_size=2, max_size=4))
    def submit(self, limits, kinds):
        self.limits, self.policy, self.kinds = limits, Policy(**limits, patience=0), kinds
        self.past, self.history, self.saved, self.ids = [], None, 0, 0

    @rule(
        which=st.integers(0, 3),
        gain=st.sampled_from([None, None, 0, 10, -5]),
        runtime=st.sampled_from([60, HOUR - 1, HOUR]),
        times=st.sampled_from([1, 1, 2, 12]),
    )
    def fail(self, which, gain, runtime, times):
        for _ in range(times):
            self.saved = max(self.saved + (gain or 0), 0)
            self.ids += 1
            self.facts = {"progress": None if gain is None else self.saved, "runtime": runtime}
            self.decide(self.kinds[which % len(self.kinds)])

    @precondition(lambda self: self.past)
    @rule(name=st.sampled_from(list(KINDS)))
    def poll_the_last_attempt_again(self, name):
        self.past.pop()
        self.decide(name)

    @rule()
    def miss_one_probe(self):
        probe = Failure(phase="probe", consecutive=self.limits["probe_threshold"] - 1)
        decision = classify(probe, self.policy, self.history)
        assert (decision.verdict, decision.teardown) == (FREE, False)
        assert decision.history == (self.history or History())

    @precondition(lambda self: self.history)
    @rule()
    def restart_the_controller(self):
        self.history = History.from_dict(json.loads(json.dumps(self.history.to_dict())))

    def decide(self, name):
        fields = KINDS[name].fields | {"rank": self.ids}
        if "log" in fields:
            fields["log"] = fields["log"].format(self.ids)
        decision = classify(
            Failure(**fields), self.policy, self.history, attempt=self.ids, **self.facts
        )
        self.past.append(judge(self.limits, self.past, name, **self.facts))
        self.history = decision.history
        assert (decision.category, decision.teardown) == (KINDS[name].category, True)
        assert decision.verdict == self.past[-1].verdict, str(decision)
        assert decision.history.attempts == len(self.past)
        if decision.verdict == ABORT:
            self.past, self.history = [], None  # Someone submits the job anew.
            return
        assert decision.history.failures == spent(self.past)
        budget, most = self.limits["max_failures"], self.limits["max_attempts"]
        if budget not in (None, -1) and not most:
            assert decision.failures_left == budget - spent(self.past)
        assert 0 <= decision.delay <= self.limits["max_backoff"]


TestJobLife = JobLife.TestCase
TestJobLife.settings = settings(
    max_examples=60 * int(os.environ.get("FAILCLASS_EXAMPLES_SCALE", 1)),
    stateful_step_count=20,
    derandomize=True,
    database=None,
    report_multiple_bugs=False,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
