"""The adapter, the imported policy and the examples, against a real control plane."""

import collections
import contextlib
import json
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from kubernetes_cluster import container, control_plane, now, running, wait_for
from samples import PREEMPTED

from failclass import History, Verdict, classify
from failclass.adapters import from_kubernetes, job_policy
from failclass.files import read_history

pytestmark = pytest.mark.launcher

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
BUG = "print(lossess)"
NAME_ERROR = "NameError: name 'lossess' is not defined"
LIKELY_BUG = "{}['warmup']"
PEER_LOST = "raise ConnectionResetError(104, 'Connection reset by peer')"
BAD_GPU = "raise RuntimeError('CUDA error: uncorrectable ECC error encountered')"
SPOT = f"raise SystemExit({PREEMPTED!r})"
STOPPED = "import os, time; os.kill(os.getppid(), 15); time.sleep(180)"
KEEP = "example.com/test"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as cluster:
        for index in range(3):
            cluster.add_node(f"node-{index}")
        yield cluster


@pytest.fixture
def namespace(cluster):
    name = cluster.core.create_namespace({"metadata": {"generateName": "test-"}}).metadata.name
    cluster.add_claim(name, "train-state")
    return name


@pytest.fixture
def start(tmp_path):
    """Start a pod's own command on a program, with its variables and mounts, as a kubelet would."""

    @contextlib.contextmanager
    def start(pod, program):
        spec, message = pod.spec.containers[0], tmp_path / "termination-log"
        message.write_text("")
        (tmp_path / "train.py").write_text(program)
        env = {variable.name: value_of(variable, pod) for variable in spec.env or []}
        mounted = {spec.termination_message_path: message}
        mounted |= {mount.mount_path: tmp_path / mount.name for mount in spec.volume_mounts or []}

        def expanded(word):
            for inside, outside in mounted.items():
                word = word.replace(inside, str(outside))
            return re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], word)

        command = list(map(expanded, spec.command + (spec.args or [])))
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        options = {"cwd": tmp_path, "env": os.environ | env, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    return start


def value_of(variable, pod):
    if not variable.value_from:
        return variable.value
    path = variable.value_from.field_ref.field_path
    field, key = re.fullmatch(r"metadata\.(\w+)(?:\['(.+)'\])?", path).groups()
    return getattr(pod.metadata, field)[key] if key else getattr(pod.metadata, field)


@pytest.fixture
def die(cluster, start, tmp_path):
    """Run a pod's command to its end, and report that as a kubelet would."""

    def die(pod, program):
        with start(pod, program) as process:
            print(process.communicate(timeout=180)[1])
        cluster.end(pod, process.returncode, (tmp_path / "termination-log").read_text())
        return process.returncode

    return die


def scheduled(cluster, namespace, selector, count):
    def placed():
        pods = [pod for pod in cluster.pods(namespace, selector) if pod.spec.node_name]
        return pods if len(pods) == count else None

    return sorted(wait_for(placed, f"{count} pods"), key=lambda pod: pod.metadata.name)


def keep(cluster, pod):
    patch = {"metadata": {"finalizers": [KEEP]}}
    cluster.core.patch_namespaced_pod(pod.metadata.name, pod.metadata.namespace, patch)


def judged(cluster, pod):
    """Wait until the Job controller is done with a pod; give the pod and its Job."""
    namespace, name = pod.metadata.namespace, pod.metadata.owner_references[0].name

    def released():
        seen = cluster.core.read_namespaced_pod(pod.metadata.name, namespace)
        tracked = "batch.kubernetes.io/job-tracking" in (seen.metadata.finalizers or [])
        return None if tracked else seen

    def counted():
        job = cluster.batch.read_namespaced_job(name, namespace)
        return None if job.status.uncounted_terminated_pods.failed else job

    return wait_for(released, "the pod's release"), wait_for(counted, "the Job's count")


def failure_of(job):
    return next((c for c in job.status.conditions or [] if c.type == "FailureTarget"), None)


def verdict_of(job):
    if failure_of(job) or job.status.failed_indexes:
        return Verdict.ABORT
    return Verdict.COUNT_AND_RETRY if job.status.failed else Verdict.RETRY


@pytest.mark.parametrize(
    ("program", "evicted", "code", "verdict"),
    [
        (BUG, False, 93, Verdict.ABORT),
        (PEER_LOST, False, 210, Verdict.COUNT_AND_RETRY),
        (SPOT, False, 211, Verdict.RETRY),
        (BUG, True, 93, Verdict.RETRY),
        (STOPPED, True, 211, Verdict.RETRY),
    ],
)
def test_the_job_manifest_acts_on_the_verdict(
    cluster, namespace, die, tmp_path, program, evicted, code, verdict
):
    cluster.kubectl("create", "-n", namespace, "-f", EXAMPLES / "kubernetes_job.yaml")
    (pod,) = scheduled(cluster, namespace, "", 1)
    keep(cluster, pod)
    cluster.run(pod)
    if evicted:
        cluster.evict(pod)
    assert die(pod, program) == code
    pod, job = judged(cluster, pod)
    assert classify(from_kubernetes(pod)).verdict is verdict
    # The history counts, and the Job does not.
    assert verdict_of(job) is (Verdict.ABORT if verdict is Verdict.ABORT else Verdict.RETRY)
    assert read_history(tmp_path / f"state/{job.metadata.uid}.json").failures == (code == 210)
    assert classify(from_kubernetes(pod), job_policy(job)).verdict is verdict_of(job)


def assert_waits(start, pod):
    with start(pod, BUG) as process:
        assert process.stderr.readline().startswith("failclass: waiting ")
        process.terminate()
        assert process.wait(180) == 211


def test_the_jobs_next_pod_waits_and_confirms_a_bug_but_a_new_job_starts_afresh(
    cluster, namespace, start, die, tmp_path
):
    def submit():
        options = ["-f", EXAMPLES / "kubernetes_job.yaml", "-o", "jsonpath={.metadata.uid}"]
        uid = cluster.kubectl("create", "-n", namespace, *options)
        return uid, f"batch.kubernetes.io/controller-uid={uid}"

    _, own = submit()
    assert die(*scheduled(cluster, namespace, own, 1), LIKELY_BUG) == 210
    cluster.batch.delete_namespaced_job("train", namespace, propagation_policy="Background")
    uid, own = submit()
    (first,) = scheduled(cluster, namespace, own, 1)
    assert die(first, LIKELY_BUG) == 210
    pods = scheduled(cluster, namespace, own, 2)
    (second,) = (pod for pod in pods if pod.metadata.uid != first.metadata.uid)
    assert_waits(start, second)
    os.utime(tmp_path / f"state/{uid}.json", (0, 0))  # The delay passes.
    assert die(second, LIKELY_BUG) == 93
    assert verdict_of(judged(cluster, second)[1]) is Verdict.ABORT


def manifest(name):
    import yaml

    return yaml.safe_load((EXAMPLES / name).read_text())


def test_the_job_in_the_jobset_keeps_a_history_for_each_pod_across_restarts(
    cluster, namespace, start, die, tmp_path
):
    jobset = manifest("kubernetes_jobset.yaml")["spec"]
    spec = jobset["replicatedJobs"][0]["template"]["spec"] | {"completions": 2, "parallelism": 2}
    spec["template"]["spec"]["containers"][0]["command"][-2] = "python"  # For torchrun.

    def create(uid):
        """Do what JobSet's controller does at each start."""
        cluster.kubectl("delete", "jobs", "--all", "-n", namespace)
        spec["template"]["metadata"] = {"labels": {"jobset.sigs.k8s.io/jobset-uid": uid}}
        job = {"metadata": {"name": "train-node-0"}, "spec": spec}
        uid = cluster.batch.create_namespaced_job(namespace, job).metadata.uid
        return scheduled(cluster, namespace, f"batch.kubernetes.io/controller-uid={uid}", 2)

    def actions(pod):
        message = failure_of(judged(cluster, pod)[1]).message
        return [
            rule["action"]
            for rule in jobset["failurePolicy"]["rules"]
            if any(re.search(pattern, message) for pattern in rule["onJobFailureMessagePatterns"])
        ]

    failed, _ = create("first")
    assert die(failed, LIKELY_BUG) == 210
    assert actions(failed) == ["RestartJobSetAndIgnoreMaxRestarts"]
    failed, peer = create("first")
    assert_waits(start, failed)
    assert die(peer, BUG) == 93
    assert actions(peer) == ["FailJobSet"]
    assert die(create("second")[0], LIKELY_BUG) == 210


def test_a_pod_of_the_pytorchjob_waits_when_it_is_created_again(cluster, namespace, start, die):
    job = manifest("kubernetes_pytorchjob.yaml")
    assert job["metadata"].keys() == {"generateName"}
    spec = job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]
    pod, resubmitted = (
        cluster.core.create_namespaced_pod(namespace, {"metadata": {"name": name}, "spec": spec})
        for name in ("train-aaaaa-master-0", "train-bbbbb-master-0")
    )
    assert die(pod, LIKELY_BUG) == 210
    assert_waits(start, pod)
    assert die(resubmitted, LIKELY_BUG) == 210


def test_every_form_of_a_pod_list_reads_alike(cluster, namespace, die):
    cluster.kubectl("create", "-n", namespace, "-f", EXAMPLES / "kubernetes_job.yaml")
    (pod,) = scheduled(cluster, namespace, "", 1)
    die(pod, BUG)
    pod, job = judged(cluster, pod)
    listed = cluster.core.list_namespaced_pod(namespace)
    expected = from_kubernetes(cluster.kubectl("get", "pods", "-n", namespace, "-o", "json"))
    assert classify(expected).evidence.text == NAME_ERROR
    assert classify(expected).evidence.host == pod.spec.node_name
    assert expected[0].ended is not None
    for form in (listed, listed.items, listed.to_dict(), pod, pod.to_dict()):
        assert from_kubernetes(form) == expected

    policy = job_policy(cluster.kubectl("get", "job/train", "-n", namespace, "-o", "json"))
    jobs = cluster.batch.list_namespaced_job(namespace)
    for form in (job, job.spec, job.to_dict(), jobs.items[0]):
        assert job_policy(form) == policy
    for wrong in (job, jobs.items, cluster.core.list_node()):
        with pytest.raises(TypeError, match="expected a pod"):
            from_kubernetes(wrong)
    with pytest.raises(TypeError, match="expected a Job"):
        job_policy(listed.items[0])


CODES = [-1073741510, -9, 1, 42, 93, 137, 143, 211, 300]
CONDITIONS = ["DisruptionTarget", "example.com/ConfigIssue"]
SPEC = {
    "restartPolicy": "Never",
    "initContainers": [{"name": "init", "image": "train:1"}],
    "containers": [{"name": "main", "image": "train:1"}, {"name": "side", "image": "train:1"}],
}


def random_job(chance):
    indexed = chance.random() < 0.25
    actions = ["Ignore", "Ignore", "Count", "FailJob"] + indexed * ["FailIndex"]

    def rule():
        if chance.random() < 0.3:
            kinds = chance.sample(CONDITIONS, chance.randint(1, 2))
            wanted = [{"type": t, "status": chance.choice(["True", "False"])} for t in kinds]
            return {"action": chance.choice(actions), "onPodConditions": wanted}
        operator = chance.choice(["In", "NotIn"])
        values = chance.sample(CODES + (operator == "NotIn") * [0], chance.randint(1, 7))
        codes = {"operator": operator, "values": sorted(values)}
        if name := chance.choice([None, None, "main", "side", "init"]):
            codes["containerName"] = name
        return {"action": chance.choice(actions), "onExitCodes": codes}

    spec = {
        "podFailurePolicy": {"rules": [rule() for _ in range(chance.randint(1, 4))]},
        "backoffLimitPerIndex" if indexed else "backoffLimit": chance.choice([0, 1, 1, 6]),
        "template": {"metadata": {"finalizers": [KEEP]}, "spec": SPEC},
    }
    if indexed:
        spec.update(completionMode="Indexed", completions=1)
    return {"metadata": {"generateName": "job-"}, "spec": spec}


def random_status(chance):
    def ended():
        reason = chance.choice(["Error", "Error", "OOMKilled", "ContainerStatusUnknown"])
        message = chance.choice(["", "NameError: x", '{"failclass":[{"digest":"other"}]}'])
        code = chance.choice([0, 0, *CODES])
        return {"terminated": {"exitCode": code, "reason": reason, "message": message}}

    def status(name):
        if chance.random() < 0.25:
            return {**container(name, waiting={"reason": "PodInitializing"}), "lastState": ended()}
        return container(name, **ended())

    conditions = [
        {
            "type": kind,
            "status": chance.choice(["True", "False"]),
            "reason": chance.choice(["EvictionByEvictionAPI", "TerminationByKubelet"]),
            "lastTransitionTime": now(),
        }
        for kind in CONDITIONS
        if chance.random() < 0.5
    ]
    return {
        "phase": "Failed",
        "conditions": conditions,
        "initContainerStatuses": [status("init")],
        "containerStatuses": [status(name) for name in ("main", "side")],
    }


def test_an_imported_policy_agrees_with_the_job_controller(cluster, namespace):
    chance, cases = random.Random(1), 200
    for _ in range(cases):
        cluster.batch.create_namespaced_job(namespace, random_job(chance))
    pods = scheduled(cluster, namespace, "", cases)
    # Names are random, so order the pods by their Jobs' specs, to make each run the same.
    jobs = cluster.batch.list_namespaced_job(namespace).items
    specs = {job.metadata.name: str(job_policy(job).to_dict()) for job in jobs}
    pods.sort(key=lambda pod: specs[pod.metadata.owner_references[0].name])
    for pod in pods:
        cluster.set_status(pod, **random_status(chance))

    seen = collections.Counter()
    for pod, job in (judged(cluster, pod) for pod in pods):
        decision = classify(from_kubernetes(pod), job_policy(job))
        assert decision.verdict is verdict_of(job), (job.spec, job.status, pod.status)
        failure = failure_of(job)
        if failure and failure.reason == "PodFailurePolicy":
            index = re.search(r"rule at index (\d+)", failure.message)[1]
            assert decision.rule.split(".")[1] == f"rule-{index}"
        seen[failure.reason if failure else decision.verdict] += 1
    outcomes = ("retry", "count_and_retry", "PodFailurePolicy", "BackoffLimitExceeded")
    assert all(seen[outcome] >= 10 for outcome in outcomes), seen


def test_the_backoff_limit_is_spent_when_the_job_controller_says_so(cluster, namespace):
    spec = {"backoffLimit": 2, "parallelism": 3, "template": {"spec": SPEC}}
    cluster.batch.create_namespaced_job(namespace, {"metadata": {"name": "train"}, "spec": spec})
    history, spent = None, []
    for pod in scheduled(cluster, namespace, "", 3):
        pod, job = judged(cluster, cluster.end(pod, 1))
        decision = classify(from_kubernetes(pod), job_policy(job), history)
        assert decision.verdict is verdict_of(job)
        history = decision.history
        spent.append(decision.verdict is Verdict.ABORT)
    assert spent == [False, False, True]


def test_restarts_in_place_spend_the_limit_when_the_job_controller_says_so(cluster, namespace):
    template = {"spec": {"restartPolicy": "OnFailure", "containers": SPEC["containers"][:1]}}
    spec = {"backoffLimit": 2, "template": template}
    cluster.batch.create_namespaced_job(namespace, {"metadata": {"name": "train"}, "spec": spec})
    (pod,) = scheduled(cluster, namespace, "", 1)

    def seen_by_controller():
        job = cluster.batch.read_namespaced_job("train", namespace)
        return job if job.status.ready or failure_of(job) else None

    def failed():
        return failure_of(cluster.batch.read_namespaced_job("train", namespace))

    def restart(count):
        status = container("main", running={"startedAt": now()})
        status.update(restartCount=count, lastState={"terminated": {"exitCode": 1}})
        ready = [{"type": "Ready", "status": "True"}]
        return cluster.set_status(
            pod, phase="Running", containerStatuses=[status], conditions=ready
        )

    evidence, job = from_kubernetes(restart(1)), wait_for(seen_by_controller, "a ready pod")
    first = classify(evidence, job_policy(job))
    assert first.verdict is Verdict.COUNT_AND_RETRY and not failure_of(job)
    second = classify(from_kubernetes(restart(2)), job_policy(job), first.history)
    assert second.verdict is Verdict.ABORT
    assert wait_for(failed, "the Job's end").reason == "BackoffLimitExceeded"


class Gang:
    """The example's job, as its user sees it."""

    def __init__(self, cluster, namespace, log):
        self.cluster, self.namespace, self.log = cluster, namespace, log
        cluster.kubectl("create", "-n", namespace, "-f", EXAMPLES / "kubernetes_gang.yaml")

    def operator(self, settle):
        command = [sys.executable, EXAMPLES / "kubernetes_operator.py", self.namespace, str(settle)]
        env = {**os.environ, "KUBECONFIG": str(self.cluster.kubeconfig)}
        return running(command, self.log, env=env)

    def note(self, name):
        job = self.cluster.core.read_namespaced_pod_template("train", self.namespace)
        return (job.metadata.annotations or {}).get(f"example.com/{name}")

    def wait_for_note(self, name):
        return wait_for(lambda: self.note(name), f"the annotation {name}")

    def history(self):
        return History.from_dict(json.loads(self.wait_for_note("history")))

    def remaining(self):
        self.cluster.confirm_deletions(self.namespace)
        return [pod.metadata.name for pod in self.cluster.pods(self.namespace)]

    def attempt(self, number):
        names = [f"train-{number}-{rank}" for rank in range(3)]
        wait_for(lambda: self.remaining() == names, f"attempt {number}")
        return [self.cluster.run(pod) for pod in scheduled(self.cluster, self.namespace, "", 3)]


@pytest.fixture
def gang(cluster, namespace, tmp_path):
    gang = Gang(cluster, namespace, tmp_path / "operator.log")
    yield gang
    print(gang.log.read_text())


def test_the_operator_charges_nothing_for_an_eviction_whose_peers_failed_first(cluster, gang, die):
    with gang.operator(settle=600):
        pods = gang.attempt(0)
        assert [die(pods[0], BUG), die(pods[1], PEER_LOST)] == [93, 210]
        gang.wait_for_note("decide-at")
        assert gang.note("outcome") is None
        cluster.evict(pods[2])
        history = gang.history()
        assert (history.attempts, history.failures) == (1, 0)
        assert history.tail[0].category == "preemption"
        for pod in gang.attempt(1):
            cluster.end(pod, 0)
        assert gang.wait_for_note("outcome") == "succeeded"


def test_the_operator_aborts_on_a_bug_once_the_pods_have_settled(gang, die):
    with gang.operator(settle=600):
        for pod, program in zip(gang.attempt(0), [PEER_LOST, BUG, PEER_LOST], strict=True):
            die(pod, program)
        outcome = gang.wait_for_note("outcome")
    assert outcome.startswith("abort (code)")
    assert NAME_ERROR in outcome and "rank 1" in outcome
    assert gang.history().attempts == 1


def test_the_operator_stops_waiting_for_hung_peers_and_cleans_up(cluster, namespace, gang, die):
    with gang.operator(settle=1):
        die(gang.attempt(0)[1], BUG)
        assert gang.wait_for_note("outcome").startswith("abort (code)")
        wait_for(lambda: gang.remaining() == ["train-0-1"], "the hung pods' end")
        cluster.core.delete_namespaced_pod_template("train", namespace)
        wait_for(lambda: not gang.remaining(), "the last pod's end")


def test_the_budget_and_a_bad_node_outlive_the_operator(cluster, gang, die):
    with gang.operator(settle=600):
        for pod in gang.attempt(0):
            failed_at = time.time()
            cluster.end(pod, 137)
        assert gang.history().failures == 1
        start_at = float(gang.note("start-at"))
    with gang.operator(settle=600):
        unlucky = gang.attempt(1)[0]
        assert unlucky.metadata.creation_timestamp.timestamp() >= int(start_at) > failed_at + 4
        die(unlucky, BAD_GPU)
        nodes = {pod.spec.node_name for pod in gang.attempt(2)}
    assert gang.note("exclude") == unlucky.spec.node_name
    assert unlucky.spec.node_name not in nodes
    assert [attempt.verdict for attempt in gang.history().tail] == ["count_and_retry", "retry"]
    assert gang.history().failures == 1


def add_sibling(cluster, namespace, name):
    template = manifest("kubernetes_gang.yaml")
    labels = {"example.com/workers": "1", "example.com/group": "sweep"}
    template["metadata"] = {"name": name, "labels": labels}
    return cluster.core.create_namespaced_pod_template(namespace, template).metadata.uid


def note_of(cluster, namespace, job, name):
    notes = cluster.core.read_namespaced_pod_template(job, namespace).metadata.annotations
    return (notes or {}).get(f"example.com/{name}")


def test_a_new_operator_keeps_other_jobs_off_a_bad_node_and_holds_a_group(
    cluster, namespace, gang, die
):
    with gang.operator(settle=600):
        unlucky = gang.attempt(0)[0]
        die(unlucky, BAD_GPU)
        gang.attempt(1)
    with gang.operator(settle=600):
        for name in "abc":
            uid = add_sibling(cluster, namespace, name)
            (pod,) = scheduled(cluster, namespace, f"example.com/job={uid}", 1)
            assert unlucky.spec.node_name in str(pod.spec.affinity)
            assert pod.spec.node_name != unlucky.spec.node_name
            die(cluster.run(pod), BUG)
        wait_for(lambda: note_of(cluster, namespace, "c", "outcome"), "the third abort")
    with gang.operator(settle=600):
        uid = add_sibling(cluster, namespace, "d")
        assert "3 sibling" in wait_for(lambda: note_of(cluster, namespace, "d", "held"), "the hold")
        assert not cluster.pods(namespace, f"example.com/job={uid}")


def test_an_operator_that_died_before_it_annotated_charges_once(cluster, namespace, gang):
    with gang.operator(settle=600):
        pods = gang.attempt(0)
    for pod in pods:
        keep(cluster, pod)
        cluster.end(pod, 137)
    for _ in range(2):
        with gang.operator(settle=600):
            assert gang.history().failures == 1
        forget = {"metadata": {"annotations": None}}
        cluster.core.patch_namespaced_pod_template("train", namespace, forget)
