"""Run a gang of pods for each labelled PodTemplate, and restart it as failclass decides.

    python kubernetes_operator.py NAMESPACE [SECONDS_TO_SETTLE]

Templates with the same `example.com/group` label are siblings. All state is in their annotations
and in one ConfigMap, so the operator itself may die at any time. Run one for each namespace.
"""

import base64
import json
import sys
import time
import zlib

from kubernetes import client, config

from failclass import Fleet, History, Policy, Verdict, classify
from failclass.adapters import from_kubernetes

POLICY = Policy()  # Its rules must be those that `failclass run` has in the pods.
WORKERS = "example.com/workers"
GROUP = "example.com/group"
JOB = "example.com/job"
ATTEMPT = "example.com/attempt"
HISTORY = "example.com/history"
OUTCOME = "example.com/outcome"
START_AT = "example.com/start-at"
DECIDE_AT = "example.com/decide-at"
EXCLUDE = "example.com/exclude"
HELD = "example.com/held"
FINALIZER = "example.com/keep-evidence"
FLEET = "failclass-fleet"


class Operator:
    def __init__(self, api, namespace, settle):
        self.api, self.namespace, self.settle = api, namespace, settle
        self.fleet = self.load_fleet()

    def load_fleet(self):
        found = self.api.list_namespaced_config_map(
            self.namespace, field_selector=f"metadata.name={FLEET}"
        ).items
        if not found:
            self.api.create_namespaced_config_map(self.namespace, {"metadata": {"name": FLEET}})
        elif packed := (found[0].binary_data or {}).get("fleet"):
            try:
                data = json.loads(zlib.decompress(base64.b64decode(packed)))
                return Fleet.from_dict(data, POLICY)
            except (ValueError, zlib.error) as error:
                print(f"{FLEET} is damaged, so all budgets start afresh: {error}", file=sys.stderr)
        return Fleet(POLICY)

    def save_fleet(self):
        """Save before annotating. If we die in between, the fleet is told twice and counts once."""
        packed = zlib.compress(json.dumps(self.fleet.to_dict()).encode())  # A ConfigMap holds 1 MB.
        patch = {"binaryData": {"fleet": base64.b64encode(packed).decode()}}
        self.api.patch_namespaced_config_map(FLEET, self.namespace, patch)

    def poll(self):
        jobs = self.api.list_namespaced_pod_template(self.namespace, label_selector=WORKERS).items
        pods = self.api.list_namespaced_pod(self.namespace, label_selector=JOB).items
        by_job = {job.metadata.uid: [] for job in jobs}
        for pod in pods:
            if pod.metadata.labels[JOB] in by_job:
                by_job[pod.metadata.labels[JOB]].append(pod)
            else:
                self.remove(pod)
        for job in jobs:
            try:
                self.reconcile(job, by_job[job.metadata.uid])
            except (client.ApiException, ValueError) as error:  # One job must not stop the rest.
                print(f"{job.metadata.name}: {error}", file=sys.stderr)

    def reconcile(self, job, pods):
        notes = job.metadata.annotations or {}
        if OUTCOME in notes:
            for pod in pods:
                if not has_ended(pod) or pod.metadata.deletion_timestamp:
                    self.remove(pod)  # The others stay, for their logs.
            return
        attempt, group = int(notes.get(ATTEMPT, 0)), job.metadata.labels.get(GROUP)
        if old := [pod for pod in pods if pod.metadata.labels[ATTEMPT] != str(attempt)]:
            for pod in old:
                self.remove(pod)
            return  # Start nothing until they are gone.

        workers = int(job.metadata.labels[WORKERS])
        if evidence := from_kubernetes(pods):  # It has the pods' times, and so the runtime.
            if self.has_settled(job, pods, evidence):
                self.judge(job, group, attempt, evidence)
        elif DECIDE_AT in notes:
            self.annotate(job, {DECIDE_AT: None})  # It passed, as a failed image pull may.
        elif len(pods) < workers:
            is_new = not attempt and not pods
            if held := self.fleet.held(group, time.time()) if group and is_new else None:
                if notes.get(HELD) != held:
                    self.annotate(job, {HELD: held})
            elif time.time() >= float(notes.get(START_AT, 0)):
                excluded = {*notes.get(EXCLUDE, "").split(), *self.fleet.bad_hosts(time.time())}
                self.start(job, pods, attempt, sorted(excluded))
                if HELD in notes:
                    self.annotate(job, {HELD: None})
        elif all(map(has_ended, pods)):
            nodes = [pod.spec.node_name for pod in pods if pod.spec.node_name]
            self.fleet.succeeded(job.metadata.uid, now=time.time(), group=group, hosts=nodes)
            self.save_fleet()
            self.annotate(job, {OUTCOME: "succeeded"})

    def has_settled(self, job, pods, evidence):
        """The first pods to fail may be the victims of one whose eviction is yet to show."""
        notes = job.metadata.annotations or {}
        history = History.from_dict(json.loads(notes[HISTORY])) if HISTORY in notes else None
        is_free = classify(evidence, POLICY, history).verdict is Verdict.RETRY
        if is_free or all(map(has_ended, pods)):
            return True
        if DECIDE_AT not in notes:
            self.annotate(job, {DECIDE_AT: str(time.time() + self.settle)})
        return DECIDE_AT in notes and time.time() >= float(notes[DECIDE_AT])

    def judge(self, job, group, attempt, evidence):
        decision = self.fleet.failed(
            job.metadata.uid, evidence, now=time.time(), group=group, attempt=attempt
        )
        self.save_fleet()
        notes = {
            ATTEMPT: str(attempt + 1),
            HISTORY: json.dumps(decision.history.to_dict()),
            OUTCOME: str(decision) if decision.verdict is Verdict.ABORT else None,
            START_AT: str(time.time() + decision.delay),
            EXCLUDE: " ".join(decision.exclude_hosts),
            DECIDE_AT: None,
        }
        self.annotate(job, notes)
        print(f"{job.metadata.name}: {decision}", flush=True)

    def annotate(self, job, notes):
        # With the version, a write from a stale view is refused, so nothing is charged twice.
        metadata = {"annotations": notes, "resourceVersion": job.metadata.resource_version}
        self.api.patch_namespaced_pod_template(
            job.metadata.name, self.namespace, {"metadata": metadata}
        )

    def start(self, job, pods, attempt, excluded):
        for rank in range(int(job.metadata.labels[WORKERS])):
            name = f"{job.metadata.name}-{attempt}-{rank}"
            if any(pod.metadata.name == name for pod in pods):
                continue
            pod = self.api.api_client.sanitize_for_serialization(job.template)
            metadata = pod.setdefault("metadata", {})
            # The finalizer keeps an evicted pod, and so the proof of it, until it has been read.
            metadata.update(name=name, finalizers=[FINALIZER])
            metadata.setdefault("labels", {}).update(
                {
                    JOB: job.metadata.uid,
                    ATTEMPT: str(attempt),
                    "apps.kubernetes.io/pod-index": str(rank),
                }
            )
            pod["spec"].update(restartPolicy="Never", hostname=f"{job.metadata.name}-{rank}")
            if excluded:
                avoid(pod["spec"], excluded)
            self.api.create_namespaced_pod(self.namespace, pod)

    def remove(self, pod):
        if not pod.metadata.deletion_timestamp:
            self.api.delete_namespaced_pod(pod.metadata.name, self.namespace)
        if FINALIZER in (pod.metadata.finalizers or []):
            patch = {"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}}
            self.api.patch_namespaced_pod(pod.metadata.name, self.namespace, patch)


def has_ended(pod):
    return pod.status.phase in ("Succeeded", "Failed")


def avoid(spec, nodes):
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
    for term in required.setdefault("nodeSelectorTerms", [{}]):
        term.setdefault("matchFields", []).extend(
            {"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in nodes
        )


def main(namespace, settle=60):
    config.load_config()
    operator = Operator(client.CoreV1Api(), namespace, float(settle))
    while True:
        try:
            operator.poll()
        except client.ApiException as error:
            print(error, file=sys.stderr)
        time.sleep(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
