"""dlrover-run, with failclass deciding the restarts. It takes the same arguments.

A policy.toml in the working directory is the policy. It uses private hooks of DLRover 0.6.1.
"""

import os
import socket
import sys
import time

import attrs
from dlrover.python.elastic_agent.diagnosis.diagnosis_agent import DiagnosisAgent
from dlrover.trainer.torch import elastic_run
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from failclass import Policy, classify, load_policy
from failclass.adapters import from_torch

BAD_GPU = 201  # The master replaces a pod that exits so. It takes 1 for a fatal error.
policy = load_policy("policy.toml") if os.path.exists("policy.toml") else Policy()
history, started, leaving = None, time.monotonic(), False


def diagnose(agent, native=DiagnosisAgent.diagnose_training_failure):
    global history, started, leaving
    context = agent._agent_context
    left = [attrs.evolve(one, host=socket.gethostname()) for one in from_torch(context.run_result)]
    decision = classify(left, policy, history, runtime=time.monotonic() - started)
    history = decision.history
    print(decision, flush=True)
    aborted = decision.verdict == "abort"
    leaving = bool(decision.exclude_hosts) and replaceable and not aborted
    # With none left, DLRover answers RELAUNCH_WORKER. RESTART_WORKER would stay on this host.
    context.remaining_failovers = 0 if aborted or leaving else 1
    time.sleep(decision.delay)
    started = time.monotonic()
    return native(agent)


DiagnosisAgent.diagnose_training_failure = diagnose
args = elastic_run.parse_args(None)
replaceable = bool(os.environ.get("DLROVER_MASTER_ADDR")) and not args.standalone
# Each node has its own delay, and the first to come back must outwait the last.
args.rdzv_conf = f"join_timeout={policy.max_backoff + 600:.0f},{args.rdzv_conf}".rstrip(",")
try:
    elastic_run.run(args)
except ChildFailedError:
    if leaving:
        sys.exit(BAD_GPU)
    raise
