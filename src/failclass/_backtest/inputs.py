"""The paths on the command line, as one stream of jobs."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
from collections.abc import Callable, Iterator, Sequence

from .folders import entries, job_at
from .jobs import Job
from .manifest import SUFFIXES, Manifests, looks_like_manifest


@contextlib.contextmanager
def open_jobs(
    paths: Sequence[str], report: Callable[[str], None]
) -> Iterator[tuple[int, Iterator[Job]]]:
    """Give the number of jobs, and the jobs. A path that doesn't exist is an `OSError`."""
    places: list[str] = []
    with contextlib.closing(Manifests()) as manifests:
        for path in dict.fromkeys(paths):
            if _is_manifest(path):
                manifests.read(path, report)
            else:
                places += entries(path) if os.path.isdir(path) else [path]
        # A link such as `latest` is no second job. The real name goes first, so it is kept.
        distinct: dict[str, str] = {}
        for place in sorted(places, key=lambda place: (os.path.islink(place), place)):
            distinct.setdefault(os.path.realpath(place), place)
        places = list(distinct.values())
        yield len(places) + len(manifests), itertools.chain(map(job_at, places), manifests)


def _is_manifest(path: str) -> bool:
    if path == "-":
        return True
    os.lstat(path)  # A mistyped path is an error, but an unreadable log is only reported, later.
    with contextlib.suppress(OSError):
        if not os.path.isfile(path):
            return not stat.S_ISDIR(os.stat(path).st_mode)  # A pipe.
        return path.lower().endswith(SUFFIXES) or looks_like_manifest(path)
    return False
