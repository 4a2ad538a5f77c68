"""The pod adapter and the imported Job policy.

The fixtures are from a real control plane with no kubelet: their conditions and the Job
controller's outcomes are real, and their container states were written through the API. The pods
that outcomes.json does not list are model-written, from Kueue's and the kubelet's source.
"""

import copy
import datetime
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import TYPO, fail_fast, traceback

from failclass import Failure, Findings, Policy, PolicyError, Rule, Verdict, classify
from failclass.adapters import from_kubernetes, job_policy, kubeflow_policy

RECORDS = Path(__file__).parents[1] / "fixtures" / "kubernetes"
OUTCOMES = {row["case"]: row for row in json.loads((RECORDS / "outcomes.json").read_text())}
FREE, COUNTED, STOP = Verdict.RETRY, Verdict.COUNT_AND_RETRY, Verdict.ABORT
BUG = traceback(TYPO)
PEER_LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:1"
PRESSURE = "The node was low on resource: memory. Container main was using 9Gi, request is 1Gi."
NO_PROGRAM = 'unable to start container process: exec: "pyhton": executable file not found in $PATH'
NOON = datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.timezone.utc).timestamp()


def record(name):
    return json.loads((RECORDS / f"{name}.json").read_text())


def at(seconds):
    moment = datetime.datetime.fromtimestamp(NOON + seconds, datetime.timezone.utc)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def ended(code, reason="Error", message="", start=-100, end=0):
    times = {"startedAt": at(start), "finishedAt": at(end)}
    return {"terminated": {"exitCode": code, "reason": reason, "message": message, **times}}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def running(start=-100):
    return {"running": {"startedAt": at(start)}}


def disrupted(reason, message="", when=0, status="True"):
    condition = {"type": "DisruptionTarget", "status": status, "reason": reason}
    return [{**condition, "message": message, "lastTransitionTime": at(when)}]


def pod(state=None, *, last=None, rank=0, init=None, sidecar=None, command=(), **status):
    firsts = [("init", init, {}), ("proxy", sidecar, {"restartPolicy": "Always"})]
    return {
        "metadata": {
            "name": f"train-{rank}",
            "annotations": {"batch.kubernetes.io/job-completion-index": str(rank)},
        },
        "spec": {
            "nodeName": f"node-{rank}",
            "containers": [{"name": "main", "command": list(command)}],
            "initContainers": [{"name": name, **spec} for name, its, spec in firsts if its],
        },
        "status": {
            "phase": "Failed",
            "containerStatuses": [{"name": "main", "state": state, "lastState": last}],
            "initContainerStatuses": [{"name": n, "state": its} for n, its, _ in firsts if its],
            **status,
        },
    }


def decide(pods, logs=None, policy=None):
    return fail_fast(from_kubernetes(pods, logs), policy)


def life(failure, attempts, policy=None):
    history, verdicts = None, []
    for _ in range(attempts):
        decision = fail_fast(failure, policy, history)
        history = decision.history
        verdicts.append(decision.verdict)
    return verdicts


def failclass(*words, **options):
    command = [sys.executable, "-m", "failclass", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.parametrize("case", OUTCOMES)
def test_only_a_really_disrupted_pod_is_free(case):
    decision = decide(record(f"{case}.pod"))
    assert decision.verdict is (FREE if OUTCOMES[case]["disruption"] else COUNTED)
    assert (decision.category == "memory") == (case == "oomkilled")


def test_an_eviction_shows_before_the_pod_has_stopped():
    assert decide(record("evicted.pod-disrupted")).category == "preemption"


def test_an_eviction_outranks_what_the_peers_died_of():
    evicted = pod(ended(143, end=9), rank=1, conditions=disrupted("EvictionByEvictionAPI", when=8))
    decision = decide([pod(ended(1)), evicted], {"train-0": BUG})
    assert (decision.verdict, decision.evidence.rank) == (FREE, 1)


@pytest.mark.parametrize(
    "status",
    [
        {"conditions": disrupted("PreemptionByScheduler")},
        {"reason": "NodeShutdown"},
        {"reason": "Preempting", "conditions": disrupted("TerminationByKubelet")},
        {
            "reason": "Terminated",
            "message": "Pod was terminated in response to imminent node shutdown.",
            "conditions": disrupted("TerminationByKubelet", when=90),
        },
    ],
)
@pytest.mark.parametrize(("code", "phase"), [(137, "Failed"), (0, "Succeeded")])
def test_what_the_job_cannot_have_caused_is_free_without_limit(status, code, phase):
    evidence = from_kubernetes(pod(ended(code), phase=phase, **status))
    assert evidence[0].preempted
    assert life(evidence, 20) == [FREE] * 20


@pytest.mark.parametrize(
    "status",
    [
        {"reason": "Evicted", "message": PRESSURE},
        {"reason": "Evicted", "message": PRESSURE, "conditions": disrupted("TerminationByKubelet")},
        {"conditions": disrupted("TerminationByKubelet", PRESSURE)},
        {"conditions": disrupted("SomeFutureReason")},
    ],
)
def test_node_pressure_is_free_only_for_a_while(status):
    evidence = from_kubernetes(pod(ended(137), **status))
    assert life(evidence, 16) == [FREE] * 10 + [COUNTED] * 5 + [STOP]


@pytest.mark.parametrize("conditions", [[], disrupted("TerminationByKubelet")])
@pytest.mark.parametrize(
    "message",
    [
        "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ",
        'Container main exceeded its local ephemeral storage limit "1Gi". ',
        'Usage of EmptyDir volume "cache" exceeds the limit "1Gi". ',
    ],
)
def test_an_eviction_for_the_pods_own_limits_counts(message, conditions):
    decision = decide(pod(ended(137), reason="Evicted", message=message, conditions=conditions))
    assert (decision.verdict, decision.category) == (COUNTED, "storage")
    assert "in doubt" not in decision.reason


@pytest.mark.parametrize(
    "status",
    [
        {"reason": "Evicted"},
        {"conditions": disrupted("EvictionByEvictionAPI", status="False")},
        {"conditions": disrupted("EvictionByEvictionAPI", "Eviction API: evicting", when=600)},
    ],
)
def test_a_bare_word_a_withdrawn_mark_or_a_later_drain_excuses_nothing(status):
    assert decide(pod(ended(1), **status)).verdict is COUNTED
    assert decide(pod(ended(1), **status), BUG).verdict is STOP


@pytest.mark.parametrize(
    ("failed", "verdict", "category"),
    [
        (pod(ended(0, "OOMKilled"), phase="Succeeded"), COUNTED, "memory"),
        (pod(ended(143), reason="DeadlineExceeded"), COUNTED, "time_limit"),
        (pod(reason="NodeLost", phase="Unknown"), FREE, "hardware"),
        (pod(), COUNTED, "unknown"),
        (pod(ended(1, message=BUG)), STOP, "code"),
        (pod(waiting("InvalidImageName"), phase="Pending"), STOP, "config"),
        (pod(waiting("CreateContainerConfigError", 'secret "hub" not found')), STOP, "config"),
        (pod(waiting("ErrImagePull", "pull access denied for train")), STOP, "config"),
        (pod(waiting("ImagePullBackOff", 'Back-off pulling image "t:1"')), COUNTED, "unknown"),
        (pod(ended(128, "StartError", NO_PROGRAM)), STOP, "config"),
        (pod(waiting("PodInitializing"), init=ended(1, message=BUG)), STOP, "code"),
        (pod(waiting("PodInitializing"), sidecar=waiting("InvalidImageName")), STOP, "config"),
        (pod(waiting("CrashLoopBackOff"), last=ended(137, "OOMKilled")), COUNTED, "memory"),
        (pod(running(5), last=ended(139), phase="Running"), COUNTED, "crash"),
    ],
)
def test_a_status_names_the_cause(failed, verdict, category):
    assert from_kubernetes(failed)
    decision = decide(failed)
    assert (decision.verdict, decision.category) == (verdict, category)


def test_healthy_pods_give_nothing():
    healthy = [
        pod(running(), init=ended(0, "Completed"), phase="Running"),
        pod(waiting("ContainerCreating"), phase="Pending"),
        pod(ended(0, "Completed"), sidecar=ended(137), phase="Succeeded"),
    ]
    assert from_kubernetes(healthy) == from_kubernetes({"kind": "List", "items": None}) == []


def test_a_sidecar_is_not_blamed_once_the_job_has_begun():
    failed = pod(ended(1), sidecar=ended(130, "OOMKilled"))
    assert decide(failed, {"train-0/proxy": BUG}).category == "unknown"


def test_a_crash_that_a_container_got_over_is_not_blamed():
    recovered = pod(running(-9000), last=ended(1, message=BUG, end=-9010), phase="Running")
    assert decide([recovered, pod(ended(137), rank=1)]).verdict is COUNTED


def test_the_exit_code_of_a_lost_container_is_not_believed():
    evidence = from_kubernetes(pod(ended(137, "ContainerStatusUnknown")))
    assert [failure.exit_code for failure in evidence] == [None, None]


def test_rank_host_and_times_are_filled_in():
    failed = pod(ended(1, start=-50), init=ended(0, start=-900, end=-60), rank=3)
    facts = {(f.rank, f.host, f.started, f.ended) for f in from_kubernetes(failed)}
    assert facts == {(3, "node-3", NOON - 50, NOON)}
    failed["spec"]["containers"][0]["env"] = [{"name": "RANK", "value": "4"}]
    assert from_kubernetes(failed)[0].rank == 4


def test_a_job_that_ran_for_hours_gets_its_second_chance():
    failed = pod(ended(1, start=-7200), init=ended(0, start=-7300, end=-7210))
    assert classify(from_kubernetes(failed, BUG)).verdict is COUNTED


def test_a_container_that_never_started_did_not_run_since_1970():
    failed = pod(ended(128, "StartError", NO_PROGRAM, start=-NOON))
    assert decide(failed).verdict is STOP


@pytest.mark.parametrize("name", ["train-1", "train-1/main"])
@pytest.mark.parametrize("log", [BUG, BUG.encode()])
def test_logs_find_their_pod(name, log):
    decision = decide([pod(ended(1)), pod(ended(1), rank=1)], {"train-0": PEER_LOST, name: log})
    assert (decision.verdict, decision.followers) == (STOP, 1)
    assert (decision.evidence.source, decision.evidence.host) == ("train-1/main", "node-1")


def test_a_pods_log_goes_to_the_container_that_failed():
    failed = pod(waiting("PodInitializing"), init=ended(1))
    assert decide(failed, BUG).evidence.source == "train-0/init"


def test_the_log_of_a_pod_that_still_runs_is_read_but_not_that_of_one_that_succeeded():
    logs = {"train-1": BUG}
    assert decide([pod(ended(1)), pod(running(), rank=1, phase="Running")], logs).verdict is STOP
    done = pod(ended(0), rank=1, phase="Succeeded")
    assert decide([pod(ended(1)), done], logs).verdict is COUNTED


def test_a_log_for_no_pod_is_a_warning():
    assert "trian-0" in decide(pod(ended(1)), {"trian-0": BUG}).warnings[0]


def test_a_rule_can_name_a_container():
    rule = Rule(id="download", verdict="retry", labels={"container": "init", "exit_code": "7"})
    assert decide(pod(init=ended(7)), policy=Policy(rules=[rule])).verdict is FREE
    assert decide(pod(ended(7)), policy=Policy(rules=[rule])).verdict is COUNTED


def test_every_form_reads_alike():
    one = record("evicted.pod")
    text, listed = json.dumps(one), {"kind": "PodList", "items": [one]}
    for form in (text, "\ufeff" + text, text.encode(), listed, json.dumps(listed), [text], (one,)):
        assert from_kubernetes(form) == from_kubernetes(one)


@pytest.mark.parametrize("wrong", [None, 7, {}, "train-0", '"x"', [[]], record("exit-1.job")])
def test_the_wrong_kind_of_object_is_refused(wrong):
    with pytest.raises(TypeError, match="expected a pod or a list of pods"):
        from_kubernetes(wrong)


@pytest.mark.parametrize("logs", [BUG, [BUG], {"train-0": 7}])
def test_logs_that_cannot_be_placed_are_refused(logs):
    with pytest.raises(TypeError, match="expected logs as a mapping"):
        from_kubernetes([pod(), pod(rank=1)], logs)


def places(value):
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


ODD = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
) | st.sampled_from(["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z", '{"failclass":[7]}'])
FULL = pod(
    ended(1),
    last=ended(2),
    init=ended(0),
    sidecar=running(),
    command=["python"],
    reason="Evicted",
    conditions=disrupted("DeletionByPodGC"),
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_odd_content_never_raises(data):
    odd = copy.deepcopy(FULL)
    for owner, key in data.draw(st.lists(st.sampled_from(list(places(odd))), max_size=6)):
        owner[key] = data.draw(ODD)
    assert decide({**odd, "kind": "Pod"}, BUG).verdict in Verdict


@pytest.fixture
def wrapped(tmp_path):
    """Give the end of a container whose program ran under `failclass run`."""

    def wrapped(program, *options):
        message = tmp_path / "termination-log"
        words = ["--termination-log", message, *options, "--", sys.executable, "-c", program]
        return ended(failclass("run", *words).returncode, message=message.read_text())

    return wrapped


def test_termination_messages_let_one_place_decide(wrapped):
    peer, bug = wrapped(f"raise SystemExit({PEER_LOST!r})"), wrapped("warmup")
    assert [end["terminated"]["exitCode"] for end in (peer, bug)] == [210, 93]
    evidence = from_kubernetes([pod(peer), pod(bug, rank=1)])
    assert all(item.exit_code is None for item in evidence if isinstance(item, Failure))
    found = [(item.rank, item.started, item.ended) for item in evidence if type(item) is Findings]
    assert found == [(0, NOON - 100, NOON), (1, NOON - 100, NOON)]
    decision = fail_fast(evidence)
    assert (decision.verdict, decision.followers, decision.warnings) == (STOP, 1, ())
    place = decision.evidence
    assert (place.rank, place.host, place.source) == (1, "node-1", "train-1/main")

    # Kubernetes and Kubeflow do go by the wrapper's code.
    job = {"podFailurePolicy": {"rules": [on_codes("FailJob", "In", 93)]}}
    for policy in (job_policy(job), kubeflow_policy("ExitCode")):
        assert [decide(pod(end), policy=policy).verdict for end in (peer, bug)] == [COUNTED, STOP]


@pytest.mark.parametrize("options", [[], ["--host", "train-2"]])
def test_a_hosts_fault_in_a_termination_message_excludes_the_node(wrapped, options):
    end = wrapped("raise RuntimeError('CUDA error: uncorrectable ECC error encountered')", *options)
    assert decide(pod(end, rank=2)).exclude_hosts == ("node-2",)


def test_the_kubelets_word_outranks_the_findings(wrapped):
    end = wrapped("warmup")
    end["terminated"]["reason"] = "OOMKilled"
    assert decide(pod(end)).category == "memory"


@pytest.mark.parametrize("message", ["", '{"failclass":[{"found":[{"text":"NameError: x'])
def test_lost_findings_are_a_warning(message):
    failed = pod(ended(93, message=message), command=["failclass", "run", "--", "python"])
    assert [(f.exit_code, f.log) for f in from_kubernetes(failed)] == [(None, None)] * 2
    assert "--termination-log" in decide(failed).warnings[0]
    assert from_kubernetes(pod(ended(93)))[1].exit_code == 93


@pytest.mark.parametrize(("case", "status"), [("preempted", 211), ("oomkilled", 210)])
def test_the_command_line_reads_a_pod(case, status):
    result = failclass("classify", "--from", "kubernetes", "--status", RECORDS / f"{case}.pod.json")
    assert result.returncode == status
    assert f"node-{case}" in result.stdout


def test_the_command_line_reads_a_list_from_kubectl(wrapped):
    pods = {"kind": "List", "items": [pod(ended(143)), pod(wrapped("warmup"), rank=1)]}
    result = failclass("classify", "--from", "kubernetes", "--status", "-", input=json.dumps(pods))
    assert result.returncode == 93
    assert "name 'warmup' is not defined" in result.stdout


def test_the_command_line_refuses_a_job():
    result = failclass("classify", "--from", "kubernetes", RECORDS / "exit-1.job.json")
    assert result.returncode == 2
    assert "expected a pod" in result.stderr and "not Job" in result.stderr


def on_codes(action, operator, *values):
    return {"action": action, "onExitCodes": {"operator": operator, "values": list(values)}}


@pytest.mark.parametrize("case", OUTCOMES)
def test_an_imported_policy_gives_the_job_controllers_outcome(case):
    decision = decide(record(f"{case}.pod"), BUG, job_policy(record(f"{case}.job")))
    # The deadline ended that Job, which no pod shows; its pod was counted.
    verdicts = {"Ignore": FREE, "Count": COUNTED, "DeadlineExceeded": COUNTED}
    assert decision.verdict is verdicts.get(OUTCOMES[case]["outcome"], STOP)
    if OUTCOMES[case]["outcome"] == "FailJob":
        assert decision.rule == f"job.rule-{OUTCOMES[case]['message'].split()[-1]}"


@pytest.mark.parametrize(
    ("spec", "restarts"),
    [
        ({"template": {}}, 6),
        ({"backoffLimit": 0}, 0),
        ({"backoffLimit": 2**31 - 1, "backoffLimitPerIndex": 4}, 4),
        ({"backoffLimit": 4, "template": {"spec": {"restartPolicy": "OnFailure"}}}, 3),
    ],
)
def test_only_the_backoff_limit_ends_a_repeating_failure(spec, restarts):
    rules = [on_codes("Count", "In", 1)]
    policy = job_policy({"kind": "Job", "spec": {**spec, "podFailurePolicy": {"rules": rules}}})
    evidence = from_kubernetes(pod(ended(1)), BUG)
    assert life(evidence, restarts + 1, policy) == [COUNTED] * restarts + [STOP]


def test_ignore_has_no_limit():
    policy = job_policy((RECORDS / "exit-75.job.json").read_text())
    assert life(from_kubernetes(record("exit-75.pod")), 30, policy) == [FREE] * 30
    assert Policy.from_dict(policy.to_dict()) == policy


@pytest.mark.parametrize(
    ("rule", "failed", "matches"),
    [
        (("In", -9), pod(ended(137)), False),
        (("NotIn", -9), pod(ended(137)), True),
        (("NotIn", 1), pod(ended(-1073741510)), True),
        (("NotIn", -1073741510), pod(ended(-1073741510)), False),
        (("NotIn", 1), pod(ended(0, "OOMKilled")), False),
        (("NotIn", 1), pod(), False),
        (("In", 2), pod(waiting("CrashLoopBackOff"), last=ended(2)), False),
        (("In", 137), pod(ended(1), sidecar=ended(137)), True),
        (("In", 137), pod(ended(137, "ContainerStatusUnknown")), True),
    ],
)
def test_exit_codes_match_as_kubernetes_sees_them(rule, failed, matches):
    policy = job_policy({"podFailurePolicy": {"rules": [on_codes("FailJob", *rule)]}})
    assert decide(failed, policy=policy).verdict is (STOP if matches else COUNTED)


def test_a_malformed_job_lists_every_fault():
    rules = [
        on_codes("Fail", "In", 1),
        on_codes("Count", "in", 1),
        on_codes("Count", "In", 0),
        on_codes("Count", "NotIn", "1"),
        {"action": "Count"},
        {"action": "Count", "onPodConditions": [{}]},
    ]
    with pytest.raises(PolicyError) as caught:
        job_policy({"backoffLimit": -1, "podFailurePolicy": {"rules": rules}})
    places = [fault.partition(":")[0] for fault in caught.value.faults]
    assert places == [f"podFailurePolicy rule {index}" for index in range(6)] + ["backoffLimit"]


@pytest.mark.parametrize("wrong", [None, {}, "train", record("exit-1.pod")])
def test_what_is_no_job_is_refused(wrong):
    with pytest.raises(TypeError, match="expected a Job"):
        job_policy(wrong)


def stopped_by_kueue(reason, message="", when=0):
    return [{**disrupted(reason, message, when)[0], "type": "TerminationTarget"}]


def test_kueues_preemption_is_free_without_limit():
    evidence = from_kubernetes(record("kueue-preempted.pod"), BUG)
    assert evidence[0].preempted and life(evidence, 20) == [FREE] * 20
    mark = stopped_by_kueue("WorkloadEvictedDueToPreempted")
    assert decide(pod(running(), phase="Running", conditions=mark)).verdict is FREE


def test_kueues_other_stops_give_their_reason_and_message():
    reason, message = "WorkloadEvictedDueToPodsReadyTimeout", "Exceeded the PodsReady timeout a/b"
    evidence = from_kubernetes(pod(ended(143), conditions=stopped_by_kueue(reason, message)))
    assert (evidence[0].reason, evidence[0].log, evidence[0].preempted) == (reason, message, False)
    assert life(evidence, 20)[-1] is STOP


def test_kueues_mark_on_a_pod_that_had_long_been_dead_excuses_nothing():
    mark = stopped_by_kueue("WorkloadEvictedDueToPreempted", "Preempted to accommodate a", 900)
    assert (
        decide(pod(ended(1), conditions=mark), "NameError: name 'x' is not defined").verdict is STOP
    )


@pytest.mark.parametrize("log", [None, "step 1\n"])
@pytest.mark.parametrize(
    "case", ["containerd-missing-blob", "device-plugin-restarting", "host-ip-unknown"]
)
def test_a_reason_to_wait_never_comes_without_its_message(case, log):
    stuck = record(f"{case}.pod")
    wait = stuck["status"]["containerStatuses"][0]["state"]["waiting"]
    stated = [(f.reason, f.log) for f in from_kubernetes(stuck, log) if f.reason]
    assert stated == [(wait["reason"], wait["message"])]
    assert decide(stuck, log).verdict is not STOP


def test_a_wrapper_with_its_own_codes_is_recognised(wrapped):
    codes = ["--status-codes", "1,139,75"]
    end = wrapped("raise SystemExit(5)", *codes)
    assert end["terminated"]["exitCode"] == 139
    assert decide(pod(end)).category == "unknown"
    for command in (
        ["failclass", "run", *codes, "--"],
        ["sh", "-c", "failclass run --status-codes='1, 139, 75' -- a"],
    ):
        assert decide(pod(ended(139), command=command)).category == "unknown"
    assert decide(pod(ended(139), command=["failclass", "run", "--", *codes])).category == "crash"


def test_yaml_is_refused_with_a_pointer_to_json():
    result = failclass("classify", "--from", "kubernetes", "-", input="apiVersion: v1\nkind: Pod\n")
    assert result.returncode == 2 and "-o json" in result.stderr


def killing(message, when=-30, name="train-0"):
    event = {"involvedObject": {"kind": "Pod", "name": name}, "reason": "Killing"}
    return {**event, "kind": "Event", "message": message, "lastTimestamp": at(when)}


@pytest.mark.parametrize(
    ("event", "category"),
    [
        (killing("Container main failed liveness probe, will be restarted"), "hang"),
        (killing("Container main failed startup probe"), "hang"),
        (killing("Container main failed liveness probe", when=-500), "unknown"),
        (killing("Container main failed liveness probe", name="train-1"), "unknown"),
        (killing("Container proxy failed liveness probe"), "unknown"),
        (killing("Stopping container main"), "unknown"),
    ],
)
def test_a_probes_kill_of_this_run_is_a_hang(event, category):
    assert decide({"kind": "List", "items": [pod(ended(137)), event]}).category == category


def test_a_probes_kill_is_a_hang_under_the_wrapper_too(wrapped):
    end = wrapped("import os; os.kill(os.getpid(), 15)")
    decision = decide([pod(end), killing("Container main failed liveness probe")])
    assert (decision.verdict, decision.category) == (COUNTED, "hang")


def test_last_words_in_a_termination_message_name_their_pod(wrapped):
    evidence = decide(pod(wrapped("raise SystemExit('the frobnicator gave up')"), rank=2)).evidence
    assert "frobnicator" in evidence.text
    assert (evidence.rank, evidence.host, evidence.source) == (2, "node-2", "train-2/main")
