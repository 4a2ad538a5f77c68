"""Records in files, by the kinds that `classify --from` and a manifest's `from` name."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from .. import Failure, Findings, Policy
from ._kubernetes import from_kubernetes
from ._slurm import from_slurm
from ._torch import from_torch

KINDS = ("torchrun", "kubernetes", "slurm", "json")


def read_record(
    kind: str, path: str, policy: Policy, *, piped: bytes | None = None, failed: bool = False
) -> Sequence[Failure | Findings]:
    """Read the file, or what was `piped` in its place. `failed` is as for `from_slurm`."""
    try:
        if kind == "torchrun" and piped is None:
            os.stat(path)  # A mistyped path is an error here, though the adapter only warns.
            return from_torch(Path(path), policy)
        data = Path(path).read_bytes() if piped is None else piped
        if kind == "slurm":
            return from_slurm(data, failed=failed)
        if kind == "kubernetes":
            return from_kubernetes(data)
        record = json.loads(data)
        if kind == "torchrun":
            return from_torch(record)
        return [stored_value(item) for item in (record if isinstance(record, list) else [record])]
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not a {kind} record: {error}") from None


def stored_value(item: object) -> Failure | Findings:
    if not isinstance(item, dict):
        raise ValueError("expected a Failure or Findings as an object, or a list of them")
    if "digest" in item:
        return Findings.from_dict(item)
    unknown = sorted(item.keys() - attrs.fields_dict(Failure).keys() - {"format", "traceback"})
    if unknown and len(unknown) == len(item):
        raise ValueError(
            'it has none of the fields of a Failure; for a launcher\'s record, give "from" its kind'
        )
    failure = Failure.from_dict(item)
    warnings = [f"the record's field {key!r} is unknown, and unread" for key in unknown]
    return attrs.evolve(failure, warnings=(*failure.warnings, *warnings))
