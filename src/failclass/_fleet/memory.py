"""A bounded memory of recent outcomes. Equal events in equal order give an equal memory."""

from __future__ import annotations

import attrs

from . import outages
from .events import Failed, Succeeded, trim
from .groups import Group
from .hosts import Hosts
from .outages import Outage

_MAX_GROUPS = 2000
_MAX_OUTAGES = 64


@attrs.define
class Memory:
    groups: dict[str, Group] = attrs.Factory(dict)
    outages: dict[str, Outage] = attrs.Factory(dict)  # By rule.
    hosts: Hosts = attrs.Factory(Hosts)

    def note(self, event: Failed | Succeeded) -> None:
        group = Group(event.at)
        if event.group is not None:
            group = self.groups.setdefault(event.group, group)
        if isinstance(event, Succeeded):
            group.note_success(event)
            self.hosts.note_success(event)
        else:
            self.note_place(event)
            if not self.hosts.is_bad(event.host, event.at):  # Or it says nothing of the program.
                group.note_failure(event)
        trim(self.groups, _MAX_GROUPS, lambda each: each.seen)

    def note_place(self, event: Failed) -> None:
        """Note what a failure shows of outages and hosts, which its own decision depends on."""
        outside = event.category in outages.CATEGORIES
        if event.rule and outside and not self.hosts.is_bad(event.host, event.at):
            fresh = Outage(event.category, event.at, event.at)
            self.outages.setdefault(event.rule, fresh).note(event)
            trim(self.outages, _MAX_OUTAGES, lambda outage: outage.seen)
        self.hosts.note_failure(event, self.outage_of(event) is not None)

    def outage_of(self, event: Failed) -> Outage | None:
        outage = self.outages.get(event.rule or "")
        return outage if outage and outage.why(event.at) else None

    def lift(self, name: str) -> None:
        self.hosts.lift(name)
        if name in self.groups:
            self.groups[name].failures = {}
        if name in self.outages:
            self.outages[name].lifted = True
