"""submitit's jobs, on Slurm or on the local machine."""

from __future__ import annotations

import os
import re
from typing import Any, BinaryIO

import attrs

from .. import Failure, Findings, Policy, Scanner
from ._slurm import from_slurm

_RULE = "\n" + "-" * 22 + "\n"  # Above and below the traceback in a FailedJobError.
_REQUEUED = re.compile(
    rb": this job is (?:preempted|timed-out)\.| DUE TO (?:JOB REQUEUE|PREEMPTION|NODE FAILURE)"
)
_CHUNK = 1 << 18
# submitit takes a job in these states for done, and a PREEMPTED one for not done.
_STILL_QUEUED = (
    *("SUSPENDED", "STOPPED", "RESIZING", "SIGNALING", "CONFIGURING", "STAGE_OUT", "EXPEDITING"),
    *("REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT"),
)


def from_submitit(
    job: Any, policy: Policy | None = None, *, ended: bool = False
) -> list[Failure | Findings]:
    """Read every task of a job that has ended. Success gives no failure.

    `job.exception()` gives only the lowest task that failed, which may merely have followed.
    The logs of tasks that were killed are scanned at once: give the `policy` that will decide.
    Set `ended` if you know that the job has left Slurm's queue, whatever the accounts say.
    """
    Scanner(policy)  # Refuses a wrong policy now, not only on the day that there is a log.
    if not all(hasattr(job, name) for name in ("num_tasks", "task", "done", "get_info")):
        raise TypeError(f"from_submitit takes a submitit Job, not {type(job).__name__}")
    done, info = job.done(), job.get_info()  # `done` also refreshes a network disk's listing.
    if info.get("State") in _STILL_QUEUED and hasattr(job, "watcher"):
        job.watcher.clear()  # It never asks again about a job that it took for done.
        done, info = job.done(), job.get_info()
    state = info.get("State")
    if not (ended or state == "PREEMPTED" or (done and state not in _STILL_QUEUED)):
        raise ValueError("the job has not ended; wait for it first")
    nodes = info.get("NodeList", "")
    facts = Failure(host=nodes if re.fullmatch(r"[\w.-]+", nodes) else None)
    left: list[Failure | Findings] = []
    killed = []
    for rank in range(job.num_tasks):
        task = job.task(rank)
        if state == "COMPLETED" and not os.path.exists(task.paths.result_pickle):
            task.exception()  # Waits for a result that a slow disk does not show yet.
        if not os.path.exists(task.paths.result_pickle):  # `exception` would wait 15 s for it.
            killed.append(rank)
        elif error := task.exception():
            traceback = str(error).partition(_RULE)[2].rpartition(_RULE)[0] or str(error)
            left.append(attrs.evolve(facts, log=traceback, rank=rank, source=f"task {rank}"))
    if killed:
        # srun says how any task died in the log of task 0, so that log may speak of another rank.
        ranks = {rank: rank for rank in killed} | {0: 0 if killed == [0] else None}
        for number, named in sorted(ranks.items()):
            left.append(_scan_log(job.task(number).paths, policy, attrs.evolve(facts, rank=named)))
    return left + _slurm_state(info) if left else []


def _scan_log(paths: Any, policy: Policy | None, facts: Failure) -> Failure | Findings:
    # With `stderr_to_stdout`, there is only one file.
    path = paths.stderr if os.path.exists(paths.stderr) else paths.stdout
    try:
        with open(path, "rb") as file:
            scanner = Scanner(policy)
            scanner.feed(b"\n" * _skip_earlier_runs(file))  # So that line numbers hold.
            while chunk := file.read(_CHUNK):
                scanner.feed(chunk)
    except OSError as error:
        return attrs.evolve(facts, warnings=[f"unreadable log ({error.strerror}): {path}"])
    return scanner.finish(attrs.evolve(facts, source=path))


def _skip_earlier_runs(file: BinaryIO) -> int:
    """Seek past the last requeue, and give the lines skipped. Slurm's state tells of a last one."""
    skipped = offset = 0
    for number, line in enumerate(file, 1):
        if _REQUEUED.search(line):
            skipped, offset = number, file.tell()
    file.seek(offset)
    return skipped


def _slurm_state(info: dict[str, str]) -> list[Failure]:
    # Slurm kills for memory in root's name too. Without the job's steps, only the log can tell.
    unclear = info.get("State") == "CANCELLED by 0" and info.get("NodeList") != "None assigned"
    if unclear or "State" not in info:
        return []
    return from_slurm("\n".join("|".join(row) for row in (info.keys(), info.values())))
