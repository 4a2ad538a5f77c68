"""A fleet's size and cost as jobs end; and what its exclusions gain on a trace of host faults.

    python tests/tools/benchmark_fleet.py [FAULT_TRACE.json]

The trace is a list of events as in github.com/stepfun-ai/InfiniteHBD-Trace.
"""

import json
import sys
import time
from pathlib import Path

from failclass import Failure, Fleet

DAY = 86400
SERVERS = 400  # In the trace's cluster. It lists only those that had a fault.
ERRORS = ["KeyError: 'label'", "OSError: [Errno 5] Input/output error", "GPU is lost"]


def cost():
    """Each job has a group of its own, fails once on one of 1,000 hosts, and then succeeds."""
    fleet, done = Fleet(), 0
    for jobs in (5_000, 10_000, 95_000, 100_000):
        start = time.process_time()
        for job in range(done, jobs):
            failure = Failure(log=ERRORS[job % 3], host=f"gpu-{job % 1000}")
            fleet.failed(job, failure, now=10 * job, group=job, runtime=10)
            fleet.succeeded(job, now=10 * job + 5, group=job, hosts=[f"gpu-{(job + 7) % 1000}"])
        each, done = (time.process_time() - start) / (jobs - done), jobs
        if jobs % 10_000 == 0:
            size = len(json.dumps(fleet.to_dict())) / 1e6
            print(f"after {jobs:,} jobs: {size:.1f} MB as JSON, {1000 * each:.2f} ms a job")


def replay(events):
    """A fault is avoided if it begins on a host that is repaired, but that the fleet keeps out."""
    fleet, down, step = Fleet(), {}, 1 / 96
    hosts = {name: f"host-{n}" for n, name in enumerate(sorted({e["node_id"] for e in events}))}
    faults = repeats = avoided = idle = day = 0
    had_a_fault = set()
    for event in sorted(events, key=lambda event: event["event_time"]):
        while day < event["event_time"]:
            if round(day / step) % 96 == 0:
                fleet.succeeded("daily", now=day * DAY, hosts=map("host-{}".format, range(SERVERS)))
            idle += step * sum(not down.get(host) for host in fleet.bad_hosts(day * DAY))
            day += step
        host, now = hosts[event["node_id"]], event["event_time"] * DAY
        starts, was_down = event["event_type"] == "fault_start", down.get(host, 0)
        down[host] = max(was_down + (1 if starts else -1), 0)
        if not starts or was_down or "Hardware" not in event["fault_type"]["Level"]:
            continue
        faults, repeats = faults + 1, repeats + (host in had_a_fault)
        had_a_fault.add(host)
        if host in fleet.bad_hosts(now):
            avoided += 1  # No job was there to tell the fleet.
        else:
            fleet.failed(faults, Failure(reason="NODE_FAIL", host=host), now=now)
    print(
        f"{faults} hardware faults in {day:.0f} days, {repeats} of them on a host that had had one"
    )
    print(f"{avoided} avoided, for {idle:.1f} healthy host-days of {SERVERS * day:,.0f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        replay(json.loads(Path(sys.argv[1]).read_bytes()))
    else:
        cost()
