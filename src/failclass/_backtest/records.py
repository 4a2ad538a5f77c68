"""Launchers' records, and failclass's own stored values, that a manifest names."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from .. import adapters
from .._failure import Failure
from .._policy import Policy
from .._values import Findings
from .jobs import Record

KINDS = ("torchrun", "kubernetes", "slurm", "json")


def read_record(record: Record, policy: Policy) -> Sequence[Failure | Findings]:
    path = Path(record.path)
    try:
        if record.kind == "torchrun":
            os.stat(path)  # The adapter would only warn of a missing file.
            return adapters.from_torch(path, policy)
        if record.kind == "slurm":
            return adapters.from_slurm(path.read_bytes())
        data = json.loads(path.read_bytes())
        if record.kind == "kubernetes":
            return adapters.from_kubernetes(data)
        return [stored_value(item) for item in (data if isinstance(data, list) else [data])]
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{record.path}: not a {record.kind} record: {error}") from None


def stored_value(data: object) -> Failure | Findings:
    if isinstance(data, dict) and "digest" in data:
        return Findings.from_dict(data)
    if isinstance(data, dict) and data.keys() & attrs.fields_dict(Failure):
        return Failure.from_dict(data)
    raise ValueError('expected a Failure or Findings; for a launcher\'s record, give "from"')
