"""What the inputs say of a job. No log is read yet, so these are small enough to send."""

from __future__ import annotations

from typing import NamedTuple

from .._failure import Failure
from .._values import Findings


class Log(NamedTuple):
    """A file or a folder of them, and what else is known of its process."""

    path: str
    facts: Failure


class Record(NamedTuple):
    """A launcher's record, of a kind that `classify --from` reads."""

    path: str
    kind: str


Source = Log | Record | Failure | Findings


class Attempt(NamedTuple):
    """`succeeded` is None where the input doesn't say. Such an attempt is replayed as failed.

    One that `needs_evidence`, as nobody listed it as a failure, failed only if its logs show it.
    """

    number: int
    sources: tuple[Source, ...]
    succeeded: bool | None = None
    runtime: float | None = None
    gpus: float | None = None
    progress: float | None = None
    spare_hosts: int | None = None
    setup: str | None = None
    started: float | None = None
    hosts: tuple[str, ...] = ()
    needs_evidence: bool = False


class Job(NamedTuple):
    """Attempts in order. With `problems`, some part of the job could not be read.

    `job_id` is the scheduler's, such as `123` or `123_4`. A `group` runs one program.
    """

    name: str
    attempts: tuple[Attempt, ...]
    problems: tuple[str, ...] = ()
    job_id: str | None = None
    group: str | None = None
