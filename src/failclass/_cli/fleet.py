"""`failclass fleet`: show what the jobs that share a folder have learned, or overrule it."""

from __future__ import annotations

import argparse
import datetime
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from .._fleet.events import Lifted, Passed
from .._fleet.fleet import name_of, setup_of
from .._fleet.memory import Memory
from .._policy import Policy
from .._text import clean, clean_name
from .fleet_folder import View

_LABELS = {"held_groups": "held group", "bad_hosts": "bad host", "outages": "outage"}
_LONGEST = 500


def add_fleet_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=fleet, policy=None)
    parser.add_argument("folder", metavar="DIR", help="the folder of `failclass run --fleet`")
    add: Callable[..., object] = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print it as JSON")
    add("--bad-hosts", action="store_true", help="print only the bad hosts, with commas between")
    add("--may-start", metavar="GROUP", help="exit 1 if it is held; now and then one job may start")
    add("--lift", metavar="NAME", help="end a group's hold, a host's exclusion or a rule's outage")
    parser.add_argument("--setup", metavar="TEXT", help="with --may-start: the job's --setup")


def fleet(options: argparse.Namespace, _: Policy) -> int:
    now = time.time()
    if options.setup is not None and options.may_start is None:
        raise ValueError("--setup needs --may-start")
    if options.bad_hosts or options.may_start is not None:
        try:
            return _answer_script(options, now)
        except OSError as error:  # It must not keep jobs from being submitted.
            _warn(f"could not use {clean(options.folder)} ({error.strerror}); nothing is kept back")
            return 0
    view = _read(options.folder, now)
    found = _conclusions(view.memory, now)
    if options.lift is not None:
        return _lift(view, name_of("name", options.lift), now)
    if options.json:
        print(json.dumps({**found, "warnings": view.warnings}, indent=2))
    else:
        lines = [_line(kind, entry) for kind, entries in found.items() for entry in entries]
        print("\n".join(lines) or "no held group, no bad host and no outage")
    return 0


def _answer_script(options: argparse.Namespace, now: float) -> int:
    view = _read(options.folder, now)
    if options.bad_hosts:
        print(",".join(view.memory.hosts.bad(now)))
        return 0
    name = name_of("group", options.may_start)
    group, setup = view.memory.groups.get(name), options.setup
    if not group or not (why := group.why_held(now, None if setup is None else setup_of(setup))):
        return 0
    if group.lets_one_through(now):
        view.publish(Passed(group=name, at=now))
        return 0
    print(f"failclass: {_line('held_groups', _entry(name, why))}", file=sys.stderr)
    return 1


def _lift(view: View, name: str, now: float) -> int:
    found = _conclusions(view.memory, now)
    shown = clean_name(name, _LONGEST)
    kinds = [kind for kind, entries in found.items() if any(e["name"] == shown for e in entries)]
    if not kinds:
        raise ValueError(f"{shown} is no held group, bad host or outage")
    for each in _names(view.memory, shown):
        view.publish(Lifted(name=each, at=now))
    print("\n".join(f"lifted: {_LABELS[kind]} {shown}" for kind in kinds))
    return 0


def _names(memory: Memory, shown: str) -> list[str]:
    """A name that looks like a secret is shown masked, and must still be of use."""
    names = {*memory.groups, *memory.hosts.bans, *memory.outages}
    return sorted(name for name in names if clean_name(name, _LONGEST) == shown)


def _conclusions(memory: Memory, now: float) -> dict[str, list[dict[str, Any]]]:
    groups, outages = sorted(memory.groups.items()), sorted(memory.outages.items())
    bans = memory.hosts.bad(now).items()
    return {
        "held_groups": [_entry(name, why) for name, g in groups if (why := g.why_held(now))],
        "bad_hosts": [_entry(name, ban.why, until=ban.until) for name, ban in bans],
        "outages": [_entry(name, why, since=o.since) for name, o in outages if (why := o.why(now))],
    }


def _entry(name: str, why: str, **times: float) -> dict[str, Any]:
    return {"name": clean_name(name, _LONGEST), "why": clean(why, _LONGEST), **times}


def _line(kind: str, entry: dict[str, Any]) -> str:
    when = "".join(f", {key} {_time(entry[key])}" for key in ("since", "until") if key in entry)
    return f"{_LABELS[kind]} {entry['name']}{when}: {entry['why']}"


def _time(seconds: float) -> str:
    try:
        return f"{datetime.datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M %Z}"
    except (OverflowError, OSError, ValueError):
        return "an unknown time"


def _read(folder: str, now: float) -> View:
    view = View(folder, now)
    for warning in view.warnings:
        _warn(warning)
    return view


def _warn(warning: str) -> None:
    print(f"failclass: warning: {warning}", file=sys.stderr)
