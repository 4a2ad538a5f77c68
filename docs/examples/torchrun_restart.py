"""torchrun, with failclass deciding the restarts. It takes torchrun's own arguments:

    python torchrun_restart.py --nproc-per-node=3 --log-dir=logs train.py

On several nodes, add --nnodes, --node-rank, --master-addr and --master-port. They must share
--log-dir, which must be new for each job. Each node reads the findings of all, so all decide alike,
and wait equally long. A failclass.toml is the policy; --max-restarts overrides its max_failures.
"""

import gc
import json
import os
import sys
import time
from pathlib import Path

from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.run import get_args_parser, parse_args, run

from failclass import Failure, Findings, Policy, Scanner, Verdict, classify, load_policy
from failclass.adapters import from_torch

PATIENCE = 900  # Seconds to wait for the other nodes: longer than the collectives' time-out.


def attempt(folder, policy):
    """Run this node's workers once. Give what they left, or None if they succeeded."""
    args = parse_args(sys.argv[1:])
    args.max_restarts, args.log_dir, args.tee = 0, str(folder), "3"
    folder.mkdir(parents=True)
    try:
        run(args)
    except ChildFailedError as error:
        # The error has the exit codes and the error files; the folder has the logs.
        left = from_torch(error) + from_torch(folder, policy)
        return [Scanner(policy).finish(x) if isinstance(x, Failure) else x for x in left]
    return None


def exchange(findings, folder, nodes):
    """Publish this node's findings, and collect those of all nodes."""
    draft = folder / "findings.tmp"
    draft.write_text(json.dumps([item.to_dict() for item in findings]))
    draft.rename(folder / "findings.json")
    deadline = time.monotonic() + PATIENCE
    while len(files := list(folder.parent.glob("*/findings.json"))) < nodes:
        if time.monotonic() > deadline:
            break
        time.sleep(0.5)
    return [Findings.from_dict(item) for file in files for item in json.loads(file.read_text())]


def main():
    parser = get_args_parser()
    parser.set_defaults(max_restarts=os.environ.get("PET_MAX_RESTARTS"))  # torchrun's own is 0.
    args = parser.parse_args()
    nodes = int(args.nnodes.split(":")[-1])
    policy = load_policy("failclass.toml") if Path("failclass.toml").exists() else Policy()
    if args.max_restarts is not None:
        policy = policy.extend(max_failures=args.max_restarts)
    history, number = None, 0
    while True:
        number += 1
        folder = Path(args.log_dir or "logs", f"try-{number}", f"node-{args.node_rank}")
        findings = attempt(folder, policy)
        if findings is None:
            return 0
        gc.collect()  # Close the dead attempt's store, before another node can reach it.
        # The runtime comes from the findings' times. By their own clocks, the nodes could differ.
        decision = classify(exchange(findings, folder, nodes), policy, history)
        (folder / "decision.json").write_text(json.dumps(decision.to_dict()))
        print(decision, file=sys.stderr)
        if decision.verdict is Verdict.ABORT:
            return 93
        history = decision.history
        time.sleep(decision.delay)


if __name__ == "__main__":
    sys.exit(main())
