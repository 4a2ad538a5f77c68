"""A job that fails as it is told to, and the stories that every orchestrator is put through."""

import os
import re
import signal
import sys
from pathlib import Path
from typing import NamedTuple

from failclass import Policy

TIMEOUT = 600
EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
APPS = Path(__file__).parent / "apps"
POLICY = Policy(max_failures=1, backoff=0)
POLICY_FILE = "max_failures = 1\nbackoff = 0\n"


class Story(NamedTuple):
    """What each run does, and the verdicts that are due. After an abort, "finish" never runs."""

    actions: str
    verdicts: list[str]

    @property
    def succeeds(self):
        return self.verdicts[-1] != "abort"

    def write(self, folder):
        folder.mkdir(exist_ok=True)
        (folder / "actions").write_text(self.actions)
        (folder / "policy.toml").write_text(POLICY_FILE)
        return str(folder)

    def check(self, folder, output, succeeded):
        assert verdicts_in(output) == self.verdicts, output
        assert (runs(folder), succeeded) == (len(self.verdicts) + self.succeeds, self.succeeds)


STORIES = {
    "a_bug_stops_at_once": Story("bug finish", ["abort"]),
    "a_bad_gpu_is_free_with_the_budget_spent": Story(
        "reset ecc finish", ["count_and_retry", "retry"]
    ),
    "the_history_ends_a_fault_that_returns": Story(
        "reset reset finish", ["count_and_retry", "abort"]
    ),
}


def verdicts_in(output):
    return re.findall(r"\b(retry|count_and_retry|abort) \([a-z]+\): ", output)


def runs(folder, rank=0):
    return len(list(Path(folder).glob(f"run-{rank}-*")))


def work(folder, rank=0):
    """Do this run's action. In "reset+bug", rank 0 has the first and rank 1 the second."""
    run = runs(folder, rank)
    Path(folder, f"run-{rank}-{run}").touch()
    actions = Path(folder, "actions").read_text().split()[run].split("+")
    action = actions[min(rank, len(actions) - 1)]
    if action == "bug":
        print(lossess)  # noqa: F821
    if action == "reset":
        raise ConnectionResetError(104, "Connection reset by peer")
    if action == "ecc":
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    if action == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    while action == "wait":
        signal.pause()
    return "done"


if __name__ == "__main__":
    from torch.distributed.elastic.multiprocessing.errors import record

    record(work)(sys.argv[1], int(os.environ["RANK"]))
