"""A job that fails as it is told to, and the stories that every orchestrator is put through."""

import asyncio
import os
import re
import signal
import sys
import time
from pathlib import Path
from typing import NamedTuple

from failclass import Policy, load_policy

TIMEOUT = 600
EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
APPS = Path(__file__).parent / "apps"
DELAY = 3  # Longer than most launchers take to restart. It is the patience for a bug, too.
LIMITS = {"max_failures": 1, "backoff": 0}
WAITING = {"max_failures": 5, "backoff": DELAY, "max_backoff": DELAY, "patience": DELAY}
POLICY = Policy(**LIMITS)


class Story(NamedTuple):
    """What each run does, and the verdicts that are due. After an abort, "finish" never runs."""

    actions: str
    verdicts: list[str]
    limits: dict[str, float] = LIMITS

    @property
    def succeeds(self):
        return self.verdicts[-1] != "abort"

    def write(self, folder):
        folder.mkdir(exist_ok=True)
        (folder / "actions").write_text(self.actions)
        (folder / "policy.toml").write_text("".join(f"{k} = {v}\n" for k, v in self.limits.items()))
        return str(folder)

    def check(self, folder, output, succeeded):
        assert verdicts_in(output) == self.verdicts, output
        assert (runs(folder), succeeded) == (len(self.verdicts) + self.succeeds, self.succeeds)
        self.check_delay(folder)

    def check_delay(self, folder):
        if self.limits is WAITING:
            first, second = (float(Path(folder, f"run-0-{run}").read_text()) for run in (0, 1))
            assert second - first >= DELAY


STORIES = {
    "a_bug_stops_at_once": Story("bug finish", ["abort"]),
    "a_bad_gpu_is_free_with_the_budget_spent": Story(
        "reset ecc finish", ["count_and_retry", "retry"]
    ),
    "the_history_ends_a_fault_that_returns": Story(
        "reset reset finish", ["count_and_retry", "abort"]
    ),
    "a_likely_bug_is_confirmed_after_the_delay": Story(
        "lookup lookup finish", ["count_and_retry", "abort"], WAITING
    ),
}


def policy_in(folder):
    return load_policy(Path(folder, "policy.toml"))


def verdicts_in(output):
    return re.findall(r"\b(retry|count_and_retry|abort) \([a-z]+\): ", output)


def runs(folder, rank=0):
    return len(list(Path(folder).glob(f"run-{rank}-*")))


def work(folder, rank=0):
    """Do this run's action. In "reset+bug", rank 0 has the first and rank 1 the second."""
    run = runs(folder, rank)
    Path(folder, f"run-{rank}-{run}").write_text(str(time.time()))
    actions = Path(folder, "actions").read_text().split()[run].split("+")
    action = actions[min(rank, len(actions) - 1)]
    if action == "bug":
        print(lossess)  # noqa: F821
    if action == "lookup":
        print({}["warmup"])
    if action == "reset":
        raise ConnectionResetError(104, "Connection reset by peer")
    if action == "ecc":
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    if action == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    while action == "linger" and not Path(folder, "leave").exists():
        time.sleep(0.2)
    while action == "wait":
        signal.pause()
    return "done"


async def work_async(folder):
    await asyncio.sleep(0)
    return work(folder)


if __name__ == "__main__":
    from torch.distributed.elastic.multiprocessing.errors import record

    record(work)(sys.argv[1], int(os.environ["RANK"]))
