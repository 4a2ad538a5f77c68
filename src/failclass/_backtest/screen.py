"""The report as text for one screen, with the worst news first."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .._text import clean
from .._values import Basis
from .grouping import BY_FILE, BY_FOLDER, BY_PATTERN
from .summary import Row

_WIDTH = 110
_LAYOUTS = {
    BY_FILE: "with no job id: a file each, or the streams of one name",
    BY_FOLDER: "with a folder each",
    BY_PATTERN: "by your pattern",
}
_WHAT_A_FLEET_ADDS = (
    *("held", "attempts_saved", "restarts_saved", "lost", "rescued", "bad_hosts"),
    "free_in_outages",
)


def screen(report: Row, top: int) -> str:
    """Show at most `top` rows of each list."""
    parts = [
        _totals(report),
        _grouping(report["grouping"]),
        _outcomes(report["outcomes"], report["grouping"]["sacct_command"], top),
        _fleet(report["fleet"], top),
        _against(report["against"], top),
        _list("Commonest causes:", report["causes"], top, _cause),
        _list("Hosts with failures in several jobs:", report["hosts"], top, _host),
        _unrecognized(report["unrecognized"], top),
        _list("Failures that show no cause:", report["no_cause"], top, _no_cause),
        _no_sign(report, top),
        _list("Warnings:", report["warnings"], top, _warning),
        _list("Problems in the input:", report["problems"], top, str, report["problem_count"]),
    ]
    return "\n\n".join(filter(None, map("\n".join, parts)))


def _n(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _list(
    title: str, rows: Sequence[Any], top: int, show: Callable[[Any], str], total: int = 0
) -> Iterator[str]:
    if rows:
        yield title
    yield from (textwrap.indent(show(row), "  ") for row in rows[:top])
    if (hidden := (total or len(rows)) - len(rows[:top])) > 0:
        yield f"  ... and {hidden:,} more; see --top or --json"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _totals(report: Row) -> Iterator[str]:
    line = f"{_n(report['jobs'], 'job')}, {_n(report['failed_attempts'], 'failed attempt')}."
    if report["never_failed"]:
        line += f" {_n(report['never_failed'], 'job')} never failed."
    if report["no_sign_of_failure"]:
        line += f" No sign of failure: {_n(report['no_sign_of_failure'], 'job')}."
    if report["left_out"]:
        line += f" Left out: {report['left_out']:,} that could not be read."
    yield line
    if count := report["problem_count"]:
        yield f"  These figures may be incomplete: see {_n(count, 'problem')} at the end."
    yield f"  last verdict: {_counts(report['verdicts'])}"
    if report["categories"]:
        yield f"  category:     {_counts(report['categories'])}"


def _grouping(grouping: Row) -> Iterator[str]:
    layouts = grouping["layouts"]
    if layouts:
        yield f"Read {_n(grouping['files'], 'file')} as {_n(sum(layouts.values()), 'job')}:"
    for layout, jobs in layouts.items():
        yield f"  {_n(jobs, 'job'):<10} {_LAYOUTS.get(layout, f'by the names that {layout} gives')}"
    if tasks := grouping["array_tasks"]:
        yield f"  Among them: {_n(tasks, 'task')} of {_n(grouping['arrays'], 'array')}."
    if (most := grouping["fullest_folder_files"]) > 1:
        yield f"  {grouping['fullest_folder']} is taken as one job, with {most:,} files."
    if skipped := grouping["skipped"]:
        yield f"  Skipped {_n(skipped, 'other file')}, such as {grouping['skipped_example']}."
    if layouts:
        yield "  If that is wrong, say how jobs are named: --pattern 'run-(?P<job>[0-9]+)'"
    if joined := grouping["sacct"]:
        yield (
            f"sacct: joined {_n(joined['joined'], 'job')}; {joined['only_in_sacct']:,} only in "
            f"sacct; {joined['not_in_sacct']:,} not in it."
        )


def _fleet(fleet: Row | None, top: int) -> Iterator[str]:
    if fleet is None:
        return
    jobs, wrong = _n(fleet["jobs"], "job"), fleet["wrongly_held"]
    if not any(fleet[key] for key in _WHAT_A_FLEET_ADDS):
        yield f"A Fleet, which learns across jobs, would have changed nothing for {jobs}."
    else:
        yield f"With a Fleet, which learns across jobs, for {jobs}:"
        yield f"  Held: {_n(fleet['held'], 'job')} in {_n(len(fleet['held_groups']), 'group')}"
        yield f"  Saved: {_n(fleet['attempts_saved'], 'attempt')}"
        if restarts := fleet["restarts_saved"]:
            yield f"  If a job's own failure came back each time: {_fewer(restarts, 'restart')}"
        title = f"Wrongly held, as they finished or show no failure: {_n(len(wrong), 'job')}"
        lines = [
            *(_list(title, wrong, top, str) if wrong else [title]),
            *_list("Aborted only with a Fleet, but later succeeded:", fleet["lost"], top, str),
            *_list("Kept alive until their success only by a Fleet:", fleet["rescued"], top, str),
            *_list("Bad hosts:", fleet["bad_hosts"], top, str),
        ]
        yield from (textwrap.indent(line, "  ") for line in lines)
    if fleet["bad_hosts"]:
        yield (
            f"  Kept off them: {_n(fleet['failures_on_bad_hosts'], 'attempt')} that failed there, "
            f"and {fleet['successes_on_bad_hosts']:,} that did not"
        )
    if free := fleet["free_in_outages"]:
        yield f"  Free restarts in outages: {free:,}"
    if assumed := fleet["jobs_with_assumed_times"]:
        yield f"  Times are assumed for {_n(assumed, 'job')}: one a minute, by job id."


def _fewer(saved: int, noun: str) -> str:
    return _n(abs(saved), ("more " if saved < 0 else "fewer ") + noun)


def _no_sign(report: Row, top: int) -> Iterator[str]:
    title = "No sign of failure (they finished, still run, or died without a word):"
    return _list(title, report["no_sign"], top, str, report["no_sign_of_failure"])


def _outcomes(outcomes: Row | None, sacct_command: str | None, top: int) -> Iterator[str]:
    if outcomes is None:
        yield "The input has no outcomes, so wrong aborts and savings are unknown. Use a manifest."
        if sacct_command:
            yield "Or on Slurm, run this, and give sacct.txt beside the logs:"
            yield f"  {sacct_command}"
        return
    wrong = outcomes["aborted_but_succeeded"]
    title = f"Would have aborted, but later succeeded: {_n(len(wrong), 'job')}"
    yield from _list(title, wrong, top, _wrong_abort) if wrong else [title]
    at_risk = outcomes["at_risk"]
    title = f"Lost if their last failure lasted until the success: {_n(len(at_risk), 'job')}"
    yield from _list(title, at_risk, top, _at_risk)
    if waited_out := outcomes["attempts_waited_out"]:
        yield f"Would have waited out: {_n(waited_out, 'failed attempt')}"
    saved, unmeasured = outcomes["attempts_saved"], outcomes["attempts_without_gpu_hours"]
    line = f"Would have saved: {_n(saved, 'attempt')}"
    if saved:
        line += f" in {_n(outcomes['jobs_stopped_sooner'], 'job')}"
    if saved > unmeasured:
        line += f", {outcomes['gpu_hours_saved']:,.1f} GPU hours"
    yield line
    if unmeasured:
        yield f"  No GPU hours are counted for {_n(unmeasured, 'attempt')} without runtime or gpus."
    if unproven := outcomes["aborts_unproven"]:
        yield f"  Nothing is counted for {_n(unproven, 'aborted job')} that might have recovered."


def _wrong_abort(row: Row) -> str:
    changed = ", with another setup" * row["setup_changed"]
    return (
        f"{row['job']}: abort at attempt {row['attempt']}, succeeded at attempt "
        f"{row['succeeded_at']}{changed}\n  {_fitted(_why(row), row['cause'])}"
    )


def _at_risk(row: Row) -> str:
    early = f"{row['job']}: abort {_n(round(row['seconds_early'] / 60), 'minute')} before it"
    return f"{early}\n  {_fitted(_why(row), row['cause'])}"


def _why(decided: Row) -> str:
    """Name the rule and, where a limit or a doubt gave the verdict, that too."""
    rule, basis = decided["rule"] or "no rule", decided.get("basis", Basis.CAUSE)
    return str(rule) if basis == Basis.CAUSE else f"{rule}, {basis}"


def _against(against: Row | None, top: int) -> Iterator[str]:
    if against is None:
        return
    rows = against["differences"]
    title = f"The other policy gives another verdict for {_n(len(rows), 'job')}"
    yield from _list(title + ":", rows, top, _difference) if rows else [title + "."]
    if count := against["not_compared"]:
        yield f"  Not compared: {_n(count, 'job')} whose findings were made with other rules."


def _difference(row: Row) -> str:
    ours, theirs = (f"{row[side]['verdict']} ({_why(row[side])})" for side in ("policy", "against"))
    later = "; later succeeded" * row["later_succeeded"]
    return f"{row['job']}, attempt {row['attempt']}: {ours} -> {theirs}{later}"


def _fitted(start: str, text: str | None) -> str:
    return f"{start}  {clean(text or '', max(_WIDTH - len(start), 40))}".rstrip()


def _cause(row: Row) -> str:
    return _fitted(f"{_n(row['jobs'], 'job'):<10}{_why(row):<24}", row["sample"])


def _host(row: Row) -> str:
    excluded = f"; excluded in {row['excluded']:,}" * bool(row["excluded"])
    return f"{_n(row['jobs'], 'job'):<10}{row['host']} ({', '.join(row['categories'])}{excluded})"


def _unrecognized(groups: Sequence[Row], top: int) -> Iterator[str]:
    yield from _list("Failures that no rule knows:", groups, top, _group)
    # One rule shows the form. More would push the rest off the screen.
    if first := next((group["draft"] for group in groups[:1]), None):
        yield "  A draft rule for the first (--drafts prints them all):"
        yield textwrap.indent(first.rstrip(), "    ")


def _group(row: Row) -> str:
    return _fitted(
        f"{_n(row['jobs'], 'job'):<10}such as {row['file'] or row['job']}:", row["sample"]
    )


def _no_cause(row: Row) -> str:
    return _group({**row, "sample": row["sample"] or "(nothing)"})


def _warning(row: Row) -> str:
    return f"{_n(row['jobs'], 'job'):<10}such as {row['job']}:  {row['text']}"
