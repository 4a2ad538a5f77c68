"""`failclass run --fleet`: one job among others. No trouble with their folder is the job's."""

from __future__ import annotations

import argparse
import os
import socket
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from .._classify import FailureLike, examine
from .._decision import Decision
from .._fleet.events import Event, Succeeded
from .._fleet.fleet import decide_among, failure_of, name_of, setup_of
from .._history import History
from .._policy import Policy
from .._read.hosts import is_valid_host
from .._text import clean
from .._values import Category
from .file_access import FileAccess
from .fleet_folder import View

_Result = TypeVar("_Result")


def check_options(options: argparse.Namespace) -> None:
    if options.fleet is None and (options.job, options.group) != (None, None):
        raise ValueError("--job and --group need --fleet")
    if options.fleet is not None and not (options.fleet and options.job):
        raise ValueError("--fleet needs a folder, and a --job that stays the same across restarts")


def this_host(environment: Mapping[str, str]) -> str | None:
    """Give this machine's name as the scheduler knows it, if the job runs on no other."""
    if node := environment.get("SLURMD_NODENAME"):
        # Outside srun, a job of many nodes may have failed on any of them.
        alone = environment.get("SLURM_JOB_NUM_NODES", "1") == "1"
        return node if alone or "SLURM_STEP_ID" in environment else None
    if "KUBERNETES_SERVICE_HOST" in environment:  # A pod's host name is its own.
        return environment.get("NODE_NAME") or None
    return socket.gethostname()


class Member:
    def __init__(
        self, options: argparse.Namespace, files: FileAccess, say: Callable[[str], None]
    ) -> None:
        self._options, self._files, self._say = options, files, say
        self._job = name_of("job", options.job)
        self._group = name_of("group", options.group) if options.group else None
        self._said: set[str] = set()
        self._news: tuple[View, Event] | None = None

    def announce(self) -> None:
        """The job has its nodes already, and to refuse them could lose it."""
        self._try("read", self._notices)

    def decide(
        self,
        sources: list[FailureLike],
        policy: Policy,
        history: History | None,
        progress: float | None,
    ) -> Decision | None:
        """Give None if the folder can't be read. `tell` then tells the others."""

        def among() -> tuple[Decision, View, Event | None]:
            view = self._view()
            case = examine(sources, policy, None, progress, None, None, self._options.setup)
            failure = failure_of(case, self._job, self._group, time.time())
            decision, event = decide_among(view.memory, failure, case, history)
            return decision, view, event

        if not (outcome := self._try("read", among)):
            return None
        decision, view, event = outcome
        self._news = (view, event) if event else None
        return decision

    def succeeded(self, history: History | None) -> None:
        last, host = history.counters.last if history else None, self._options.host
        event = Succeeded(
            job=self._job,
            at=time.time(),
            group=self._group,
            setup=setup_of(self._options.setup),
            hosts=(host,) if host and is_valid_host(host) else (),
            after=None if last in list(Category) else last,  # That stands in for no fingerprint.
        )
        if view := self._try("read", self._view):
            self._news = view, event

    def tell(self) -> None:
        if news := self._news:
            self._try("write to", lambda: news[0].publish(news[1]))

    def _notices(self) -> None:
        memory, now, host = self._view().memory, time.time(), self._options.host
        group = memory.groups.get(self._group) if self._group else None
        if why := group and group.why_held(now, setup_of(self._options.setup)):
            self._say(clean(f"starting, though group {self._group} is held: {why}", 500))
        if ban := memory.hosts.bad(now).get(host):
            self._say(clean(f"starting, though {host} is a bad host: {ban.why}", 500))

    def _view(self) -> View:
        os.makedirs(self._options.fleet, exist_ok=True)
        view = View(self._options.fleet, time.time())
        for warning in view.warnings:
            self._warn(warning)
        return view

    def _try(self, verb: str, use: Callable[[], _Result]) -> _Result | None:
        folder = self._options.fleet
        try:
            return self._files.call(folder, use)
        except Exception as fault:
            why = clean(getattr(fault, "strerror", None) or repr(fault))
            self._warn(f"could not {verb} {clean(folder)} ({why}); going on without the fleet")
            return None

    def _warn(self, warning: str) -> None:
        if warning not in self._said:
            self._said.add(warning)
            self._say(f"warning: {warning}")
