"""Folders of logs: each file is a job, and each subfolder is one job's workers."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from .._failure import Failure
from .jobs import Attempt, Job, Log
from .manifest import SUFFIXES, looks_like_manifest

_ATTEMPT_FOLDER = re.compile(r"(?:^|/)attempt[_-]?([0-9]{1,9})/")
_TARS = (".tar", ".tar.bz2", ".tar.gz", ".tar.lzma", ".tar.xz", ".tbz2", ".tgz", ".txz")
_PACKED = (".7z", ".lz4", ".zip", ".zst", *_TARS)
_CHECKPOINTS = (".bin", ".ckpt", ".distcp", ".npy", ".npz", ".pkl", ".pt", ".pth", ".safetensors")


def entries(folder: str) -> list[str]:
    """List a folder, less hidden files, and less links that lead back to it or above it."""
    here = Path(os.path.realpath(folder))
    with os.scandir(folder) as listing:
        return sorted(
            entry.path
            for entry in listing
            if not entry.name.startswith(".")
            and not (entry.is_symlink() and here.is_relative_to(os.path.realpath(entry)))
        )


def job_at(path: str) -> Job:
    """A file, or a folder of workers' logs, which `attempt_N` folders divide as torchrun's do."""
    problems: list[str] = []
    by_number: dict[int, list[str]] = {}
    loose = []
    for file in log_files(path, problems):
        if folder := _ATTEMPT_FOLDER.search(file[len(path) :].replace(os.sep, "/")):
            by_number.setdefault(int(folder[1]), []).append(file)
        else:
            loose.append(file)
    if loose:
        by_number.setdefault(max(by_number, default=1), []).extend(loose)
    attempts = [
        Attempt(number, tuple(Log(file, Failure()) for file in files))
        for number, files in sorted(by_number.items())
    ]
    return Job(path, tuple(attempts), tuple(problems))


def log_files(path: str, problems: list[str]) -> list[str]:
    """Give each log at or under `path` once, and add what is no log to `problems`."""
    known = len(problems)
    files = list(_walk(path, set(), problems))
    if not files and len(problems) == known:
        problems.append(f"{path}: no log in it")
    return files


def _walk(path: str, seen: set[str], problems: list[str]) -> Iterator[str]:
    real = os.path.realpath(path)
    if real in seen:
        return
    seen.add(real)
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            for entry in entries(path):
                yield from _walk(entry, seen, problems)
        elif fault := _why_no_log(path, mode):
            problems.append(f"{path}: {fault}")
        else:
            yield path
    except OSError as error:
        problems.append(f"{path}: {error.strerror}")


def _why_no_log(path: str, mode: int) -> str | None:
    name = path.lower()
    if not stat.S_ISREG(mode):
        return "not a regular file"  # Opening a pipe would wait for ever.
    if name.endswith(_PACKED):
        return (
            "an archive; unpack it first (only .gz, .xz, .lzma and .bz2 logs are read as they are)"
        )
    if name.endswith(_CHECKPOINTS):
        return "a checkpoint or data, not a log"
    if name.endswith(SUFFIXES) and looks_like_manifest(path):
        return "a manifest, not a log; to use it, give its path instead of the folder's"
    return None
