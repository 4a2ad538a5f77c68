"""Read each node's logs on that node, in Ray tasks, and decide on the driver.

    python ray_scan.py '/var/log/job/rank-*.log' [POLICY]
    python ray_scan.py '/var/log/jobs/*/rank-*.log' [POLICY] --manifest [--shared] > jobs.jsonl

Only findings, a few KB for each log, cross the network. Every node needs failclass installed.
This restarts nothing, so it has no delay to apply: see ray_restart.py.
"""

import argparse
import glob
import json
import sys
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from failclass import Failure, Policy, classify, load_policy
from failclass.files import scan_file

LOGS_IN_A_TASK = 50


@ray.remote(num_cpus=0, max_retries=0)
def scan_node(pattern, policy, host):
    return [scan_file(path, policy, Failure(host=host)) for path in glob.glob(pattern)]


def live_nodes():
    for node in ray.nodes():
        if node["Alive"]:
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            # A head often has no CPU to give, and a task that asks for one could not run there.
            yield node["NodeManagerAddress"], there, min(node["Resources"].get("CPU", 0), 1)


def scan_cluster(pattern, policy):
    tasks = {}
    for host, there, _ in live_nodes():
        tasks[scan_node.options(scheduling_strategy=there).remote(pattern, policy, host)] = host
    left = []
    for task, host in tasks.items():
        try:
            left += ray.get(task)
        except ray.exceptions.RayError as error:  # The scan's fault is no evidence about the job.
            left.append(Failure(warnings=[f"{host}: logs not read ({type(error).__name__})"]))
    return left


@ray.remote(num_cpus=0, max_retries=0)
def list_logs(pattern):
    return sorted(glob.glob(pattern))


@ray.remote
def manifest_lines(paths, policy, host):
    """A log's job is its folder's name. Backtest joins the lines that name the same job."""
    lines, faults = [], []
    for path in map(Path, paths):
        try:
            findings = scan_file(path, policy, Failure(host=host))
            lines.append({"job": path.parent.name, "attempt": 1, "findings": findings.to_dict()})
        except OSError as error:
            faults.append(f"{path}: {error.strerror}")
    return lines, faults


def print_manifest(pattern, policy, shared):
    # On a shared disk any node may read a log, and it says nothing of where the job ran.
    places = [(None, "SPREAD", 1)] if shared else live_nodes()
    tasks = []
    for host, there, cpus in places:
        paths = result(list_logs.options(scheduling_strategy=there).remote(pattern), host, [])
        scan = manifest_lines.options(scheduling_strategy=there, num_cpus=cpus)
        for start in range(0, len(paths), LOGS_IN_A_TASK):
            tasks.append((scan.remote(paths[start : start + LOGS_IN_A_TASK], policy, host), host))
    for task, host in tasks:
        lines, faults = result(task, host, ([], []))
        sys.stdout.writelines(json.dumps(line) + "\n" for line in lines)
        sys.stderr.writelines(fault + "\n" for fault in faults)


def result(task, host, default):
    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        print(f"{host or 'a node'}: some logs not read ({type(error).__name__})", file=sys.stderr)
        return default


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("pattern")
    parser.add_argument("policy", nargs="?")
    parser.add_argument("--manifest", action="store_true", help="print lines for backtest")
    parser.add_argument("--shared", action="store_true", help="all nodes see the same logs")
    options = parser.parse_args()
    policy = load_policy(options.policy) if options.policy else Policy()
    ray.init(address="auto", log_to_driver=False)  # Or Ray's messages get into the manifest.
    if options.manifest:
        print_manifest(options.pattern, policy, options.shared)
    else:
        print(classify(scan_cluster(options.pattern, policy), policy))
