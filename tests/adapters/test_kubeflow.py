"""A Kubeflow user picks a restartPolicy, and the job's pods die in every way."""

import pytest

from failclass import Failure, Policy, PolicyError, Verdict, classify
from failclass.adapters import from_kubernetes, kubeflow_policy

FREE, COUNTED, STOP = Verdict.RETRY, Verdict.COUNT_AND_RETRY, Verdict.ABORT
RESTARTING = ["Always", "OnFailure", "ExitCode"]


def verdicts(policy, *failures):
    history, given = None, []
    for failure in failures:
        decision = classify(failure, policy, history)
        history = decision.history
        given.append(decision.verdict)
    return given


def failed_pod(status=(), **exit_codes):
    statuses = [
        {"name": name, "state": {"terminated": {"exitCode": code}} if code is not None else {}}
        for name, code in exit_codes.items()
    ]
    status = {"phase": "Failed", "containerStatuses": statuses, **dict(status)}
    return from_kubernetes({"kind": "Pod", "status": status})


@pytest.mark.parametrize("restart_policy", ["Always", "OnFailure"])
def test_always_and_on_failure_restart_even_a_bug_without_end(restart_policy):
    bug = Failure(exit_code=1, log="NameError: name 'model' is not defined")
    assert verdicts(kubeflow_policy(restart_policy), *[bug] * 30) == [COUNTED] * 30


@pytest.mark.parametrize(
    "failure", [Failure(exit_code=1), Failure(exit_code=137), Failure(preempted=True), Failure()]
)
def test_never_ends_the_job_whatever_happened(failure):
    assert verdicts(kubeflow_policy("Never", backoff_limit=5), failure) == [STOP]


def test_exit_code_stops_below_128_and_restarts_from_128():
    policy = kubeflow_policy("ExitCode")
    for code in (*range(256), -9, -15, 3221225477):
        expected = STOP if 0 <= code < 128 else COUNTED
        assert verdicts(policy, Failure(exit_code=code)) == [expected], code


@pytest.mark.parametrize(
    "ended_by_the_system",
    [
        Failure(),
        Failure(reason="UnexpectedAdmissionError"),
        Failure(preempted=True),
        failed_pod({"reason": "Evicted", "message": "The node was low on resource: memory."}),
        failed_pod({"reason": "NodeAffinity"}, pytorch=None),
    ],
)
def test_a_pod_with_no_exit_code_restarts_under_all_but_never(ended_by_the_system):
    for restart_policy in RESTARTING:
        policy = kubeflow_policy(restart_policy, backoff_limit=0)
        assert verdicts(policy, ended_by_the_system) == [FREE]
    assert verdicts(kubeflow_policy("Never"), ended_by_the_system) == [STOP]


@pytest.mark.parametrize("restart_policy", RESTARTING)
def test_the_backoff_limit_counts_exits_but_not_preemptions(restart_policy):
    killed, preempted = Failure(exit_code=137), Failure(exit_code=143, preempted=True)
    life = verdicts(kubeflow_policy(restart_policy, 2), killed, killed, *[preempted] * 20, killed)
    assert life == [COUNTED, COUNTED, *[FREE] * 20, STOP]


def test_a_backoff_limit_also_ends_a_loop_of_pods_that_never_ran():
    life = verdicts(kubeflow_policy("ExitCode", 1), *[Failure()] * 12)
    assert life == [*[FREE] * 10, COUNTED, STOP]


@pytest.mark.parametrize(
    ("exit_codes", "verdict"),
    [
        ({"pytorch": 137, "proxy": 1}, COUNTED),
        ({"pytorch": 1, "proxy": 137}, STOP),
        ({"pytorch": 0, "proxy": 137}, STOP),
        ({"pytorch": None, "proxy": 1}, FREE),
        ({"main": 1}, STOP),
        ({"main": 137, "proxy": 0}, COUNTED),
    ],
)
def test_exit_code_reads_the_frameworks_own_container_if_there_is_one(exit_codes, verdict):
    assert verdicts(kubeflow_policy("ExitCode"), failed_pod(**exit_codes)) == [verdict]


def test_a_container_that_the_kubelet_restarts_counts():
    status = {
        "name": "pytorch",
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1}},
    }
    pod = from_kubernetes({"status": {"phase": "Running", "containerStatuses": [status]}})
    assert verdicts(kubeflow_policy("OnFailure", 1), pod, pod) == [COUNTED, STOP]


def test_a_long_run_refills_the_limit_unless_the_progress_is_zero():
    policy = kubeflow_policy("ExitCode", 1)
    history = classify(Failure(exit_code=137), policy).history
    long_run = Failure(exit_code=137, started=0, ended=7200)
    assert classify(long_run, policy, history).verdict is COUNTED
    assert classify(long_run, policy, history, progress=0).verdict is STOP


def test_the_policy_can_be_stored():
    policy = kubeflow_policy("ExitCode", 3)
    assert Policy.from_dict(policy.to_dict()) == policy


def test_a_mistake_is_refused_at_once():
    with pytest.raises(PolicyError, match=r"(?s)restart_policy.*did you mean.*backoff_limit"):
        kubeflow_policy("OnFailur", backoff_limit="3")
