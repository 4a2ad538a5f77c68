"""Whole lives on a simulated clock: a job is given up only for what has lasted."""

import email.message
import itertools
import json
import types
import urllib.error

import pytest
from samples import BUG, ECC, HANG, MISSING, OOM, TYPO, raised, steps, traceback

from failclass import Failure, History, Policy, PolicyError, Rule, Scanner, classify

FREE, COUNT, ABORT = "retry", "count_and_retry", "abort"
MINUTE, HOUR, DAY = 60, 3600, 86400
KEY = "KeyError: 'label'"
REFUSED = "ConnectionRefusedError: [Errno 111] Connection refused"
IO_ERROR = "OSError: [Errno 5] Input/output error"
TIME_LIMIT = (
    "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T10:00:00 DUE TO TIME LIMIT ***\n"
)
PREEMPTED, KILLED = Failure(preempted=True), Failure(exit_code=-9)
OUTAGES = [
    REFUSED,
    "requests.exceptions.HTTPError: 503 Server Error: Service Unavailable for url: http://a/b",
    "socket.gaierror: [Errno -3] Temporary failure in name resolution",
    "OSError: [Errno 116] Stale file handle",
    "OSError: [Errno 98] Address already in use",
    "sqlite3.OperationalError: database is locked",
    "filelock._error.Timeout: The file lock 'cache.lock' could not be acquired.",
    "BlockingIOError: [Errno 11] Resource temporarily unavailable",
    "RuntimeError: could not acquire the build lock",
    f"RuntimeError: {HANG}",
]


def died(error, **facts):
    return Failure(log=traceback(error), exit_code=1, **facts)


class Job:
    """Its history goes through JSON between attempts, as a launcher's would."""

    def __init__(self, **policy):
        self.policy, self.decisions = Policy(**policy), []

    @property
    def last(self):
        return self.decisions[-1]

    @property
    def delays(self):
        return [decision.delay for decision in self.decisions if decision.verdict != ABORT]

    def dies(self, failure, **facts):
        stored = json.dumps(self.last.history.to_dict(), sort_keys=True) if self.decisions else None
        history = stored and History.from_dict(json.loads(stored))
        failure = died(failure) if isinstance(failure, str) else failure
        self.decisions.append(classify(failure, self.policy, history, **facts))
        return self.last.verdict

    def restarts(self, *failures, most=300, **facts):
        """Meet the failures in turn until an abort. Give the number of restarts, or None."""
        for count, failure in zip(range(most), itertools.cycle(failures)):
            if self.dies(failure, **facts) == ABORT:
                return count
        return None


@pytest.mark.parametrize("budget", [5, 3, 2, 1])
@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_is_outlasted_for_20_minutes_whatever_the_budget(outage, budget):
    job = Job(max_failures=budget)
    assert job.restarts(outage) == budget
    assert 20 * MINUTE <= sum(job.delays) <= 25 * MINUTE
    assert budget < 3 or job.delays[0] < 10


def test_an_outage_that_changes_its_words_is_outlasted_too():
    job = Job()
    assert job.restarts(*OUTAGES) == 5
    assert sum(job.delays) >= 20 * MINUTE


@pytest.mark.parametrize("failure", [KILLED, Failure(exit_code=143), Failure(exit_code=1)])
def test_a_failure_that_shows_no_cause_gets_full_patience(failure):
    job = Job()
    assert (job.restarts(failure), sum(job.delays) >= 20 * MINUTE) == (5, True)


@pytest.mark.parametrize(
    ("error", "restarts", "least", "most"),
    [
        (KEY, 1, 2 * MINUTE, 2.5 * MINUTE),
        (OOM, 2, 0, 20),
        ("_pickle.UnpicklingError: pickle data was truncated", 2, 15 * MINUTE, 19 * MINUTE),
        ("widget.Jam: stuck", 2, 15 * MINUTE, 19 * MINUTE),
    ],
)
def test_each_kind_of_error_has_its_own_patience(error, restarts, least, most):
    job = Job()
    assert (job.restarts(error), job.last.basis) == (restarts, "repeat")
    assert least <= sum(job.delays) <= most


@pytest.mark.parametrize(
    "error",
    [
        TYPO,
        MISSING,
        "SyntaxError: invalid syntax",
        "IndentationError: unexpected indent",
        "ImportError: cannot import name 'AdamW' from 'transformers'",
        "AttributeError: module 'numpy' has no attribute 'float'",
        "AttributeError: 'Trainer' object has no attribute 'optimiser'",
        "AttributeError: type object 'Net' has no attribute 'load'",
        "TypeError: fit() got an unexpected keyword argument 'lr'",
        "TypeError: fit() missing 1 required positional argument: 'data'",
        "TypeError: Net.__init__() missing 2 required keyword-only arguments: 'a' and 'b'",
        "TypeError: 'module' object is not callable",
        "TypeError: 'method' object is not subscriptable",
        "RuntimeError: Expected all tensors to be on the same device, but found cuda:0 and cpu!",
        "RuntimeError: mat1 and mat2 must have the same dtype, but got Half and Float",
        "train.py: error: unrecognized arguments: --lr-decay 3",
        "job.sh: line 4: syntax error near unexpected token `fi'",
        'Error in fit(1) : could not find function "fit"',
    ],
)
def test_a_plain_bug_aborts_at_once(error):
    assert Job().restarts(Failure(log=error, exit_code=1)) == 0


@pytest.mark.parametrize(
    "error",
    [
        KEY,
        BUG,
        "AssertionError: no rows",
        "AttributeError: 'NoneType' object has no attribute 'group'",
        "AttributeError: 'list' object has no attribute 'get'",
        "AttributeError: 'DataFrame' object has no attribute 'label'",
        "TypeError: 'NoneType' object is not callable",
        "TypeError: Record.__init__() missing 1 required positional argument: 'label'",
        "FileNotFoundError: [Errno 2] No such file or directory: 'shard-3.bin'",
        "RuntimeError: shape '[4, 8]' is invalid for input of size 12",
        "RuntimeError: CUDA error: CUDA driver version is insufficient for CUDA runtime version",
        "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory",
        "Error: Invalid value for 'SRC': Path 'in.csv' does not exist.",
        "train.py: error: argument --input: can't open 'in.csv': [Errno 2] No such file",
        "make: *** No rule to make target 'labels.txt', needed by 'report'.  Stop.",
        "python: can't open file '/mnt/job/train.py': [Errno 2] No such file or directory",
    ],
)
def test_any_other_bug_gets_one_restart(error):
    assert Job().restarts(Failure(log=error, exit_code=1)) == 1


def test_a_bug_in_doubt_gets_one_restart_even_when_failing_fast():
    doubtful = Failure(log=traceback(TYPO) + steps(3), exit_code=1)
    assert [Job(second_chance=flag).restarts(doubtful) for flag in (True, False)] == [1, 1]


def test_the_first_decision_announces_the_restart_and_says_what_to_fix():
    decision = classify(died(KEY))
    assert (decision.basis, "one restart" in decision.reason) == ("second_chance", True)
    assert "model.py:12" in decision.hint


def test_a_plain_bug_on_one_rank_outweighs_a_likely_one_on_another():
    assert classify([died(KEY), Failure(log="a.c:3:1: error: no such type")]).verdict == ABORT


@pytest.mark.parametrize("error", [TYPO, KEY, OOM, "widget.Jam: stuck", REFUSED])
@pytest.mark.parametrize("sign", [{"runtime": 2 * HOUR}, {"progress": 500}])
def test_a_job_that_has_worked_gets_20_minutes_for_anything(error, sign):
    job = Job()
    job.dies(error, **sign)
    assert job.restarts(error, progress=sign.get("progress")) <= 4
    assert job.delays[0] < 10 and sum(job.delays) >= 20 * MINUTE


def test_a_job_has_worked_only_under_the_same_setup():
    job = Job()
    job.dies(PREEMPTED, runtime=DAY, setup="commit a")
    assert [job.dies(TYPO, setup=name) for name in ("commit a", "commit b")] == [COUNT, ABORT]


@pytest.mark.parametrize(
    ("failure", "policy"),
    [
        (Failure(reason="CANCELLED"), {}),
        (KEY, {"rules": [Rule(id="mine", category="code", exception="KeyError")]}),
        (KEY, {"verdicts": {"code": "abort"}}),
        (KEY, {"second_chance": False}),
        (OOM, {"abort_after": {"memory": 1}}),
    ],
)
def test_a_cancel_and_my_own_abort_do_not_wait(failure, policy):
    assert Job(**policy).restarts(failure, runtime=DAY) == 0


def test_an_attempt_that_ran_an_hour_to_the_same_error_needs_no_more_waiting():
    assert Job().restarts(KEY, runtime=HOUR) == 1


@pytest.mark.parametrize("budget", [0, 1, 3, 12])
@pytest.mark.parametrize("patience", [0, 600, DAY])
def test_patience_neither_adds_to_the_budget_nor_takes_from_it(budget, patience):
    assert Job(max_failures=budget, patience=patience).restarts(REFUSED) == budget


def test_no_backoff_never_waits():
    job = Job(backoff=0, max_failures=None)
    assert (job.restarts(KEY, runtime=1), job.restarts(f"{REFUSED}; Retry-After: 9")) == (1, None)
    assert set(job.delays) == {0}


def test_max_backoff_caps_and_the_restarts_make_up_for_it():
    job = Job(max_backoff=300)
    job.restarts(REFUSED)
    assert max(job.delays) <= 300 and sum(job.delays) >= 20 * MINUTE
    assert [Job(max_backoff=cap).restarts(KEY) for cap in (60, 1)] == [2, 1]


def test_i_can_set_the_patience_of_a_category():
    job = Job(patience={"code": HOUR})
    job.restarts(KEY)
    assert HOUR <= sum(job.delays) <= 1.25 * HOUR


@pytest.mark.parametrize("patience", [-1, "long", {"netwrk": 5}, {"network": None}, True])
def test_a_bad_patience_is_refused(patience):
    with pytest.raises(PolicyError, match="patience"):
        Policy(patience=patience)


def rate_limited(**fields):
    error = RuntimeError("429 Client Error: Too Many Requests")
    vars(error).update(fields)
    return raised(error)


def urllib_error():
    headers = email.message.Message()
    headers["Retry-After"] = "90"
    return urllib.error.HTTPError("http://a/b", 503, "Service Unavailable", headers, None)


@pytest.mark.parametrize(
    "failure",
    [
        died("HTTPError: 429 Client Error: Too Many Requests (Retry-After: 90)"),
        died("ApiError: 503 Server Error, headers={'retry-after': '90', 'age': '7'}"),
        died("ApiError: 429 Client Error\nHTTP response headers: {'Retry-After': '90'}"),
        died("RateLimitError: Rate limit reached. Please try again in 1m30s. See the docs."),
        died("RateLimitError: Please retry after 90 seconds."),
        died("RateLimitError: retry-after-ms: 90000"),
        Failure(log="< Retry-After: 90\n<\ncurl: (22) The requested URL returned error: 503\n"),
        rate_limited(response=types.SimpleNamespace(headers={"retry-after": "90"})),
        rate_limited(retry_after=90),
        urllib_error(),
    ],
    ids=range(10),
)
def test_retry_after_is_honoured(failure):
    assert 90 <= classify(failure).delay <= 90 * 1.25


@pytest.mark.parametrize(
    "words",
    ["no retry after 300 attempts", "Retry-After: Wed, 21 Oct 2026", "try again in 2026-01"],
)
def test_what_is_no_length_of_time_is_not_waited_for(words):
    assert classify(died(f"{REFUSED}; {words}")).delay < 10


def test_retry_after_is_capped_by_max_backoff():
    assert classify(died(f"{REFUSED}; Retry-After: 86400")).delay == Policy().max_backoff


@pytest.mark.parametrize(
    "failure",
    [
        died("sagemaker.exceptions.CapacityError: Unable to provision requested ML compute"),
        Failure(reason="CapacityError: Unable to provision requested ML compute capacity."),
        Failure(reason="INTERRUPTED_BY_NO_CAPACITY"),
        Failure(reason="FAILED_TO_START_DUE_TO_NO_CAPACITY"),
        Failure(log="Job terminated: JobTerminationReason.INTERRUPTED_BY_NO_CAPACITY"),
    ],
)
def test_no_capacity_is_not_the_jobs_fault(failure):
    job = Job(max_failures=0)
    assert job.restarts(failure, most=10, runtime=5) is None
    assert (job.last.history.failures, sum(job.delays) >= 20 * MINUTE) == (0, True)


@pytest.mark.parametrize("cap", [1800, 2])
@pytest.mark.parametrize(
    "decide",
    [
        lambda n, policy: classify(died(REFUSED), policy, attempt=f"job-{n}"),
        lambda n, policy: classify(died(REFUSED, host=f"gpu-{n}"), policy),
        lambda n, policy: classify(died(REFUSED, started=0, ended=n), policy),
    ],
    ids=["attempt", "host", "times"],
)
def test_jobs_that_fail_together_do_not_come_back_together(decide, cap):
    policy = Policy(max_backoff=cap)
    delays = [decide(n, policy).delay for n in range(40)]
    assert len(set(delays)) >= 20 and max(delays) <= cap
    assert delays == [decide(n, policy).delay for n in range(40)]


def test_a_long_job_lives_through_daily_faults_without_progress():
    faults = [REFUSED, OOM, KILLED, IO_ERROR, f"RuntimeError: {HANG}", KEY, ECC]
    assert Job().restarts(*faults, most=90, runtime=DAY) is None


def test_the_same_outage_each_night_is_a_new_one():
    job = Job()
    for _ in range(30):
        assert job.dies(REFUSED, runtime=DAY) == COUNT
        assert job.restarts(REFUSED, most=3, runtime=10) is None


def test_a_hang_that_strikes_at_any_time_is_not_the_jobs_own():
    job = Job()
    assert ABORT not in [job.dies(Failure(log=HANG), runtime=h * HOUR) for h in (9, 30, 4, 17) * 5]


@pytest.mark.parametrize("failure", [OOM, Failure(reason="TIMEOUT")])
def test_the_same_end_after_every_long_run_stops_by_the_third(failure):
    assert Job().restarts(failure, runtime=6 * HOUR) == 2


def bar(step):
    return f" 10%|# | {step}/90000 [00:02<00:40, 1.4it/s]\r"


@pytest.mark.parametrize(
    "log",
    [
        lambda n: "save_step: 99999\n" + steps(30, 1000 * n),
        lambda n: f"Resuming from step {1000 * n}\n",
        lambda n: bar(0) + bar(1000 * n + 1) + bar(1000 * n + 2) + "\n",
        lambda n: f"Sanity check step 2 loss 3\nEpoch {n}: {bar(5)}\n",
        lambda n: f"{{'loss': 0.5, 'epoch': 0.{n:02}}}\n",
        lambda n: TIME_LIMIT.join(steps(60, 1000 * k) for k in range(n + 1)),
    ],
    ids=["steps", "a notice", "a bar", "epochs", "parts of an epoch", "an appended log"],
)
def test_a_log_that_resumed_further_on_shows_progress(log):
    job = Job()
    found = [Scanner().finish(Failure(log=log(n) + TIME_LIMIT)) for n in range(20)]
    assert job.restarts(*found, most=20, runtime=4 * HOUR) is None


def test_a_log_that_starts_from_zero_shows_none_however_far_it_gets():
    attempts = [Failure(log=steps(100 + n) + TIME_LIMIT) for n in range(5)]
    assert Job().restarts(*attempts, runtime=4 * HOUR) == 2


def test_the_launchers_progress_goes_before_the_logs():
    attempts = [Failure(log=steps(5, 100 * n) + TIME_LIMIT) for n in range(5)]
    assert Job().restarts(*attempts, runtime=4 * HOUR, progress=0) == 2


@pytest.mark.parametrize(
    ("first", "later"),
    [({"progress": 10}, {"progress": 9000}), ({"runtime": HOUR}, {"runtime": 7 * DAY})],
)
def test_a_second_chance_expires(first, later):
    job = Job()
    assert [job.dies(KEY, **first), job.dies(KEY, **later)] == [COUNT, COUNT]
    assert job.last.history.failures == 1


def test_an_ecc_error_every_61_minutes_ends():
    assert Job().restarts(ECC, runtime=61 * MINUTE) == 15


@pytest.mark.parametrize("runtime", [None, 10, 61 * MINUTE, DAY])
@pytest.mark.parametrize(
    "failures", [(ECC, OOM), (KILLED,), (KEY, REFUSED), (PREEMPTED, KILLED), (PREEMPTED, ECC)]
)
def test_every_life_with_no_sign_of_progress_ends(failures, runtime):
    assert Job().restarts(*failures, runtime=runtime) is not None


def test_stated_preemptions_never_end_a_life_nor_use_up_its_refills():
    job = Job()
    assert job.restarts(PREEMPTED, runtime=2 * HOUR) is None
    assert job.restarts(OOM, REFUSED, most=50, runtime=DAY) is None


@pytest.mark.parametrize("runtime", [30 * MINUTE, None])
def test_fifty_preemptions_wait_under_ten_minutes_in_all(runtime):
    job = Job()
    assert job.restarts(PREEMPTED, most=50, runtime=runtime) is None
    assert sum(job.delays) < 10 * MINUTE


def test_preemptions_in_quick_succession_back_off():
    job = Job()
    job.restarts(PREEMPTED, most=5, runtime=20)
    assert job.delays[0] == 0 and job.delays == sorted(set(job.delays)) and job.delays[-1] >= 80


HOST_TROUBLE = [
    died("RuntimeError: No CUDA GPUs are available", host="a"),
    died("RuntimeError: CUDA-capable device(s) is/are busy or unavailable", host="a"),
    died(IO_ERROR, host="a"),
    died("OSError: [Errno 28] No space left on device: '/tmp/x'", host="a"),
    died("RuntimeError: The NVIDIA driver on your system is too old", host="a"),
    Failure(exit_code=-11, host="a"),
]


@pytest.mark.parametrize("failure", HOST_TROUBLE, ids=range(6))
@pytest.mark.parametrize(("spares", "excluded"), [(1, ("a",)), (0, ()), (None, ())])
def test_trouble_that_comes_twice_on_a_host_moves_the_job_if_it_can(failure, spares, excluded):
    job = Job()
    job.restarts(failure, most=2, spare_hosts=spares)
    assert [decision.exclude_hosts for decision in job.decisions] == [(), excluded]
    assert not spares or (job.last.verdict, job.last.basis) == (COUNT, "spare_host")


@pytest.mark.parametrize(
    "failures",
    [
        [died(IO_ERROR, host=host) for host in "ab"],
        [died(OUTAGES[1], host="a")] * 2,
        [died("OSError: [Errno 122] Disk quota exceeded", host="a")] * 2,
    ],
)
def test_other_repeats_blame_no_host(failures):
    job = Job()
    job.restarts(*failures, most=2, spare_hosts=3)
    assert job.last.exclude_hosts == ()


def test_a_crash_that_follows_the_job_to_another_host_ends_it():
    crashes = [Failure(exit_code=-11, host=host) for host in "aab"]
    assert Job().restarts(*crashes, spare_hosts=5) == 2


def test_a_hardware_fault_waits_for_a_spare_host():
    job, fault = Job(), died(ECC, host="a")
    assert job.restarts(fault, most=8, spare_hosts=0) is None
    assert (job.last.verdict, job.last.basis, job.last.exclude_hosts) == (
        FREE,
        "no_spare_hosts",
        (),
    )
    assert min(job.delays) >= MINUTE
    assert (job.dies(fault, spare_hosts=1), job.last.exclude_hosts) == (FREE, ("a",))


def test_my_own_host_bound_abort_does_not_wait_for_a_spare():
    job = Job(rules=[Rule(id="mine", verdict="abort", pattern="slot is dead", host_bound=True)])
    assert job.dies(Failure(log="slot is dead", host="a"), spare_hosts=0) == ABORT


def test_a_later_call_that_finds_only_a_failed_probe_takes_the_charge_back():
    left = [Failure(), Failure(phase="probe", consecutive=1)]
    polled = classify(left, None, classify(left[0], attempt=1).history, attempt=1)
    assert (polled, polled.history.failures) == (classify(left, attempt=1), 0)


@pytest.mark.parametrize("longest", [20, 22, 1800])
def test_jitter_never_goes_below_the_backoff(longest):
    policy = Policy(backoff=20, max_backoff=longest)
    delays = [classify(ConnectionResetError(), policy, attempt=str(n)).delay for n in range(50)]
    assert 20 <= min(delays) <= max(delays) <= longest
