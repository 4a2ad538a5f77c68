"""Run a gang of pods for each labelled PodTemplate, and restart it as failclass decides.

    python kubernetes_operator.py NAMESPACE [SECONDS_TO_SETTLE]

All state is in the template's annotations, so the operator itself may die at any time.
"""

import json
import sys
import time

from kubernetes import client, config

from failclass import History, Policy, Verdict, classify
from failclass.adapters import from_kubernetes

POLICY = Policy()  # Its rules must be those that `failclass run` has in the pods.
WORKERS = "example.com/workers"
JOB = "example.com/job"
ATTEMPT = "example.com/attempt"
HISTORY = "example.com/history"
OUTCOME = "example.com/outcome"
START_AT = "example.com/start-at"
DECIDE_AT = "example.com/decide-at"
EXCLUDE = "example.com/exclude"
FINALIZER = "example.com/keep-evidence"


class Operator:
    def __init__(self, api, namespace, settle):
        self.api, self.namespace, self.settle = api, namespace, settle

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
        history = History.from_dict(json.loads(notes[HISTORY])) if HISTORY in notes else History()
        if old := [pod for pod in pods if pod.metadata.labels[ATTEMPT] != str(history.attempts)]:
            for pod in old:
                self.remove(pod)
            return  # Start nothing until they are gone.

        workers = int(job.metadata.labels[WORKERS])
        if evidence := from_kubernetes(pods):  # It has the pods' times, and so the runtime.
            self.judge(job, pods, classify(evidence, POLICY, history))
        elif DECIDE_AT in notes:
            self.annotate(job, {DECIDE_AT: None})  # It passed, as a failed image pull may.
        elif len(pods) < workers:
            if time.time() >= float(notes.get(START_AT, 0)):
                self.start(job, pods, history.attempts, notes.get(EXCLUDE, "").split())
        elif all(map(has_ended, pods)):
            self.annotate(job, {OUTCOME: "succeeded"})

    def judge(self, job, pods, decision):
        # The first pods to fail may be the victims of one whose eviction is yet to show.
        if decision.verdict is not Verdict.RETRY and not all(map(has_ended, pods)):
            deadline = (job.metadata.annotations or {}).get(DECIDE_AT)
            if deadline is None:
                self.annotate(job, {DECIDE_AT: str(time.time() + self.settle)})
            if deadline is None or time.time() < float(deadline):
                return
        notes = {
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
