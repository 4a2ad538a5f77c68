"""A fleet's memory in a folder that many processes share, with no server and no lock.

event-N-KEY.json  one event. N orders it after all that its writer saw, whatever the clocks say.
snapshot-N.json   the memory, and the keys of the events that it covers. The first writer of N wins.
jobs/             the histories of the jobs that have failed and not yet ended

An event goes only once two snapshots cover it, so the older can stand in for a damaged newer one.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import attrs

from .._fleet.events import DAY, MINUTE, Event, Failed, Lifted, Passed, Succeeded
from .._fleet.memory import Memory
from .._read.hosts import is_valid_host
from .._storage import Stored
from .._text import clean, digest

_KINDS: dict[str, type[Event]] = {k.__name__: k for k in (Failed, Succeeded, Lifted, Passed)}
_EVENT = r"event-([0-9]{12})-([0-9a-f]{16})\.json"
_SNAPSHOT = r"snapshot-([0-9]{12})\.json"
_HISTORY = r"[0-9a-f]{32}\.json"
_DRAFT = r"\..+\.[0-9a-f]{12}\.tmp"
_JOBS = "jobs"
_SNAPSHOT_EVERY = 64  # Events.
_READS = 4
_MAX_BYTES = 1 << 25
_MAX_WARNINGS = 5
_MAX_AHEAD = 10 * MINUTE
_MAX_IDLE = 35 * DAY
_Value = TypeVar("_Value")


@attrs.frozen(getstate_setstate=False)
class Snapshot(Stored):
    memory: Memory
    covers: tuple[str, ...]


def history_path(folder: str, job: str) -> str:
    import hashlib  # It is slow to import. But two jobs must never share a budget.

    name = hashlib.sha256(job.encode(errors="backslashreplace")).hexdigest()[:32]
    return os.path.join(folder, _JOBS, name[0], f"{name}.json")


class View:
    """What a folder held when it was read. To read it changes nothing."""

    def __init__(self, folder: str, now: float) -> None:
        self._folder, self._now = Path(folder), now
        for _ in range(_READS):
            self._read()
            if self._is_whole:
                break
        if (more := len(self.warnings) - _MAX_WARNINGS) > 0:
            self.warnings[_MAX_WARNINGS:] = [f"and {more} more such files"]

    def _read(self) -> None:
        self.warnings: list[str] = []
        self._is_whole = True  # No file went while we read.
        self._events: dict[str, str] = {}  # Keys by file name, in order.
        self._snapshots: list[str] = []
        for name in sorted(os.listdir(self._folder)):
            if found := re.fullmatch(_EVENT, name):
                self._events[name] = found[2]
            elif re.fullmatch(_SNAPSHOT, name):
                self._snapshots.append(name)
            elif name != _JOBS and not name.startswith("."):
                self._warn(name, "it is not a fleet's file")
        self._base_name, base = self._newest_snapshot()
        self.memory, self._old = base.memory, set(base.covers)
        self._known = set(base.covers)
        for name, key in self._events.items():
            if key not in self._known:
                with contextlib.suppress(OSError):  # It is left for a reader that can open it.
                    if event := self._load(name, self._event):
                        self.memory.note(event)
                    self._known.add(key)

    def _newest_snapshot(self) -> tuple[str, Snapshot]:
        fault = None
        for name in reversed(self._snapshots):
            try:
                if snapshot := self._load(name, _snapshot):
                    return name, snapshot
            except FileNotFoundError:
                pass
            except OSError as error:
                fault = error
        if fault:  # To start afresh would wipe what others can still read.
            raise fault
        return "", Snapshot(Memory(), ())

    def _load(self, name: str, parse: Callable[[Any, float], _Value]) -> _Value | None:
        try:
            return parse(*_read_json(self._folder / name))
        except (ValueError, RecursionError) as error:
            self._warn(name, f"it is damaged ({error})")
            return None
        except OSError as error:
            self._is_whole &= error.errno not in (errno.ENOENT, errno.ESTALE)
            self._warn(name, str(error.strerror))
            raise

    def _event(self, data: Any, written: float) -> Event:
        if not (kind := _KINDS.get(str(data.get("kind")))):
            raise ValueError("not an event")
        event = kind.from_dict(data)
        if event.at > max(self._now, written) + _MAX_AHEAD:  # What it began would never end.
            raise ValueError("its writer's clock is ahead")
        hosts = [*getattr(event, "hosts", ()), *getattr(event, "blamed", ())]
        _check_hosts([*hosts, event.host] if isinstance(event, Failed) and event.host else hosts)
        return event

    def _warn(self, name: str, why: str) -> None:
        self.warnings.append(f"passed over {clean(str(self._folder / name))}: {clean(why)}")

    def publish(self, event: Event) -> None:
        """Add an event, which this view's memory may have noted already. Then tidy, if due."""
        data = {"kind": type(event).__name__, **event.to_dict()}
        if (key := digest(data)) in self._known:
            return
        name = f"event-{_after(max(self._events, default=''))}-{key}.json"
        _create(self._folder / name, data)
        self._events[name] = key
        self._known.add(key)
        self.memory.note(event)
        if self._is_whole and len(self._known - self._old) >= _SNAPSHOT_EVERY:
            self._tidy()

    def _tidy(self) -> None:
        number = _after(max(self._snapshots, default=""))
        path = self._folder / f"snapshot-{number}.json"
        covers = tuple(key for key in self._events.values() if key in self._known)
        if path.exists() or not _create(path, Snapshot(self.memory, covers).to_dict()):
            return
        # Snapshots first: a reader that still finds one then also finds the events after it.
        spent = [name for name in self._snapshots if name != self._base_name]
        spent += [name for name, key in self._events.items() if key in self._old]
        for name in spent:
            with contextlib.suppress(OSError):
                (self._folder / name).unlink()
        with contextlib.suppress(OSError):
            now = path.stat().st_mtime  # The disk's clock: ours may be far off.
            _sweep(self._folder, _DRAFT, now - DAY)
            shelf = self._folder / _JOBS / f"{int(number) % 16:x}"
            _sweep(shelf, f"{_HISTORY}|{_DRAFT}", now - _MAX_IDLE)


def _after(name: str) -> str:
    number = int(name.split("-")[1][:12]) if name else 0
    return f"{min(number + 1, 10**12 - 1):012}"


def _snapshot(data: Any, _: float) -> Snapshot:
    snapshot = Snapshot.from_dict(data)
    _check_hosts(list(snapshot.memory.hosts.bans))
    return snapshot


def _check_hosts(hosts: list[str]) -> None:
    if not all(map(is_valid_host, hosts)):
        raise ValueError("a host's name is not valid")


def _read_json(path: Path) -> tuple[dict[str, Any], float]:
    if not stat.S_ISREG((status := path.lstat()).st_mode) or status.st_size > _MAX_BYTES:
        raise ValueError("not a regular file of a likely size")
    data = json.loads(path.read_bytes())
    # Its text comes back in reasons, and so in logs and on terminals.
    if not isinstance(data, dict) or not _is_printable(data):
        raise ValueError("not an object of printable text")
    return data, status.st_mtime


def _is_printable(data: object) -> bool:
    if isinstance(data, dict):
        return all(map(str.isprintable, data)) and all(map(_is_printable, data.values()))
    if isinstance(data, list):
        return all(map(_is_printable, data))
    return not isinstance(data, str) or data.isprintable()


def _create(path: Path, data: object) -> bool:
    """Have a whole file appear, unless there is one. A link is atomic on NFS too."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "x", encoding="utf-8") as file:
            file.write(json.dumps(data) + "\n")
            file.flush()
            os.fsync(file.fileno())
        try:
            os.link(draft, path)
        except OSError:
            if os.path.lexists(path):
                return False
            os.replace(draft, path)  # This disk has no links.
    finally:
        draft.unlink(missing_ok=True)
    return True


def _sweep(folder: Path, names: str, before: float) -> None:
    """Delete what killed writers left, and the histories of jobs that never came back."""
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            if re.fullmatch(names, path.name) and path.lstat().st_mtime < before:
                path.unlink()
