"""Kubernetes: from pods to what their statuses, logs and termination messages show."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import attrs

from .. import Failure, Findings
from ..files import read_termination_message
from ._kubernetes_objects import (
    CONDITION,
    CONTAINER,
    EXIT_CODE,
    STATE,
    entries,
    field,
    integer,
    kind_of,
    moment,
    parsed,
    text,
)
from ._status import DEFAULT_CODES

_Log = str | bytes | None
_Kills = dict[tuple[str, str], list[float]]  # When a probe killed, by pod and container.
_EXPECTED = "a pod or a list of pods, as dicts, JSON text or the Kubernetes client's objects"
_CONTROL_PLANE_REASONS = (
    "PreemptionByScheduler",
    "PreemptionByKubeScheduler",
    "EvictionByEvictionAPI",
    "DeletionByTaintManager",
    "DeletionByPodGC",
)
_KUEUE_MARK = "TerminationTarget"
_KUEUE_PREEMPTION = "WorkloadEvictedDueToPreempted"
_KUBELET_PREEMPTIONS = ("Shutdown", "NodeShutdown", "Preempting")
_KUBELET_PREEMPTED = re.compile(r"imminent node shutdown|to admit critical pod")
_NODE_PRESSURE = re.compile(r"The node (?:was low on|had condition)")
_OWN_LIMIT = re.compile(r"exceed(?:s|ed) (?:the|its) [\w ]{0,40}limit")
_PROBE_KILL = re.compile(r"Container (\S+) failed (?:liveness|startup) probe")
_ORDINARY_WAITS = ("", "ContainerCreating", "PodInitializing", "CrashLoopBackOff")
_INDEX_KEYS = (
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "apps.kubernetes.io/pod-index",
)
_STATUS_CODES = re.compile(r"--status-codes[= ]\W*(\d{1,3}) *, *(\d{1,3}) *, *(\d{1,3})")
_ANY_STATUS = range(1, 256)  # Whatever --status-codes chose.
_CLOCK_SLACK = 60  # Between a node and the control plane.
_RECOVERED_AFTER = 600  # As long as the kubelet waits before it forgets a container's crashes.


def from_kubernetes(
    pods: object, logs: Mapping[str, _Log] | _Log = None
) -> list[Failure | Findings]:
    """Read the pods of one attempt. Healthy pods give nothing, so the list may be empty.

    `pods` is a pod, a pod list or a Python list of pods: dicts, JSON text or the official client's
    objects. `logs` maps "pod" or "pod/container" to a log; for a single pod it may be the log.
    A list may also hold events: only they show that a failed probe killed a container.
    """
    items = _items(pods)
    kills = _probe_kills(filter(_is_event, items))
    read = [_Pod(item, kills) for item in items if not _is_event(item)]
    unread = _logs_by_name(logs, read)
    latest = max((end for pod in read for end in pod.ends()), default=0)
    left = [item for pod in read for item in pod.evidence(unread, latest)]
    if unread:
        names = ", ".join(sorted(map(str, unread)))
        left.append(Failure(warnings=f"logs that name no given pod or container: {names}"))
    return left


def _items(given: object) -> list[object]:
    given = parsed(given, _EXPECTED)
    items = field(given, "items")
    if isinstance(items, (list, tuple)):
        given = items
    elif text(given, "kind") in ("List", "PodList"):
        return []
    elif isinstance(given, (str, Mapping)) or not isinstance(given, Iterable) or _is_pod(given):
        given = [given]
    pods = [parsed(pod, _EXPECTED) for pod in given]
    for pod in pods:
        if not _is_pod(pod) and not _is_event(pod):
            raise TypeError(f"expected {_EXPECTED}, not {kind_of(pod)}")
    return pods


def _is_pod(value: object) -> bool:
    if kind := text(value, "kind"):
        return kind == "Pod"
    # The items of a list carry no kind.
    marks = ("phase", "reason", "containerStatuses", "initContainerStatuses")
    return any(field(value, "status", mark) is not None for mark in marks) or (
        field(value, "spec", "containers") is not None
    )


def _is_event(value: object) -> bool:
    return field(value, "involvedObject") is not None


def _probe_kills(events: Iterable[object]) -> _Kills:
    kills: _Kills = {}
    for event in events:
        found = _PROBE_KILL.match(text(event, "message"))
        if found and text(event, "reason") == "Killing":
            times = (moment(event, name) for name in ("firstTimestamp", "lastTimestamp"))
            pod = text(event, "involvedObject", "name")
            kills.setdefault((pod, found[1]), []).extend(filter(None, times))
    return kills


def _logs_by_name(logs: Mapping[str, _Log] | _Log, pods: list[_Pod]) -> dict[str, _Log]:
    if logs is None:
        return {}
    if isinstance(logs, (str, bytes)) and len(pods) == 1:
        return {pods[0].name: logs}
    if isinstance(logs, Mapping) and all(isinstance(log, _Log) for log in logs.values()):
        return dict(logs)
    raise TypeError(
        'expected logs as a mapping from "pod" or "pod/container" to str or bytes, '
        "or as the one log of a single pod"
    )


class _Container(NamedTuple):
    name: str
    spec: object
    status: object
    init: bool

    def state(self, name: str) -> object:
        return field(self.status, "state", name)

    @property
    def last_end(self) -> object:
        return self.state("terminated") or field(self.status, "lastState", "terminated")

    @property
    def has_run(self) -> bool:
        return self.state("running") is not None or self.last_end is not None

    @property
    def sidecar(self) -> bool:
        return self.init and text(self.spec, "restartPolicy") == "Always"

    def fault(self, latest: float) -> object:
        """Give the state that shows what went wrong, if anything has by the time `latest`."""
        if text(self.state("waiting"), "reason") not in _ORDINARY_WAITS:
            return self.state("waiting")
        back_up = moment(self.state("running"), "startedAt")
        if back_up and latest - back_up > _RECOVERED_AFTER:
            return None
        end = self.last_end
        # A container whose child was killed for memory can still exit 0.
        succeeded = integer(end, "exitCode") == 0 and text(end, "reason") != "OOMKilled"
        return None if succeeded else end

    def wrapper_gave(self, code: int | None) -> bool:
        """Whether the command shows that this exit code is a verdict of `failclass run`."""
        words = entries(self.spec, "command") + entries(self.spec, "args")
        command = " ".join(word for word in words if isinstance(word, str))
        _, wrapper, options = command.partition("failclass run ")
        chosen = _STATUS_CODES.search(f" {options}".partition(" -- ")[0])
        codes = map(int, chosen.groups()) if chosen else DEFAULT_CODES
        return bool(wrapper) and code in codes


class _Pod:
    def __init__(self, pod: object, kills: _Kills) -> None:
        self.name = text(pod, "metadata", "name")
        self._pod, self._kills = pod, kills
        self._status = field(pod, "status")
        self._main = _containers(pod, "containers", "containerStatuses", init=False)
        self._init = _containers(pod, "initContainers", "initContainerStatuses", init=True)
        self._conditions = {text(c, "type"): c for c in entries(self._status, "conditions")}
        self._disruption = self._mark("DisruptionTarget")
        self._stop = self._mark(_KUEUE_MARK)

    def ends(self) -> list[float]:
        """Give the times at which a container or the pod was ended."""
        times = self._marked_at()
        times += [moment(container.last_end, "finishedAt") for container in self._main]
        return [time for time in times if time]

    def evidence(self, logs: dict[str, _Log], latest: float) -> list[Failure | Findings]:
        """Give the pod's own record, then each container's. Takes its logs out of `logs`."""
        containers = self._main + self._init
        # A sidecar is restarted when it dies and killed when the job does, so it is to blame
        # only while it keeps the job from starting.
        began = any(container.has_run for container in self._main)
        faults = {c.name: c.fault(latest) for c in containers if not (began and c.sidecar)}
        faults = {name: fault for name, fault in faults.items() if fault}
        own_logs = {c.name: logs.pop(f"{self.name}/{c.name}", None) for c in containers}
        pod_log, owner = logs.pop(self.name, None), self._owner_of_log(list(faults))
        if owner is not None:
            own_logs[owner] = own_logs[owner] or pod_log
        record = self._record(list(faults.values()))
        troubled = bool(faults or record.reason or record.log or self._is_lost())

        left: list[Failure | Findings] = [record] if troubled else []
        if owner is None and pod_log:
            left.append(attrs.evolve(record, log=pod_log))
        for container in containers:
            fault, log = faults.get(container.name), own_logs[container.name]
            facts, ended = self._facts(container, fault, record), container.state("terminated")
            if fault:
                left += self._death(container, fault, facts, log)
            elif log and not ended and not container.sidecar:
                left.append(attrs.evolve(facts, log=log))
            elif troubled and (not container.init or integer(ended, "exitCode")):
                left.append(facts)  # No evidence, but an imported policy reads its labels.
        return left

    def _is_lost(self) -> bool:
        phase = text(self._status, "phase")
        deleted = field(self._pod, "metadata", "deletionTimestamp") is not None
        return phase in ("Failed", "Unknown") or (deleted and phase != "Succeeded")

    def _marked_at(self) -> list[float | None]:
        return [moment(mark, "lastTransitionTime") for mark in (self._disruption, self._stop)]

    def _mark(self, kind: str) -> object:
        """Give the condition by which Kubernetes or Kueue says that it is ending the pod."""
        condition = self._conditions.get(kind)
        if text(condition, "status") != "True":
            return None
        # A drain also marks pods that had died long before. The kubelet marks only those that
        # it kills, though it may do so afterwards.
        marked = moment(condition, "lastTransitionTime")
        ends = [moment(c.state("terminated"), "finishedAt") for c in self._main]
        late = marked and ends and all(end and end + _CLOCK_SLACK < marked for end in ends)
        from_afar = kind == _KUEUE_MARK or text(condition, "reason") in _CONTROL_PLANE_REASONS
        return None if late and from_afar else condition

    def _why(self) -> tuple[str, str, bool]:
        """Give the pod's reason, its message, and whether the job cannot have caused the end."""
        reason, mark = text(self._status, "reason"), text(self._disruption, "reason")
        stop = text(self._stop, "reason")
        messages = (text(part, "message") for part in (self._status, self._disruption, self._stop))
        message = "\n".join(dict.fromkeys(filter(None, messages)))
        if mark in _CONTROL_PLANE_REASONS:
            return mark, message, True
        if stop == _KUEUE_PREEMPTION:
            return stop, message, True
        if reason in _KUBELET_PREEMPTIONS or _KUBELET_PREEMPTED.search(message):
            return reason or mark, message, True
        # To the rules, these words mean that the node was at fault, which needs showing.
        node_at_fault = self._disruption or _NODE_PRESSURE.search(message)
        if _OWN_LIMIT.search(message) or (reason == "Evicted" and not node_at_fault):
            return "", message or reason, False
        if self._disruption and not reason:
            reason = mark if mark == "TerminationByKubelet" else "DisruptionTarget"
        return reason or stop, message, False

    def _record(self, faults: list[object]) -> Failure:
        reason, message, preempted = self._why()
        starts = [moment(fault, "startedAt") for fault in faults]
        starts += [moment(container.state("running"), "startedAt") for container in self._main]
        ends = [moment(fault, "finishedAt") for fault in faults] + self._marked_at()
        return Failure(
            reason=reason or None,
            log=message or None,
            preempted=preempted,
            rank=self._rank(),
            host=text(self._pod, "spec", "nodeName") or None,
            started=min(filter(None, starts), default=None),
            ended=min(filter(None, ends), default=None),
            labels={CONDITION + kind: text(c, "status") for kind, c in self._conditions.items()},
            source=self.name or None,
        )

    def _rank(self) -> int | None:
        # Kubeflow numbers masters and workers apart, so its variable is better than its label.
        variables = [variable for c in self._main for variable in entries(c.spec, "env")]
        words = [text(v, "value") for v in variables if text(v, "name") == "RANK"]
        for place in ("labels", "annotations"):
            words += [text(self._pod, "metadata", place, key) for key in _INDEX_KEYS]
        return next((int(word) for word in words if re.fullmatch("[0-9]{1,9}", word)), None)

    def _owner_of_log(self, failed: list[str]) -> str | None:
        """Name the container that a log given for the whole pod is taken to come from."""
        names = [container.name for container in self._main]
        key = "kubectl.kubernetes.io/default-container"
        default = text(self._pod, "metadata", "annotations", key)
        candidates = failed or names
        return default if default in candidates else next(iter(candidates), None)

    def _facts(self, container: _Container, fault: object, record: Failure) -> Failure:
        states = (name for name in ("terminated", "running") if container.state(name) is not None)
        labels = {CONTAINER: container.name, STATE: next(states, "waiting")}
        if (code := integer(container.state("terminated") or fault, "exitCode")) is not None:
            labels[EXIT_CODE] = str(code)
        return Failure(
            preempted=record.preempted,
            rank=record.rank,
            host=record.host,
            labels=labels,
            source=f"{self.name}/{container.name}".strip("/") or None,
        )

    def _death(
        self, container: _Container, fault: object, facts: Failure, log: _Log
    ) -> Iterator[Failure | Findings]:
        code, reason = integer(fault, "exitCode"), text(fault, "reason")
        message = text(fault, "message")
        invented = (reason, code) == ("ContainerStatusUnknown", 137)  # The kubelet lost track.
        started, ended = moment(fault, "startedAt"), moment(fault, "finishedAt")
        kills = self._kills.get((self.name, container.name), [])
        hung = started and ended and any(started < time <= ended for time in kills)
        facts = attrs.evolve(
            facts,
            exit_code=None if invented else code,
            reason=reason or None,
            stopped_for="hang" if hung else None,
            started=started,
            ended=ended,
        )
        own_names = (self.name, text(self._pod, "spec", "hostname"))
        try:
            findings = read_termination_message(message, facts, own_names=own_names)
            cut_short = False
        except ValueError:
            findings, cut_short = None, True
        verdicts = _ANY_STATUS if findings else DEFAULT_CODES if cut_short else ()
        if wrapped := code in verdicts or container.wrapper_gave(code):
            facts = attrs.evolve(facts, exit_code=None)
        if findings:
            # They were made from the same log, and with the job's own exit code.
            yield facts
            yield from findings
            return
        if wrapped or cut_short:
            warning = "failclass run left no whole findings; see its --termination-log"
            facts = attrs.evolve(facts, warnings=f"{facts.source}: {warning}")
        whole_log = log.decode(errors="replace") if isinstance(log, bytes) else log or ""
        # Only its message says whether a reason to wait is the pod's fault or the node's.
        waits = code is None
        if log:
            yield attrs.evolve(facts, log=log, reason=None if waits else facts.reason)
        if not log or waits or message not in whole_log:  # The kubelet may give the log's tail.
            yield attrs.evolve(facts, log=None if cut_short else message or None)


def _containers(pod: object, in_spec: str, in_status: str, init: bool) -> list[_Container]:
    specs = {text(spec, "name"): spec for spec in entries(pod, "spec", in_spec)}
    statuses = {text(status, "name"): status for status in entries(pod, "status", in_status)}
    return [
        _Container(name, specs.get(name), statuses.get(name), init) for name in specs | statuses
    ]
