"""What other jobs show of one failure, as further steps among the limits."""

from __future__ import annotations

from typing import NamedTuple

from .._decide import steps
from .._decide.delays import lot, wait
from .._decide.hosts import leave_suspect_host
from .._decide.state import Case, State
from .._decide.terms import Kind, kind_of
from .._values import Basis, Category, Verdict
from .events import MINUTE, Failed
from .memory import Memory

_ALLOWANCE = "fleet"
_MOST_FREE = 60  # Until the job gets further. The longest outage takes about 45.
_SHORTEST_WAIT, _LONGEST_WAIT = MINUTE, 10 * MINUTE


class Advice(NamedTuple):
    event: Failed
    group_has_worked: bool
    confirmations: int
    outage: str | None
    outage_age: float
    bad_host: str | None  # Why the failure's host is bad.
    suspect_host: int  # How many jobs have failed so on it, and nowhere else.
    avoid: tuple[str, ...]

    def as_steps(self) -> tuple[steps.Step, ...]:
        instead: dict[steps.Step, tuple[steps.Step, ...]] = {
            steps.give_second_chance: (self._free_retry, self._second_chance),
            leave_suspect_host: (self._leave_hosts,),
            steps.stop_what_has_lasted: (steps.stop_what_has_lasted, self._trust_siblings),
            wait: (self._wait,),
        }
        return tuple(new for step in steps.STEPS for new in instead.get(step, (step,)))

    def _free_retry(self, case: Case, state: State) -> State:
        used, excuse = state.counters.free.get(_ALLOWANCE, 0), self.outage or self.bad_host
        at_fault = kind_of(case) in (Kind.ORDER, Kind.PLAIN_BUG) or state.verdict is Verdict.RETRY
        if not excuse or at_fault or used >= _MOST_FREE or case.blame.category is Category.CODE:
            return state
        state = state.counting(free={**state.counters.free, _ALLOWANCE: used + 1})
        basis = Basis.OUTAGE if self.outage else Basis.BAD_HOST
        return state.become(Verdict.RETRY, basis, f"{excuse}, so the restart is free")

    def _second_chance(self, case: Case, state: State) -> State:
        """Siblings that all fail alike outweigh their group's earlier success."""
        vouched_for = self.group_has_worked and not self.confirmations
        if not vouched_for or state.verdict is Verdict.RETRY:
            return steps.give_second_chance(case, state)
        state = steps.give_second_chance(case, state.counting(worked=True))
        if state.verdict is not Verdict.COUNT_AND_RETRY:
            return state
        reason = f"group {self.event.group} has succeeded under this setup"
        return state.become(state.verdict, Basis.GROUP_WORKED, reason)

    def _leave_hosts(self, case: Case, state: State) -> State:
        if self.outage:
            return state
        state, host = leave_suspect_host(case, state), self.event.host
        if self.event.has_no_spare:
            return state
        state = state._replace(excluded=(*state.excluded, *self.avoid))
        suspect = self.suspect_host > 1 and not self.confirmations
        if host and suspect and state.verdict is Verdict.COUNT_AND_RETRY:
            reason = f"{self.suspect_host} jobs failed so on {host}, so this one tries another host"
            state = state._replace(excluded=(*state.excluded, host), moved=True)
            return state.become(state.verdict, Basis.SPARE_HOST, reason)
        return state

    def _trust_siblings(self, case: Case, state: State) -> State:
        undecided = state.verdict is Verdict.COUNT_AND_RETRY and not state.moved
        if not self.confirmations or not undecided or state.counters.worked:
            return state
        reason = f"{self.confirmations} sibling jobs failed the same way after a restart"
        return state.stop(Basis.SIBLINGS, reason)

    def _wait(self, case: Case, state: State) -> State:
        if state.basis is not Basis.OUTAGE or not case.policy.backoff:
            return wait(case, state)
        asked = case.blame.retry_after
        longest = min(max(self.outage_age, _SHORTEST_WAIT), _LONGEST_WAIT) * 1.5
        longest = min(max(longest, 3 * (asked or 0)), case.policy.max_backoff)
        share = lot(self.event.job, self.event.at)
        delay = round(longest * (1 + 2 * share) / 3, 2)
        return state._replace(delay=min(max(delay, asked or 0), case.policy.max_backoff))


def advise(memory: Memory, event: Failed, case: Case) -> Advice:
    """The memory knows of the failure's place already, but not yet of its outcome."""
    now, hosts = event.at, memory.hosts
    group = None if event.group is None else memory.groups.get(event.group)
    outage, bad = memory.outage_of(event), hosts.bad(now)
    ban = bad.get(event.host or "")
    # A hardware fault that this job found is no news to it, and no excuse for its next failure.
    bad = {host: each for host, each in bad.items() if each.cause or each.job != event.job}
    has_room = (case.run.spare_hosts or 0) > 0 or len(hosts.seen) > 1
    return Advice(
        event=event,
        group_has_worked=group is not None and group.has_worked(event.setup, now),
        confirmations=group.confirmations(event, case.run.runtime or 0) if group else 0,
        outage=outage.why(now) if outage else None,
        outage_age=now - outage.since if outage else 0,
        bad_host=f"{event.host} is a bad host: {ban.why}" if ban and event.host in bad else None,
        suspect_host=len(hosts.victims(event, now)) if has_room else 0,
        avoid=tuple(bad),
    )
