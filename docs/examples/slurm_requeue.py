#!/usr/bin/env python3
# fmt: off
#SBATCH --requeue
#SBATCH --open-mode=append
# fmt: on
"""A batch script that runs a command under srun, and requeues itself as failclass decides.

    sbatch --nodes=2 slurm_requeue.py python train.py

It keeps the logs and the history in failclass-JOBID/, and reads failclass.toml if there is one.
The command may write its last saved step to the file that $FAILCLASS_PROGRESS_FILE names.
"""

import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from failclass import Failure, Policy, Verdict, classify, load_policy
from failclass.adapters import from_slurm
from failclass.files import read_history, scan_file, write_history

JOB = os.environ["SLURM_JOB_ID"]
STATE = Path(f"failclass-{JOB}")
if "SLURM_ARRAY_TASK_ID" in os.environ:  # One task has the array's number, which means them all.
    JOB = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
RUN = int(os.environ.get("SLURM_RESTART_COUNT", 0))
PROGRESS = (STATE / "progress").absolute()
HURRIED_BYTES = 8_000_000  # Of all logs together, when Slurm is about to kill this script.


def ignore_sigterm():
    """Slurm signals all of the script's processes, even when it is the script that requeues."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def slurm(*command):
    """A refusal is printed and passed over: a bad host name must not cost the restart."""
    done = subprocess.run(command, stdout=subprocess.PIPE, preexec_fn=ignore_sigterm)
    return done.stdout.decode(errors="replace")


def field(record, name):
    found = re.search(rf" {name}=(?!\(null\))(\S+)", record)
    return found[1] if found else ""


def both_ends(path, size):
    """The start shows where the job resumed, and the end how it died."""
    with open(path, "rb") as file:
        start = file.read(size // 2)
        if path.stat().st_size <= size:
            return start + file.read()
        file.seek(-size // 2, os.SEEK_END)
        return start.rpartition(b"\n")[0] + b"\n" + file.read().partition(b"\n")[2]


def progress():
    try:
        return float(PROGRESS.read_text().split()[-1])
    except (OSError, ValueError, IndexError):
        return None


def spare_hosts():
    """Count the nodes that could replace one of ours. Without one, an exclusion is for ever."""
    record = slurm("scontrol", "show", "job", JOB)
    if field(record, "ReqNodeList"):
        return 0
    ours = slurm("scontrol", "show", "hostnames").split()
    excluded = field(record, "ExcNodeList")
    taken = ours + (slurm("scontrol", "show", "hostnames", excluded).split() if excluded else [])
    table = slurm("sinfo", "-hN", "-p", field(record, "Partition"), "-o", "%N %t %c %m %f %G")
    rows = [line.split() for line in table.splitlines()]
    kinds = [kind for node, _, *kind in rows if node in ours]
    well = [row for row in rows if not re.match(r"down|dr|fail|inval|.*\*", row[1])]
    return len({node for node, _, *kind in well if node not in taken and kind in kinds})


def run(command, policy):
    """Give all that the run left behind, or nothing if it succeeded."""
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())  # KillWait leaves time to decide.
    logs = STATE / f"run-{RUN}"
    logs.mkdir(parents=True, exist_ok=True)
    # Slurm says in the job's own output why it ends the job. Earlier runs' lines would mislead.
    with open("/proc/self/fd/2", "rb") as output:
        output.seek(0, os.SEEK_END)
        srun = ["srun", "--kill-on-bad-exit", "--label", f"--output={logs}/%n.log"]
        env = os.environ | {"FAILCLASS_PROGRESS_FILE": str(PROGRESS)}
        code = subprocess.run([*srun, *command], env=env).returncode
        record = slurm("scontrol", "show", "job", JOB)
        state = field(record, "JobState")
        if state == "COMPLETING":
            stopping.wait(10)  # Slurm is ending the job, and writes its reason before the signal.
        left = from_slurm(record)
        stopped = stopping.is_set() and state != "RUNNING"  # Or the SIGTERM was only a warning.
        if code == 0 and not stopped and not any(item.preempted for item in left):
            return []
        # srun gives the highest code of all tasks, so 143 is from those that it stopped itself.
        own = None if code == 128 + signal.SIGTERM else code
        # By number, as %N gives the machine's own name, which Slurm may not take for a node's.
        nodes = slurm("scontrol", "show", "hostnames").split()
        for number, node in enumerate(nodes):
            if not (path := logs / f"{number}.log").exists():
                continue
            if stopped:
                log = both_ends(path, HURRIED_BYTES // len(nodes))
                left.append(Failure(log=log, host=node, exit_code=own, source=str(path)))
            else:
                left.append(scan_file(path, policy, Failure(host=node, exit_code=own)))
        # Read last, so as not to miss a scancel that came meanwhile.
        left.append(Failure(log=output.read(), exit_code=code, source="job output"))
        # --signal=B:TERM@N prints the same line as scancel. Only the job's state tells them apart.
        record = slurm("scontrol", "show", "job", JOB)
        if field(record, "JobState") == "RUNNING":
            left += from_slurm(record, failed=True)
        return left


def act(decision):
    record = slurm("scontrol", "show", "job", JOB)
    requeued_by_slurm = int(field(record, "Restarts") or RUN) > RUN
    if decision.verdict is Verdict.ABORT:
        if requeued_by_slurm:
            slurm("scancel", JOB)
        return 93
    if not requeued_by_slurm:
        slurm("scontrol", "requeue", JOB)
    # The job now counts as pending, but cannot start again before this script has ended.
    slurm("scontrol", "update", f"JobId={JOB}", f"StartTime=now+{math.ceil(decision.delay)}")
    if decision.exclude_hosts:
        hosts = filter(None, [field(record, "ExcNodeList"), *decision.exclude_hosts])
        slurm("scontrol", "update", f"JobId={JOB}", f"ExcNodeList={','.join(hosts)}")
    return 1


def main():
    policy = load_policy("failclass.toml") if Path("failclass.toml").exists() else Policy()
    history = read_history(STATE / "history.json")
    started = time.monotonic()
    if not (left := run(sys.argv[1:], policy)):
        return 0
    facts = {"runtime": time.monotonic() - started, "progress": progress()}
    decision = classify(left, policy, history, spare_hosts=spare_hosts(), **facts)
    write_history(STATE / "history.json", decision.history)
    print(f"failclass: {decision}", flush=True)
    return act(decision)


if __name__ == "__main__":
    sys.exit(main())
