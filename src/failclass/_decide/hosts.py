"""Which hosts to leave: those that a rule blames, and one where the same trouble came twice."""

from __future__ import annotations

import json
from collections.abc import Sequence

from .._read.hosts import is_valid_host
from .._text import digest
from .._values import Basis, Verdict
from .state import Case, State

# These bounds keep a history under 4 KB.
_MAX_HOST_BYTES = 520
_MAX_SUSPECTS = 3


def leave_bad_hosts(case: Case, state: State) -> State:
    blamed, spares = case.blame.hosts, case.run.spare_hosts
    if spares is None or not blamed:
        return _excluding(state, blamed)
    new = [host for host in blamed if host not in state.counters.hosts]
    enough = spares >= max(len(new), 1)
    if state.verdict is Verdict.ABORT and not enough:
        return _excluding(state, blamed).stop(Basis.NO_SPARE_HOSTS, "too few healthy hosts remain")
    if state.verdict is Verdict.ABORT and new:
        return _moved(state, blamed, "the fault is bound to a host, and a spare is left")
    if enough:
        return _excluding(state, blamed)
    # With a host excluded and none to take its place, the job could never start again.
    state = state.counting(hosts=tuple(host for host in state.counters.hosts if host not in blamed))
    state = _excluding(state, blamed[: max(spares, 0)])._replace(short_of_hosts=True)
    return state.become(state.verdict, Basis.NO_SPARE_HOSTS, "the job waits for a healthy host")


def leave_suspect_host(case: Case, state: State) -> State:
    root = case.blame.root
    host = root.finding.evidence.host if root and root.entry.rule.host_may_cause else None
    if not host or not is_valid_host(host) or state.verdict is not Verdict.COUNT_AND_RETRY:
        return state
    mark, earlier = digest(host, str(case.blame.category))[:8], state.counters.suspects
    state = state.counting(suspects=(*(m for m in earlier if m != mark), mark)[-_MAX_SUSPECTS:])
    if mark in earlier and (case.run.spare_hosts or 0) > 0 and host not in state.counters.hosts:
        return _moved(state, [host], f"it came twice on {host}, so the job moves to another host")
    return state


def _moved(state: State, hosts: Sequence[str], reason: str) -> State:
    state = _excluding(state, hosts)._replace(moved=True)
    return state.become(Verdict.COUNT_AND_RETRY, Basis.SPARE_HOST, reason)


def _excluding(state: State, hosts: Sequence[str]) -> State:
    """The decision names all of them; the history forgets the oldest."""
    if not hosts:
        return state
    kept = [host for host in state.counters.hosts if host not in hosts]
    kept += hosts[-_MAX_HOST_BYTES // 4 :]
    while len(json.dumps(kept)) > _MAX_HOST_BYTES:
        del kept[0]
    return state.counting(hosts=tuple(kept))._replace(excluded=(*state.excluded, *hosts))
