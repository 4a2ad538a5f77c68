"""NVIDIA's ft_launcher, with failclass deciding the restarts. It takes the same arguments.

A policy.toml in the working directory is the policy. It uses private hooks of release 0.7.1.
"""

import os
import time

from nvidia_resiliency_ext.fault_tolerance import launcher

from failclass import Policy, classify, load_policy
from failclass.adapters import from_torch

policy = load_policy("policy.toml") if os.path.exists("policy.toml") else Policy()
history, started = None, time.monotonic()


def parse_args(argv, native=launcher.parse_args):
    args = native(argv)
    # The launcher's own two limits count free retries too.
    args.max_restarts, args.ft_max_no_progress_cycles = 10**6, 0
    # Each node has its own delay, and the first to come back must outwait the last.
    timeout = policy.max_backoff + 600
    args.rdzv_conf = f"join_timeout={timeout:.0f},{args.rdzv_conf}".rstrip(",")
    return args


def monitor(agent, workers, native=launcher.LocalElasticAgent._monitor_workers):
    global history, started
    if (result := native(agent, workers)).is_failed():
        decision = classify(from_torch(result), policy, history, runtime=time.monotonic() - started)
        history = decision.history
        print(decision, flush=True)
        if decision.verdict == "abort":  # The launcher then stops every node, and exits 93.
            agent._rdzv_handler.attribution_stop_requested = lambda: True
        time.sleep(decision.delay)
        started = time.monotonic()
    return result


launcher.LocalElasticAgent._monitor_workers = monitor
launcher.parse_args = parse_args
launcher.main()
