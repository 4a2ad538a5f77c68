"""A real control plane on loopback. No kubelet runs, so the tests write the pods' statuses."""

import contextlib
import datetime
import json
import secrets
import shutil
import subprocess
import time

PROGRAMS = "openssl etcd kubectl kube-apiserver kube-controller-manager kube-scheduler"
ETCD, SERVER = "http://127.0.0.1:2379", "https://127.0.0.1:6443"


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)
    return value


def now():
    return datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


@contextlib.contextmanager
def running(command, log, **options):
    with open(log, "ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def control_plane(home):
    missing = [name for name in PROGRAMS.split() if not shutil.which(name)]
    assert not missing, f"not on PATH: {missing}"
    token = secrets.token_hex(16)
    (home / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", home / "sa.key", "2048"], check=True)
    kubeconfig = home / "kubeconfig"
    server = {"server": SERVER, "certificate-authority": str(home / "certs/apiserver.crt")}
    settings = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        "current-context": "lab",
    }
    kubeconfig.write_text(json.dumps(settings))

    with contextlib.ExitStack() as stack:

        def start(line):
            command = line.split()
            return stack.enter_context(running(command, home / f"{command[0]}.log", cwd=home))

        start(f"etcd --data-dir=etcd --listen-client-urls={ETCD} --advertise-client-urls={ETCD}")
        apiserver = start(
            f"""kube-apiserver --etcd-servers={ETCD} --cert-dir=certs --bind-address=127.0.0.1
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
            --service-cluster-ip-range=10.0.0.0/24 --service-account-key-file=sa.key
            --service-account-signing-key-file=sa.key --service-account-issuer=https://localhost
            --token-auth-file=tokens.csv --authorization-mode=AlwaysAllow
            --disable-admission-plugins=ServiceAccount,TaintNodesByCondition"""
        )

        def ready():
            assert apiserver.poll() is None, (home / "kube-apiserver.log").read_text()[-3000:]
            return kubectl(kubeconfig, "get", "--raw=/readyz", check=False) == "ok"

        wait_for(ready, "the API server")
        common = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0"
        start(
            f"kube-controller-manager {common} --controllers=job "
            "--kube-api-qps=1000 --kube-api-burst=1000"
        )
        start(f"kube-scheduler {common}")
        yield Cluster(kubeconfig)


def kubectl(kubeconfig, *words, check=True):
    command = ["kubectl", f"--kubeconfig={kubeconfig}", *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0 or not check, result.stderr
    return result.stdout


class Cluster:
    def __init__(self, kubeconfig):
        from kubernetes import client, config

        self.kubeconfig = kubeconfig
        api = config.new_client_from_config(str(kubeconfig))
        self.core, self.batch = client.CoreV1Api(api), client.BatchV1Api(api)

    def kubectl(self, *words):
        return kubectl(self.kubeconfig, *words)

    def add_node(self, name):
        room = {"cpu": "1000", "memory": "1000Gi", "pods": "5000"}
        self.core.create_node(
            {"metadata": {"name": name}, "status": {"capacity": room, "allocatable": room}}
        )

    def add_claim(self, namespace, name):
        """Bind it by hand, since no volume controller runs."""
        modes, room = {"accessModes": ["ReadWriteMany"]}, {"storage": "1Gi"}
        volume = {**modes, "capacity": room, "hostPath": {"path": "/unused"}}
        self.core.create_persistent_volume({"metadata": {"name": namespace}, "spec": volume})
        metadata = {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        claim = {**modes, "resources": {"requests": room}, "volumeName": namespace}
        self.core.create_namespaced_persistent_volume_claim(
            namespace, {"metadata": metadata, "spec": claim}
        )

    def pods(self, namespace, selector=""):
        return self.core.list_namespaced_pod(namespace, label_selector=selector).items

    def set_status(self, pod, **status):
        name, namespace = pod.metadata.name, pod.metadata.namespace
        return self.core.patch_namespaced_pod_status(name, namespace, {"status": status})

    def run(self, pod):
        statuses = [container(c.name, running={"startedAt": now()}) for c in pod.spec.containers]
        return self.set_status(pod, phase="Running", containerStatuses=statuses)

    def end(self, pod, code, message=""):
        ended = {"exitCode": code, "message": message, "startedAt": now(), "finishedAt": now()}
        statuses = [container(c.name, terminated=ended) for c in pod.spec.containers]
        phase = "Failed" if code else "Succeeded"
        return self.set_status(pod, phase=phase, containerStatuses=statuses)

    def evict(self, pod):
        name, namespace = pod.metadata.name, pod.metadata.namespace
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.core.create_namespaced_pod_eviction(name, namespace, eviction)

    def confirm_deletions(self, namespace):
        """Do what a kubelet does once it has stopped a deleted pod's containers."""
        from kubernetes import client

        for pod in self.pods(namespace):
            if pod.metadata.deletion_timestamp:
                with contextlib.suppress(client.ApiException):  # It may have gone meanwhile.
                    self.core.delete_namespaced_pod(
                        pod.metadata.name, namespace, grace_period_seconds=0
                    )


def container(name, **state):
    fixed = {"image": "train:1", "imageID": "", "ready": False, "restartCount": 0}
    return {"name": name, "state": state, **fixed}
