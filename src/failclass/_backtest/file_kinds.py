"""What a file is, by its name and its first lines."""

from __future__ import annotations

import enum
import os
import re

from . import manifest, sacct
from .names import name_of_file, uncompressed
from .tables import DAMAGE, HEAD_LINES, open_text

_NO_LOG = re.compile(
    r"\.(?:py[cixo]?|ipynb|(?:ba|z|c|k)?sh|slurm|sbatch|sub|pbs|lsf|[ch](?:pp|c|xx)?|cuh?|f(?:90)?"
    r"|go|rs|java|scala|jl|r|m|pl|lua|[jt]s|sql|patch|diff|so|md|rst|tex|bib|html?|css|xml|docx?"
    r"|ya?ml|toml|ini|cfg|conf|gin|env|lock|pid|[ct]sv|xlsx?|parquet|arrow|h5|hdf5|nc|mat|db|sqlite3?"
    r"|pickle|onnx|pb|wandb|png|jpe?g|gif|svg|pdf|eps|mp[34]|wav)$"
    r"|^(?:readme|licen[cs]e|makefile|dockerfile|cmakelists|requirements[\w-]*)(?:\.txt)?$"
    r"|\.tfevents\.",
    re.IGNORECASE,
)
# Schedulers' output is given these too, as in `123456.slurm`.
_SCRIPT_OR_LOG = (".slurm", ".pbs", ".lsf")
TABLES = (".csv", ".tsv")
_SNIFF = 1 << 14


class Kind(enum.Enum):
    LOG = enum.auto()
    MANIFEST = enum.auto()
    SACCT = enum.auto()
    OTHER = enum.auto()


def kind_of(path: str) -> Kind:
    """Tell the kind of a regular file."""
    base = uncompressed(os.path.basename(path)).lower()
    name = name_of_file(os.path.basename(path))
    if name.stream and name.job_id and "sacct" not in base:
        return Kind.LOG  # Even if the job printed its own accounts.
    no_log = _NO_LOG.search(base) and not (name.job_id and base.endswith(_SCRIPT_OR_LOG))
    if no_log and not base.endswith(TABLES):
        return Kind.OTHER
    try:
        with open_text(path) as file:
            text = file.read(_SNIFF)
    except (OSError, *DAMAGE):
        return Kind.OTHER if no_log else Kind.LOG  # Reading the log will say what is wrong.
    head = text.lstrip().split("\n", HEAD_LINES)[:HEAD_LINES]
    # A log may print a table, but does not begin with one.
    if sacct.looks_like_sacct(head[:2] if name.is_log and "sacct" not in base else head):
        return Kind.SACCT
    if manifest.looks_like_manifest(head[:1] if name.is_log else head):
        return Kind.MANIFEST
    if base.endswith(".json"):
        has_a_record_a_line = [line[:1] for line in head[:2]] == ["{", "{"]
        return Kind.LOG if has_a_record_a_line or base == "error.json" else Kind.OTHER
    is_binary = "\0" in text[:1024] and base == os.path.basename(path).lower()
    is_program = text.startswith("\x7fELF") or (text.startswith("#!") and not name.is_log)
    return Kind.OTHER if no_log or is_program or (is_binary and not name.is_log) else Kind.LOG
