"""Let failclass decide inside miles' fault-tolerant `RayTrainGroup`.

miles has no hook for this, so private methods are wrapped, as they are at commit 31f1ca961.
Leave miles' own controller off: it restarts cells whatever the cause.

    async def loop(start):
        ...  # Rewind the rollout manager to `start`, call `update_weights`, and train from there.

    await Supervisor(allocate_train_group(...)).run(loop)

A dead cell gets its weights from a live one. When none is left, all start again from the
checkpoint that `group.args` names. In a fresh run miles points those at the reference model, so
have `loop` point them at the job's own checkpoint once there is one.
"""

import asyncio
import sys
import time

import attrs

from failclass import Verdict, classify
from failclass.adapters import from_ray


class _Unwind(BaseException):
    """Not an `Exception`, which miles would catch and try 30 times."""


class Supervisor:
    def __init__(self, group, policy=None, report=lambda d: print(d, file=sys.stderr)):
        self.group, self.policy, self.report = group, policy, report
        self.history, self.started = None, time.monotonic()
        self.saved = self.saved_before = 0  # Rollouts in the last two checkpoints.
        self.dead = {}  # By cell index: its error, and the failures that were read from it.
        for cell in group._cells:
            self._watch(cell)
        for name in ("_refresh_cells", "_execute_all_alive_and_catch", "_execute_first_alive"):
            setattr(group, name, self._guard(getattr(group, name)))

    async def run(self, loop):
        """Start the group and await `loop(first_rollout_id)`. On an abort, raise the real cause."""
        while True:
            try:
                start, *_ = await self._guard(self.group.init, starting=True)()
                if start < self.saved_before:  # The last save may not have finished.
                    raise RuntimeError(f"restarted at rollout {start}: make --load equal --save")
                self.saved = min(self.saved, start)
                await self._guard(self.group.set_rollout_manager, starting=True)()
                return await loop(start)
            except _Unwind as unwind:
                decision, cause = unwind.args
            await asyncio.gather(*(cell._stop_and_confirm_dead() for cell in self.group._cells))
            if decision.verdict is Verdict.ABORT:
                raise cause
            await self._wait(decision)
            self.group._indep_dp_quorum_id += 1  # The old cells' keys are still in the store.
            for cell in self.group._cells:
                cell.mark_as_pending()
                cell.allocate_for_pending()
                cell.health_checker.resume()

    def _watch(self, cell):
        """Keep each cell's own error, since the group only logs it."""
        execute, checker, probe_errors = cell.execute, cell.health_checker, []

        async def watched(name, *args, kill_on_failure=True, **kwargs):
            try:
                result = await execute(name, *args, kill_on_failure=False, **kwargs)
            except Exception as error:
                if not kill_on_failure:
                    probe_errors.append(error)
                    raise
                if cell.cell_index not in self.dead:  # Else this is only the effect of a kill.
                    checker.pause()  # miles resumes it when the cells regroup.
                    cause = await _final_error(execute, error)
                    self.dead[cell.cell_index] = cause, _read(cell, cause)
                await cell._stop_and_confirm_dead()
                raise
            if name == "save_model":
                self.saved_before, self.saved = self.saved, args[0] + 1
            return result

        def probed(ok):
            error = probe_errors.pop() if probe_errors else TimeoutError("no heartbeat")
            if ok or not cell.is_alive:
                return
            failures = _read(cell, error, phase="probe", consecutive=checker._consecutive_failures)
            decision = classify(failures, self.policy, self.history)
            if decision.teardown:  # `_settle` charges it, with whatever else died.
                self.dead[cell.cell_index] = error, failures
                cell.stop()
            else:
                self.report(decision)

        cell.execute, checker._on_result = watched, probed

    def _guard(self, call, starting=False):
        async def guarded(*args, **kwargs):
            await self._settle(starting)  # A probe may have stopped a cell since the last call.
            try:
                result = await call(*args, **kwargs)
            except Exception:
                await self._settle(starting)
                raise
            await self._settle(starting)
            return result

        return guarded

    async def _settle(self, starting=False):
        """Decide once for all the cells that have died: to failclass they are one attempt."""
        if not self.dead:
            return
        decision = classify(
            [failure for _, failures in self.dead.values() for failure in failures],
            self.policy,
            self.history,
            progress=self.saved,
            runtime=time.monotonic() - self.started,
        )
        self.history = decision.history
        self.report(decision)
        survivors = not starting and any(cell.is_alive for cell in self.group._cells)
        if decision.verdict is Verdict.ABORT or not survivors:
            errors = {f"cell {index}": error for index, (error, _) in self.dead.items()}
            blamed = decision.evidence and decision.evidence.source
            raise _Unwind(decision, errors.get(blamed, next(iter(errors.values()))))
        stopped = list(self.dead)
        await self._wait(decision, stopped)
        for index in stopped:
            self.group.start_cell(index)
        await self._settle()  # More may have died during the wait.

    async def _wait(self, decision, cells=None):
        await asyncio.sleep(decision.delay)
        for index in cells or list(self.dead):
            del self.dead[index]
        self.started = time.monotonic()


async def _final_error(execute, error):
    """Ray calls an actor unavailable until it learns why, and a kill would erase the reason."""
    deadline = time.monotonic() + 60
    while type(error).__name__ == "ActorUnavailableError" and time.monotonic() < deadline:
        await asyncio.sleep(1)
        try:
            await asyncio.wait_for(execute("get_heartbeat_status", kill_on_failure=False), 30)
            break
        except Exception as later:
            if type(later).__name__ == "ActorDiedError":
                return later
    return error


def _read(cell, error, **facts):
    source = f"cell {cell.cell_index}"
    return [attrs.evolve(failure, source=source, **facts) for failure in from_ray(error)]
