"""The miles example's own logic, on stand-ins. Its fit to the real classes is checked by hand."""

import asyncio
import contextlib
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from failclass import Failure, classify

EXAMPLE = Path(__file__).parent.parent / "docs" / "examples" / "miles_restart.py"
Supervisor = runpy.run_path(str(EXAMPLE))["Supervisor"]
ActorDiedError = type("ActorDiedError", (Exception,), {})
ActorUnavailableError = type("ActorUnavailableError", (Exception,), {})
BUG = NameError("name 'warmup_scale' is not defined")
LOST = ActorDiedError("the actor's node was terminated unexpectedly: health check failed")
UNAVAILABLE = ActorUnavailableError("RpcError: RPC error: Socket closed rpc_code: 14")


class Cell:
    """Raises the errors in `script`, by the name of the call; `None` is a call that works."""

    def __init__(self, index, script):
        self.cell_index, self.script, self.is_alive, self.starts = index, script, True, 1
        self.health_checker = SimpleNamespace(pause=lambda: None, resume=lambda: None)

    async def execute(self, name, *args, kill_on_failure=True):
        if self.script.get(name) and (error := self.script[name].pop(0)):
            raise error

    def stop(self):
        self.is_alive = False

    async def _stop_and_confirm_dead(self):
        self.stop()

    def mark_as_pending(self):
        pass

    def allocate_for_pending(self):
        self.is_alive, self.starts = True, self.starts + 1


class Group:
    def __init__(self, *scripts):
        self._cells = [Cell(index, script) for index, script in enumerate(scripts)]
        self._indep_dp_quorum_id = self.checkpoint = 0

    async def init(self):
        return [self.checkpoint]

    async def _refresh_cells(self):
        pass

    set_rollout_manager = _refresh_cells

    async def _execute_all_alive_and_catch(self, name):
        calls = [cell.execute(name) for cell in self._cells if cell.is_alive]
        await asyncio.gather(*calls, return_exceptions=True)

    async def _execute_first_alive(self, *args):
        await self._cells[0].execute(*args)

    def start_cell(self, index):
        self._cells[index].allocate_for_pending()


@pytest.fixture
def job(monkeypatch):
    seen = SimpleNamespace(waits=[], decisions=[], rollouts=[])

    async def sleep(seconds):
        seen.waits.append(seconds)

    def run(group, loads=True):
        async def loop(start):
            for rollout in range(start, 6):
                seen.rollouts.append(rollout)
                with contextlib.suppress(Exception):  # miles lets no Exception out of a try.
                    await group._execute_all_alive_and_catch("train")
                if rollout % 2:
                    await group._execute_first_alive("save_model", rollout)
                    group.checkpoint = rollout + 1 if loads else 0

        asyncio.run(Supervisor(group, report=seen.decisions.append).run(loop))
        return [decision.verdict for decision in seen.decisions]

    monkeypatch.setattr(asyncio, "sleep", sleep)
    seen.run = run
    return seen


def test_a_plain_bug_stops_every_cell_at_once_and_is_raised_instead_of_a_peers_error(job):
    group = Group({"train": [RuntimeError("Connection closed by peer")]}, {"train": [BUG]}, {})
    with pytest.raises(NameError):
        job.run(group)
    assert (job.rollouts, job.waits) == ([0], [])
    assert not any(cell.is_alive for cell in group._cells)


def test_a_likely_bug_gets_one_restart_after_the_delay(job):
    with pytest.raises(KeyError):
        job.run(Group({"train": [KeyError("reward")] * 9}))
    assert (job.rollouts, job.waits) == ([0, 0], [job.decisions[0].delay])


def test_a_lost_node_is_free_once_ray_names_it_and_only_its_cell_restarts(job):
    group = Group({}, {"train": [UNAVAILABLE], "get_heartbeat_status": [UNAVAILABLE, LOST]})
    assert job.run(group) == ["retry"]
    assert job.rollouts == [0, 1, 2, 3, 4, 5]
    assert [cell.starts for cell in group._cells] == [1, 2]


def test_with_no_cell_left_the_loop_goes_back_to_the_checkpoint(job):
    assert job.run(Group({"train": [None] * 3 + [LOST]})) == ["retry"]
    assert job.rollouts == [0, 1, 2, 3, 2, 3, 4, 5]


def test_a_restart_that_ignores_the_checkpoints_is_refused(job):
    with pytest.raises(RuntimeError, match="restarted at rollout 0"):
        job.run(Group({"train": [None] * 5 + [LOST]}), loads=False)


def test_a_failed_probe_kills_nothing_below_the_threshold():
    group, alive = Group({}), []
    Supervisor(group, report=lambda decision: None)
    (cell,) = group._cells
    for cell.health_checker._consecutive_failures in (1, 2, 1, 2, 3):
        cell.health_checker._on_result(False)
        alive.append(cell.is_alive)
    assert alive == [True, True, True, True, False]


@pytest.mark.parametrize(
    "line",
    [
        "AssertionError: Cannot recover when all cells are dead",
        "AssertionError: No alive cells, therefore cannot heal anymore",
        "RuntimeError: All cells failed in this training attempt",
    ],
)
def test_miles_report_of_dead_cells_is_no_bug_and_hides_no_cause(line):
    log = f'Traceback (most recent call last):\n  File "group.py", line 9, in train\n{line}\n'
    assert classify(Failure(log=log, exit_code=1)).rule == "unknown.worker-died"
    cause = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
    assert classify(Failure(log=cause + log, exit_code=1)).category == "hardware"
