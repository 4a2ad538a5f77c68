"""Slurm: what `sacct` and `scontrol show job` print."""

from __future__ import annotations

import codecs
import contextlib
import datetime
import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import attrs

from .. import Failure

_Row = dict[str, str]  # A job or a step, by sacct's field names in lower case.

_SYNONYMS = {
    "jobidraw": "jobid",
    "jobstate": "state",
    "starttime": "start",
    "endtime": "end",
    "runtime": "elapsed",
    "elapsedraw": "elapsed",
    "numnodes": "nnodes",
}
_FREE_TEXT = ("jobname", "constraints", "submitline", "comment", "admincomment", "workdir")
_UNSET = ("", "none", "unknown", "n/a", "(null)", "none assigned")
_WAITING = ("PENDING", "EXPEDITING", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD")
_ALIVE = ("CONFIGURING", "RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING")
_ENDING = ("COMPLETING", "STAGE_OUT")  # These hide the final state until the clean-up is done.
_UNFINISHED = (*_WAITING, *_ALIVE, *_ENDING)
_IMPOSED = ("PREEMPTED", "TIMEOUT", "DEADLINE", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY")
_STATES = (
    *("COMPLETED", "FAILED", "CANCELLED", "REQUEUED", "REVOKED", "SPECIAL_EXIT"),
    *_UNFINISHED,
    *_IMPOSED,
)
_STATE_BY_REASON = {"TimeLimit": "TIMEOUT", "NodeDown": "NODE_FAIL", "OutOfMemory": "OUT_OF_MEMORY"}
_MAX_BREAKS = 100  # In one row. A --wrap script in SubmitLine may have many.
_SIGTERM = 15
_MAX_COMMON_CODE = 3
_MAX_SIGNAL = 64  # Out of memory is given as "signal" 125.


class _Run(NamedTuple):
    job: _Row
    steps: list[_Row]


def from_slurm(text: str | bytes, *, failed: bool = False) -> list[Failure]:
    """Read the output of `sacct -P` or `scontrol show job` for one job.

    Gives a failure for the job's last run, and one for each step that says more. The list is empty
    if Slurm knows of no failure. Text that cannot be read gives a failure with only a warning.

    Set `failed` if you know that the attempt failed, though the job completed or still runs. The
    list then says that nobody cancelled it, which the log's "CANCELLED AT" cannot show.
    """
    if not isinstance(text, (str, bytes, bytearray)):
        raise TypeError(
            "from_slurm takes the output of `sacct -P` or `scontrol show job` as str or bytes, "
            f"not {type(text).__name__}"
        )
    lines, warnings = _lines(text), list[str]()
    shown, others = _scontrol_rows(lines)
    runs = _last_runs(_sacct_rows(others, warnings)) + [_Run(row, []) for row in shown]
    if not runs and not warnings:
        warnings.append(
            "no Slurm job in the text; expected the output of `scontrol show job`, "
            "or of `sacct -P` with its header and the fields JobID and State"
        )
    if len(jobs := {run.job["jobid"] for run in runs}) > 1:
        warnings.append(f"{len(jobs)} Slurm jobs are taken as one attempt; ask about one job")
    failures = [failure for run in runs for failure in _failures(run, failed)]
    return [*failures, Failure(warnings=warnings)] if warnings else failures


def _lines(text: str | bytes | bytearray) -> list[str]:
    if not isinstance(text, str):
        wide = text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell saves.
        text = text.decode("utf-16" if wide else "utf-8", "replace")
    return [line for line in re.split("[\r\n]", text.lstrip("\ufeff")) if line.strip()]


def _row(fields: Iterator[tuple[str, str]]) -> _Row:
    row: _Row = {}
    for name, value in fields:
        name, value = name.strip().lower(), value.strip()
        if value.lower() not in _UNSET:
            row.setdefault(_SYNONYMS.get(name, name), value)
    return row


def _scontrol_rows(lines: list[str]) -> tuple[list[_Row], list[str]]:
    """Give scontrol's records, and the lines that belong to none."""
    records: list[list[str]] = []
    others, inside = [], False
    for line in lines:
        if line.lstrip().startswith("JobId="):
            records.append([line])
            inside = True
        elif inside := inside and not _header(line):
            records[-1].append(line)
        else:
            others.append(line)
    rows = []
    for record in map(" ".join, records):
        head, _, named = record.partition(" JobName=")  # A name may hold anything.
        words = f"{head} {named.partition(' UserId=')[2] or named}".split()
        rows.append(_row((key, value) for key, _, value in (w.partition("=") for w in words)))
    return [row for row in rows if "jobid" in row and "state" in row], others


def _header(line: str) -> tuple[list[str], str | None] | None:
    """Give the field names and their delimiter, None for blanks, if this is sacct's header."""
    mark = re.search(r"[^\w =]+", line)
    delimiter = mark[0] if mark else None
    names = [name.strip().lower() for name in line.split(delimiter)]
    is_header = "state" in names and not any(name[:1].isdigit() for name in names)
    return (names, delimiter) if is_header else None


def _sacct_rows(lines: list[str], warnings: list[str]) -> list[_Row]:
    rows = []
    names: list[str] = []
    split: Callable[[str], list[str]] = str.split
    unread = lines[::-1]
    while unread:
        line = unread.pop()
        if header := _header(line):
            names, split = header[0], _splitter(*header)
        elif not line.strip("- "):  # Without -P, a rule under the header shows the columns.
            split = _slicer(line)
        elif names and re.search(r"\w", line):
            if row := _whole_row(names, split(line)) or _broken_row(names, split, line, unread):
                rows.append(row)
                continue
            job = _row(zip(names, split(line), strict=False)).get("jobid", "")
            if job[:1].isdigit():  # Or an earlier run would pass for the last.
                rows.append({"jobid": job, "state": ""})
            elif rows and any(name in _FREE_TEXT for name in list(filter(None, names))[-1:]):
                continue  # The rest of the last row's last field.
            warnings.append(f"could not read a line of sacct's output: {line}")
    if len(rows) == 1:
        rows[0].setdefault("jobid", "")
    if any("jobid" not in row for row in rows):
        warnings.append("sacct's output needs the field JobID, to tell the job from its steps")
        return []
    return rows


def _whole_row(names: list[str], cells: list[str]) -> _Row | None:
    row = _row(zip(names, cells, strict=False))
    return row if len(cells) >= len(names) - (not names[-1]) and _state(row) in _STATES else None


def _broken_row(
    names: list[str], split: Callable[[str], list[str]], line: str, unread: list[str]
) -> _Row | None:
    """Join a row whose free text holds line breaks, taking its other lines out of `unread`."""
    if not any(name in _FREE_TEXT for name in names[: len(split(line))]):
        return None
    for taken, more in enumerate(itertools.islice(reversed(unread), _MAX_BREAKS), 1):
        alone = None if names[0] in _FREE_TEXT else _whole_row(names, split(more))
        if alone and alone.get("jobid", "")[:1].isdigit():
            return None  # That is the next row, so this one is damaged.
        line = f"{line} {more}"
        if row := _whole_row(names, split(line)):
            del unread[-taken:]
            return row
    return None


def _splitter(names: list[str], delimiter: str | None) -> Callable[[str], list[str]]:
    def split(line: str) -> list[str]:
        cells = line.split(delimiter)
        extra = len(cells) - len(names)
        # sacct does not quote, so a job's name or its constraints may hold the delimiter.
        for at in (at for at, name in enumerate(names) if extra > 0 and name in _FREE_TEXT):
            joined = cells[: at + 1] + cells[at + 1 + extra :]
            row = _row(zip(names, joined, strict=True))
            if _state(row) in _STATES and ":" in row.get("exitcode", ":"):
                return joined
        return cells

    return split


def _slicer(rule: str) -> Callable[[str], list[str]]:
    spans = [column.span() for column in re.finditer("-+", rule)]
    return lambda line: [line[start:end] for start, end in spans]


def _last_runs(rows: list[_Row]) -> list[_Run]:
    runs: dict[str, list[_Run]] = {}
    for row in rows:
        job, _, step = row["jobid"].partition(".")
        earlier = runs.setdefault(job, [])
        if not step:
            earlier.append(_Run(row, []))
        elif earlier:
            earlier[-1].steps.append(row)
        else:
            earlier.append(_Run({"jobid": job}, [row]))
    # A requeued job's next run is listed while it waits. The accounts lag, so steps come first.
    return [
        next(
            (run for run in reversed(job) if run.steps or _state(run.job) not in _WAITING), job[-1]
        )
        for job in runs.values()
    ]


def _failures(run: _Run, failed: bool) -> Iterator[Failure]:
    job, state = run.job, _state(run.job)
    started, ended = _times(job)
    reason = _imposed_end(run)
    # Slurm sets PreemptTime as GraceTime begins. A job that then exits is FAILED or COMPLETED.
    preempted = reason == "PREEMPTED" or (state != "CANCELLED" and _was_given_notice(job))
    job_failure = Failure(
        exit_code=_exit_code(job, run),
        preempted=preempted,
        reason=reason or _own_end(state),
        host=job.get("failednode") or _only_host([job, *run.steps]),
        started=started,
        ended=ended,
        source=f"Slurm job {job['jobid']}".strip(),
    )
    if reason or preempted:
        yield job_failure  # Its steps only followed.
        return
    if state in _WAITING and job.get("restarts", "0") != "0":
        warning = f"{job_failure.source} was requeued, and scontrol forgets why; use `sacct -D -P`"
        yield Failure(source=job_failure.source, warnings=[warning])
        if state == "REQUEUE_HOLD" and job_failure.exit_code:  # As under RequeueExitHold.
            yield attrs.evolve(job_failure, reason="FAILED")
    elif job_failure.exit_code or state not in (*_UNFINISHED, "COMPLETED", ""):
        yield job_failure
    elif failed and state in (*_ALIVE, "COMPLETED"):
        yield attrs.evolve(job_failure, reason=job_failure.reason or "FAILED")
    a_step_failed = any(_state(step) == "FAILED" and not _is_script(step) for step in run.steps)
    for step in run.steps:
        # Slurm ends the steps that a script leaves behind. `scancel` would have signed the state.
        left_behind = step["state"].upper() == "CANCELLED" and _status(step) == (0, _SIGTERM)
        code, own = _exit_code(step, run), _state(step) in _IMPOSED
        if own or (code and _as_shell(code) != _as_shell(job_failure.exit_code or 0)):
            inherited = job_failure.reason if state == "COMPLETED" else None
            yield attrs.evolve(
                job_failure,
                exit_code=code,
                preempted=_state(step) == "PREEMPTED",
                reason=_state(step) if own else inherited,
                stopped_for="peer" if a_step_failed and left_behind else None,
                host=_only_host([step]),
                source=f"Slurm step {step['jobid']}",
            )


def _state(row: _Row) -> str:
    word = row.get("state", "").upper().partition(" ")[0]
    if word.endswith("+"):  # Cut to fit its column.
        return next((state for state in _STATES if state.startswith(word[:-1])), word)
    return word


def _is_script(step: _Row) -> bool:
    return step["jobid"].endswith(".batch")


def _is_scontrols(row: _Row) -> bool:
    return "batchflag" in row


def _own_end(state: str) -> str | None:
    """Give the state of a run that ended by itself. It proves that nobody cancelled the job."""
    if state in ("REQUEUED", "SPECIAL_EXIT"):  # For the script's exit code.
        return "FAILED"
    return state if state in ("FAILED", "COMPLETED") else None


def _imposed_end(run: _Run) -> str | None:
    """Give Slurm's word for the run's end, if it was not the job's own doing."""
    job, state = run.job, _state(run.job)
    if state in _ENDING:
        return _STATE_BY_REASON.get(job.get("reason", ""))
    if state == "CANCELLED":
        return job["state"].rstrip("+") if _cancelled_by_person(run) else None
    if state == "REQUEUED":
        # A script that failed, as under RequeueExit, brought the requeue about itself.
        scripts = [step for step in run.steps if _is_script(step)]
        failed = _status(job)[0] or any(_state(script) == "FAILED" for script in scripts)
        return None if failed else state
    return state if state in _IMPOSED else None


def _cancelled_by_person(run: _Run) -> bool:
    state = run.job["state"].upper()
    if state == "CANCELLED":
        # sacct names whoever asked, so there nobody did. scontrol names no one.
        return _is_scontrols(run.job) and run.job.get("reason") != "DependencyNeverSatisfied"
    # Slurm kills for memory in root's name, and then signs the step too. scancel does not.
    return not re.fullmatch(r"CANCELLED(?: BY 0|\+)", state) or not any(
        _state(step) == "OUT_OF_MEMORY"
        or (step["state"].upper() == state and _status(step) == (0, 9))
        for step in run.steps
    )


def _was_given_notice(job: _Row) -> bool:
    notice, start = _moment(job.get("preempttime")), _moment(job.get("start"))
    return "preempttime" in job and not (notice and start and notice < start)


def _status(row: _Row, field: str = "exitcode") -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,3}):(\d{1,3})", row.get(field, ""))
    return (int(found[1]), int(found[2])) if found else (0, 0)


def _exit_code(row: _Row, run: _Run) -> int | None:
    """Give None for 0:0, which Slurm also writes for a job that it killed."""
    code, signal = _status(row)
    if signal:
        return -signal if signal <= _MAX_SIGNAL else None
    return code + 128 if _lost_top_bit(code, row, run) else code or None


def _lost_top_bit(code: int, row: _Row, run: _Run) -> bool:
    """Before 25.11, sacct drops it: if a step died of signal 11, the script's 11 was srun's 139.

    The text does not name its release, so a code that programs often choose is taken as it is.
    """
    is_script = "." not in row["jobid"] or _is_script(row)
    if not is_script or _is_scontrols(row) or not _MAX_COMMON_CODE < code <= _MAX_SIGNAL:
        return False
    statuses = [_status(other) for other in (run.job, *run.steps)]
    if any(other >= 128 for other, _ in statuses):
        return False  # This sacct keeps the bit.
    return (0, code) in (*statuses, _status(run.job, "derivedexitcode"))


def _as_shell(code: int) -> int:
    return 128 - code if code < 0 else code


def _only_host(rows: list[_Row]) -> str | None:
    # The steps are asked too: after a node failure, the job's own row may name just the survivor.
    names = {row["nodelist"] for row in rows if "nodelist" in row}
    if len(names) != 1 or any(row.get("nnodes", "1") not in ("1", "1-1") for row in rows):
        return None
    (name,) = names
    return name if re.fullmatch(r"[\w.-]+", name) else None


def _times(job: _Row) -> tuple[float | None, float | None]:
    if _state(job) == "PENDING":
        return None, None  # Its times are forecasts, as is a running job's end.
    started, elapsed = _moment(job.get("start")), _duration(job.get("elapsed", ""))
    ended = None if _state(job) in _UNFINISHED else _moment(job.get("end"))
    if elapsed is not None and started is not None and ended is None:
        return started, started + elapsed
    if elapsed is not None and ended is not None and started is None:
        return ended - elapsed, ended
    return started, ended


def _moment(text: str | None) -> float | None:
    """Read Slurm's default, which is local time, or seconds as under SLURM_TIME_FORMAT=%s."""
    if text and re.fullmatch(r"\d{9,11}", text):
        return float(text)
    with contextlib.suppress(ValueError, OverflowError, OSError):
        return datetime.datetime.fromisoformat(text or "").timestamp()
    return None


def _duration(text: str) -> int | None:
    found = re.fullmatch(r"(?:(\d{1,6})-)?(?:(?:(\d{1,6}):)?(\d\d?):)?(\d{1,10})", text)
    if not found:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
