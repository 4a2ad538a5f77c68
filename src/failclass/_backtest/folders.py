"""Walk folders: each file once, whatever links lead to it."""

from __future__ import annotations

import collections
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from .file_kinds import Kind, kind_of

_TARS = (".tar", ".tar.bz2", ".tar.gz", ".tar.lzma", ".tar.xz", ".tbz2", ".tgz", ".txz")
_PACKED = (".7z", ".lz4", ".zip", ".zst", *_TARS)
_CHECKPOINTS = (".bin", ".ckpt", ".distcp", ".npy", ".npz", ".pkl", ".pt", ".pth", ".safetensors")
_WANDBS_OWN = re.compile(r"\bwandb[/\\](?:.*[/\\])?debug(?:-(?:core|internal|cli\S*))?\.log$")
_NOT_HIDDEN = ".submitit"  # Hydra keeps submitit's logs there.


def walk(paths: Iterable[str], problems: list[str]) -> Iterator[tuple[str, str]]:
    """Give each file at or under the paths, after the path that led to it.

    Links wait until the end, so that a job keeps its real name and not one such as `latest`.
    """
    seen: set[str] = set()
    waiting = collections.deque((top, top) for top in sorted(paths, key=os.path.islink))
    while waiting:
        top, start = waiting.popleft()
        stack = [(start, os.path.realpath(start))]
        while stack:
            path, real = stack.pop()
            if real in seen:
                continue
            seen.add(real)
            if not os.path.isdir(path):
                yield top, path
                continue
            try:
                entries = _entries(path, Path(real))
            except OSError as error:
                problems.append(f"{path}: {error.strerror}")
                continue
            waiting += [(top, entry.path) for entry in entries if entry.is_symlink()]
            plain = [entry for entry in reversed(entries) if not entry.is_symlink()]
            stack += [(entry.path, os.path.join(real, entry.name)) for entry in plain]


def _entries(folder: str, real: Path) -> list[os.DirEntry[str]]:
    """List a folder, less hidden files, and less links that lead back to it or above it."""
    with os.scandir(folder) as listing:
        return [
            entry
            for entry in sorted(listing, key=lambda entry: entry.name)
            if (not entry.name.startswith(".") or entry.name == _NOT_HIDDEN)
            and not (entry.is_symlink() and real.is_relative_to(os.path.realpath(entry)))
        ]


def log_files(path: str, problems: list[str]) -> list[str]:
    """Give each log at or under `path` once, and add what can't be read to `problems`."""
    known, files = len(problems), []
    for _, file in walk([path], problems):
        if file != path and is_no_log(file):
            continue
        if fault := why_unreadable(file):
            problems.append(f"{file}: {fault}")
        elif file == path or kind_of(file) is Kind.LOG:
            files.append(file)
    if not files and len(problems) == known:
        problems.append(f"{path}: no log in it")
    return files


def is_no_log(path: str) -> bool:
    """Whether the name is enough to skip a file, even if it is a broken link."""
    return path.lower().endswith(_CHECKPOINTS) or bool(_WANDBS_OWN.search(path))


def why_unreadable(path: str) -> str | None:
    name = path.lower()
    try:
        mode = os.stat(path).st_mode
    except OSError as error:
        return error.strerror
    if not stat.S_ISREG(mode):
        return "not a regular file"  # Opening a pipe would wait for ever.
    if name.endswith(_PACKED):
        return (
            "an archive; unpack it first (only .gz, .xz, .lzma and .bz2 logs are read as they are)"
        )
    if name.endswith(_CHECKPOINTS):
        return "a checkpoint or data, not a log"
    return None
