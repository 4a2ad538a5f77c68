"""200 jobs on 20 hosts and a simulated clock: python tests/tools/scenes.py

Each scene runs under a `Fleet`, under `classify` with a history for each job, and under a default
Kubernetes Job. The scheduler takes the first free host that is not excluded, one job to a host.
"""

import collections
import heapq
import itertools
from collections.abc import Callable
from typing import NamedTuple

from failclass import Failure, Fleet, classify

MINUTE, HOUR, DAY = 60, 3600, 86400
HOSTS = [f"gpu-{number:02}" for number in range(20)]
DIES_AFTER, WORKS_FOR = 10, 4 * MINUTE
KEY = "KeyError: 'label'"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
IO_ERROR = "OSError: [Errno 5] Input/output error"
STALE = "OSError: [Errno 116] Stale file handle"
CRASH = "RuntimeError: CUDA error: an illegal memory access was encountered"


class Job(NamedTuple):
    name: int
    group: str
    arrives: float


class Scene(NamedTuple):
    """`error` gives what an attempt dies of, from its job, its host and the time; or None."""

    jobs: list
    error: Callable


def every(seconds, groups=1, count=200):
    return [Job(number, f"group-{number % groups}", number * seconds) for number in range(count)]


def sweep_of(error):
    others = [Job(1000 + number, "other", number * 600) for number in range(10)]
    return Scene(every(30) + others, lambda job, *_: error if job.group != "other" else None)


def bad_host(error):
    return Scene(every(15, 10), lambda _, host, now: error if host == HOSTS[0] else None)


def some_settings(error):
    return Scene(every(30), lambda job, *_: error if job.name % 10 in (0, 1, 2, 7) else None)


SCENES = {
    "a sweep with a shared KeyError": sweep_of(KEY),
    "a sweep with a shared OOM": sweep_of(OOM),
    "a storage outage of two hours": Scene(
        every(30, 10), lambda _, host, now: STALE if 600 <= now < 600 + 2 * HOUR else None
    ),
    "one host with I/O errors": bad_host(IO_ERROR),
    "a nightly job, 13 minutes late": Scene(
        every(DAY, count=2), lambda _, host, now: KEY if 0 <= now - DAY < 13 * MINUTE else None
    ),
    "a job that fails on every host": Scene(
        every(30, 10), lambda job, *_: IO_ERROR if job.name == 50 else None
    ),
    "a sweep in which 4 settings of 10 crash": some_settings(CRASH),
}


class KubernetesJob:
    def __init__(self):
        self.failures = collections.Counter()

    def failed(self, job, failure, now):
        """Give the delay and the hosts to avoid, or None for an abort."""
        self.failures[job] += 1
        return (10 * 2 ** (self.failures[job] - 1), ()) if self.failures[job] <= 6 else None

    def succeeded(self, job, host, now):
        pass

    def bad_hosts(self, now):
        return ()

    def held(self, job, now):
        return False


class EachAlone(KubernetesJob):
    def __init__(self):
        self.histories = {}

    def failed(self, job, failure, now):
        decision = classify(failure, None, self.histories.get(job), runtime=DIES_AFTER)
        self.histories[job] = decision.history
        return None if decision.verdict == "abort" else (decision.delay, decision.exclude_hosts)


class Together:
    def __init__(self):
        self.fleet = Fleet()
        self.bad_hosts = self.fleet.bad_hosts

    def failed(self, job, failure, now):
        decision = self.fleet.failed(
            job.name, failure, now=now, group=job.group, runtime=DIES_AFTER
        )
        return None if decision.verdict == "abort" else (decision.delay, decision.exclude_hosts)

    def succeeded(self, job, host, now):
        self.fleet.succeeded(job.name, now=now, group=job.group, hosts=[host])

    def held(self, job, now):
        return self.fleet.held(job.group, now)


class Run:
    """One scene under one launcher, until every job has ended."""

    def __init__(self, scene, launcher, obeys_holds=True):
        self.scene, self.launcher, self.obeys_holds = scene, launcher, obeys_holds
        self.attempts, self.deaths = collections.Counter(), collections.Counter()
        self.aborted, self.held, self.blamed, self.restarts = [], set(), set(), []
        self.free, self.queue, self.events, self.order = set(HOSTS), [], [], itertools.count()
        for job in scene.jobs:
            self.at(job.arrives, self.queue.append, (job, ()))
        while self.events:
            self.now, _, action, argument = heapq.heappop(self.events)
            action(argument)
            self.schedule()
            if self.queue and not self.events:
                self.at(self.now + MINUTE, id, None)

    def at(self, time, action, argument):
        heapq.heappush(self.events, (time, next(self.order), action, argument))

    def schedule(self):
        self.blamed.update(bad := self.launcher.bad_hosts(self.now))
        held = set()
        for job, avoid in list(self.queue):
            if not (hosts := self.free.difference(bad, avoid)):
                continue
            is_new = self.obeys_holds and not self.attempts[job]
            if is_new and (job.group in held or self.launcher.held(job, self.now)):
                held.add(job.group)
                continue
            self.queue.remove((job, avoid))
            self.start(job, min(hosts))
        self.held |= held

    def start(self, job, host):
        self.free.remove(host)
        self.restarts += [self.now] * bool(self.attempts[job])
        self.attempts[job] += 1
        error = self.scene.error(job, host, self.now)
        self.at(self.now + (DIES_AFTER if error else WORKS_FOR), self.end, (job, host, error))

    def end(self, attempt):
        job, host, error = attempt
        self.free.add(host)
        if not error:
            return self.launcher.succeeded(job, host, self.now)
        self.deaths[host] += 1
        answer = self.launcher.failed(job, Failure(log=error, exit_code=1, host=host), self.now)
        if answer is None:
            return self.aborted.append(job)
        return self.at(self.now + answer[0], self.queue.append, (job, answer[1]))


def main():
    launchers = {"Fleet": Together, "classify": EachAlone, "Kubernetes Job": KubernetesJob}
    titles = "scene, launcher, attempts, most for one job, aborted, most deaths on one host"
    print(f"| {titles.replace(',', ' |')} | groups held | hosts blamed |\n" + "| --- " * 8 + "|")
    for (name, scene), (who, launcher) in itertools.product(SCENES.items(), launchers.items()):
        run = Run(scene, launcher())
        cells = [name, who, run.attempts.total(), max(run.attempts.values()), len(run.aborted)]
        cells += [max(run.deaths.values()), len(run.held), len(run.blamed)]
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
