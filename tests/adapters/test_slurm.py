"""The Slurm adapter, on records that Slurm 22.05 printed. The sacct ones are from `sacct -D -P`."""

import datetime
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import fail_fast

from failclass import Failure
from failclass.adapters import from_slurm

RECORDS = Path(__file__).parents[1] / "fixtures" / "slurm"
UNKNOWN = "count_and_retry unknown"
# What each job comes to from its record alone, and with its log.
JOBS = {
    "preempt-cancel": ("retry preemption", "retry preemption"),
    "node-down": ("retry hardware", "retry hardware"),
    "second-node-down": ("retry hardware", "retry hardware"),
    "time-limit": ("count_and_retry time_limit", "count_and_retry time_limit"),
    "scancel": ("abort cancelled", "abort cancelled"),
    "step-segv": ("count_and_retry crash", "count_and_retry crash"),
    "over-memory": (UNKNOWN, "count_and_retry memory"),
    "batch-over-memory": (UNKNOWN, "count_and_retry memory"),
    "missing-binary": (UNKNOWN, "abort config"),
    "step-bug": (UNKNOWN, "abort code"),
    "step-bug-masked": (UNKNOWN, "abort code"),
    "requeued-then-bug": (UNKNOWN, "abort code"),
}


def sacct(job):
    return (RECORDS / f"{job}.sacct.txt").read_text()


def scontrol(job):
    return (RECORDS / f"{job}.scontrol.txt").read_text()


def table(*rows):
    return "\n".join(["JobID|State|ExitCode|NodeList", *rows])


def first_run(job):
    header, first, *rest = sacct(job).splitlines()
    second = next(at for at, row in enumerate(rest) if "." not in row.split("|")[0])
    return "\n".join([header, first, *rest[:second]])


def outcome(text, log=None):
    logs = [Failure(log=(RECORDS / f"{log}.log").read_bytes())] if log else []
    decision = fail_fast(from_slurm(text) + logs)
    return f"{decision.verdict} {decision.category}"


@pytest.mark.parametrize("record", [sacct, scontrol])
@pytest.mark.parametrize("job", JOBS)
def test_real_jobs(job, record):
    assert (outcome(record(job)), outcome(record(job), log=job)) == JOBS[job]
    assert not any(failure.warnings for failure in from_slurm(record(job)))


@pytest.mark.parametrize("job", ["preempt-grace", "torchrun-preempt-grace"])
def test_only_preempt_time_shows_a_preemption_within_grace_time(job):
    assert outcome(sacct(job), log=job) == UNKNOWN
    assert outcome(scontrol(job), log=job) == "retry preemption"
    assert outcome(sacct(job) + scontrol(job)) == "retry preemption"
    assert outcome(scontrol(job) + sacct(job)) == "retry preemption"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("JobState=FAILED", "JobState=RUNNING", "retry preemption"),
        ("JobState=FAILED", "JobState=COMPLETED", "retry preemption"),
        ("JobState=FAILED", "JobState=CANCELLED", "abort cancelled"),
        ("PreemptTime=2026-12-25T04:33:16", "PreemptTime=Ystday 04:33", "retry preemption"),
        ("PreemptTime=2026-12-25T04:33:16", "PreemptTime=2026-12-25T03:00:00", UNKNOWN),
        ("PreemptTime=2026-12-25T04:33:16", "PreemptTime=None", UNKNOWN),
    ],
)
def test_preempt_time_counts_in_this_run_unless_a_person_cancels(old, new, expected):
    assert outcome(scontrol("preempt-grace").replace(old, new)) == expected


def test_a_completing_job_is_read_by_its_reason():
    completing = scontrol("time-limit").replace("JobState=TIMEOUT", "JobState=COMPLETING")
    assert outcome(completing) == "count_and_retry time_limit"


def test_a_requeued_job_is_judged_by_its_last_run():
    assert outcome(sacct("preempt-requeue")) == "retry preemption"
    assert outcome(sacct("node-down-requeue")) == "retry hardware"
    assert outcome(sacct("requeue")) == "abort cancelled"  # Cancelled while it waited.
    assert outcome(first_run("requeue")) == "retry preemption"


@pytest.mark.parametrize("state", ["RUNNING", "PENDING"])
def test_an_earlier_preemption_does_not_excuse_a_step_of_the_present_run(state):
    text = table(
        "6|PREEMPTED|0:0|a", f"6|{state}|0:0|a", "6.batch|RUNNING|0:0|a", "6.0|FAILED|1:0|a"
    )
    assert from_slurm(text) == [Failure(exit_code=1, host="a", source="Slurm step 6.0")]


@pytest.mark.parametrize("last", ["6|FAI", "6|NEW_STATE|1:0|a"])
def test_an_earlier_preemption_does_not_stand_in_for_an_unreadable_run(last):
    decision = fail_fast(from_slurm(table("6|PREEMPTED|0:0|a", last)))
    assert decision.rule is None
    assert last in decision.warnings[0]


def test_a_requeue_for_the_scripts_own_exit_code_is_not_free():
    assert outcome(first_run("requeue-exit")) == UNKNOWN
    assert outcome(table("3|REQUEUED|0:0|a", "3.batch|FAILED|1:0|a")) == UNKNOWN


def test_scontrol_on_a_requeued_job_points_to_sacct():
    (failure,) = from_slurm(scontrol("preempt-requeue"))
    assert "sacct -D" in failure.warnings[0]
    assert not failure.preempted


@pytest.mark.parametrize(
    "text",
    [
        sacct("dependency"),
        scontrol("dependency"),
        table("7.0|CANCELLED by 1000|0:15|a"),
        table("7|FAILED|1:0|a", "7.0|CANCELLED by 1000|0:15|a"),
        table("7|CANCELLED by 0|0:0|a", "7.batch|CANCELLED by 0|0:9|a"),
        table("7|CANCELLED by 0|0:0|a", "7.0|OUT_OF_MEMORY|0:125|a"),
    ],
)
def test_a_cancel_that_is_no_persons_cancel_of_the_job_does_not_abort(text):
    assert outcome(text).startswith("count_and_retry")


def test_a_persons_cancel_outranks_an_earlier_step():
    text = table("7|CANCELLED by 1000|0:0|a", "7.0|OUT_OF_MEMORY|0:125|a", "7.1|CANCELLED|0:9|a")
    assert outcome(text) == "abort cancelled"


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (sacct("step-segv"), [139]),
        (sacct("over-memory"), [137]),
        (sacct("step-bug"), [143]),
        (sacct("missing-binary"), [2]),
        (sacct("step-bug-masked"), [-15]),
        (sacct("time-limit"), [None]),
        (scontrol("step-segv"), [139]),
        (table("7|FAILED|11:0|a"), [11]),
        (table("7|FAILED|11:0|a", "7.0|CANCELLED|0:11|a"), [139]),
        (table("7|FAILED|1:0|a", "7.0|CANCELLED|0:11|a"), [1, -11]),
        (table("7|OUT_OF_MEMORY|0:125|a"), [None]),
    ],
)
def test_exit_codes(text, codes):
    assert [failure.exit_code for failure in from_slurm(text)] == codes


@pytest.mark.parametrize(
    ("state", "category"), [("OUT_OF_MEMORY", "memory"), ("TIMEOUT", "time_limit")]
)
def test_a_step_can_give_the_reason(state, category):
    text = table("7|FAILED|1:0|a", "7.extern|COMPLETED|0:0|a", f"7.0|{state}|0:0|a")
    assert outcome(text) == f"count_and_retry {category}"


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        (sacct("node-down"), ("node0",)),
        (scontrol("node-down"), ("node0",)),
        (sacct("second-node-down"), ()),  # The job's own row names n1, but n2 failed.
        (scontrol("second-node-down"), ()),
        (table("7|NODE_FAIL|0:0|a,b", "7.batch|NODE_FAIL|0:0|a"), ()),
        ("JobID|State|NodeList|NNodes\n7|NODE_FAIL|a|2", ()),
        ("JobID|State|NodeList|FailedNode\n7|NODE_FAIL|gpu[1-4]|gpu3", ("gpu3",)),
    ],
)
def test_only_the_failed_node_is_excluded(text, hosts):
    assert fail_fast(from_slurm(text)).exclude_hosts == hosts


def test_times_are_local():
    (failure,) = from_slurm(scontrol("time-limit"))
    assert failure.started == datetime.datetime(2026, 12, 25, 4, 31, 38).timestamp()
    assert failure.ended == failure.started + 87


@pytest.mark.parametrize(
    ("fields", "values", "times"),
    [
        ("Start|End", "1700000000|1700000060", (1700000000, 1700000060)),
        ("Start|Elapsed", "1700000000|1-01:00:01", (1700000000, 1700090001)),
        ("End|ElapsedRaw", "1700000060|60", (1700000000, 1700000060)),
        ("Start|End", "None|Unknown", (None, None)),
        ("Elapsed", "00:01:00", (None, None)),
    ],
)
def test_times_from_other_fields(fields, values, times):
    (failure,) = from_slurm(f"JobID|State|{fields}\n7|FAILED|{values}")
    assert (failure.started, failure.ended) == times


def test_a_running_jobs_end_time_is_only_its_limit():
    text = scontrol("preempt-grace").replace("JobState=FAILED", "JobState=RUNNING")
    (failure,) = from_slurm(text.replace("EndTime=2026", "EndTime=2027"))
    assert failure.ended - failure.started == 2


@pytest.mark.parametrize(
    "state", ["COMPLETED", "RUNNING", "PENDING", "SIGNALING", "STOPPED", "STAGE_OUT", "RESIZING"]
)
def test_a_job_that_has_not_failed_gives_nothing(state):
    assert from_slurm(table(f"7|{state}|0:0|a")) == []


def each_line(change):
    return lambda text: "\n".join(map(change, text.splitlines()))


FORMS = {
    "bytes": str.encode,
    "-p": each_line(lambda line: f"{line}|"),
    "another order": each_line(lambda line: "|".join(reversed(line.split("|")))),
    "--delimiter": lambda text: text.replace("|", ";"),
    "tabs": lambda text: text.replace("|", "\t"),
    "JobIDRaw": lambda text: text.replace("JobID", "JobIDRaw"),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "pasted": lambda text: f"$ sacct -DP -j 7 -o JobID,State,ExitCode\n{text}\n\n",
    "fenced": lambda text: f"```\n{text}```\n",
    "named state": lambda text: text.replace("|python|", "|state|"),
    "indented": each_line(lambda line: f"    {line} "),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("job", ["requeued-then-bug", "node-down", "scancel", "step-segv"])
def test_every_form_of_sacct_reads_alike(job, form):
    assert from_slurm(FORMS[form](sacct(job))) == from_slurm(sacct(job))


@pytest.mark.parametrize("job", JOBS)
def test_scontrol_on_one_line_reads_alike(job):
    assert from_slurm(" ".join(scontrol(job).split())) == from_slurm(scontrol(job))


def test_names_are_not_taken_for_fields():
    (failure,) = from_slurm(sacct("bars-in-names"))
    assert (failure.exit_code, failure.host, failure.warnings) == (1, "n1", ())
    text = scontrol("step-bug")
    named = text.replace("JobName=step-bug", "JobName=after JobState=PREEMPTED")
    assert from_slurm(named) == from_slurm(text)


def test_saccts_default_columns_and_many_jobs():
    *failures, note = from_slurm((RECORDS / "all.sacct-columns.txt").read_text())
    reasons = {failure.source: failure.reason for failure in failures}
    assert reasons["Slurm job 1"] == "TIMEOUT"
    assert reasons["Slurm job 2"] == "CANCELLED"
    assert reasons["Slurm job 7"] == "FAILED"
    (warning,) = note.warnings
    assert "ask about one job" in warning


def test_one_row_needs_no_job_id():
    assert outcome("State|ExitCode\nTIMEOUT|0:0\n") == "count_and_retry time_limit"
    assert outcome("     State \n---------- \nOUT_OF_ME+ \n") == "count_and_retry memory"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "no Slurm job"),
        (table(), "no Slurm job"),
        ("7|PREEMPTED|0:0", "with its header"),
        ("slurm_load_jobs error: Invalid job id specified", "no Slurm job"),
        ('{"jobs": [{"state": {"current": "FAILED"}}]}', "sacct -P"),
        ("JobId=7 JobName=train", "no Slurm job"),
        ("State|ExitCode\nFAILED|1:0\nCANCELLED|0:15", "needs the field JobID"),
        (table("7|CANCELLED"), "could not read a line"),
    ],
)
def test_unreadable_text_gives_only_a_warning(text, advice):
    decision = fail_fast(from_slurm(text))
    assert decision.rule is None
    assert advice in decision.warnings[0]


@pytest.mark.parametrize("wrong", [None, 7, RECORDS, {"jobs": []}, ["JobID|State"]])
def test_the_wrong_kind_of_object(wrong):
    with pytest.raises(TypeError, match="sacct -P"):
        from_slurm(wrong)


@settings(deadline=None)
@given(st.sampled_from(sorted(RECORDS.glob("*.txt"))), st.data())
def test_no_damage_raises(path, data):
    text = path.read_bytes()
    start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
    patch = data.draw(st.binary(max_size=8) | st.sampled_from([b"|", b"\n", b"=", b"-", b"+"]))
    failures = from_slurm(text[:start] + patch + text[end:])
    assert all(isinstance(failure, Failure) for failure in failures)


def command(*arguments, stdin=None):
    words = [sys.executable, "-m", "failclass", "classify", "--from", "slurm", "--status"]
    return subprocess.run([*words, *arguments], input=stdin, capture_output=True, cwd=RECORDS)


def test_command_line_reads_a_pipe():
    done = command("-", stdin=scontrol("preempt-grace").encode())
    assert done.returncode == 211
    assert b"Slurm job 14" in done.stdout


def test_command_line_joins_record_and_log():
    assert command("step-bug.sacct.txt").returncode == 210
    done = command("step-bug.sacct.txt", "--log", "step-bug.log", "--json")
    assert done.returncode == 93
    assert json.loads(done.stdout)["evidence"]["source"] == "step-bug.log"


def test_command_line_takes_the_failed_node_from_the_log():
    done = command("second-node-down.sacct.txt", "--log", "second-node-down.log", "--json")
    assert json.loads(done.stdout)["exclude_hosts"] == ["n2"]


CANCEL_LINE = Failure(log="slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T10:00:00 ***")


@pytest.mark.parametrize(
    ("rows", "failed", "reason"),
    [
        (["7|FAILED|15:0|a", "7.batch|FAILED|15:0|a"], False, "FAILED"),
        (["7|TIMEOUT|0:0|a"], False, "TIMEOUT"),
        (["7|REQUEUED|82:0|a", "7.batch|FAILED|82:0|a"], False, "FAILED"),
        (["7|COMPLETED|0:0|a", "7.0|FAILED|1:0|a"], False, "COMPLETED"),
        (["7|COMPLETED|0:0|a"], True, "COMPLETED"),
        (["7|RUNNING|0:0|a"], True, "FAILED"),
    ],
)
def test_a_state_that_is_not_cancelled_overrules_the_logs_cancel(rows, failed, reason):
    left = from_slurm(table(*rows), failed=failed)
    assert [failure.reason for failure in left] == [reason]
    assert fail_fast([*left, CANCEL_LINE]).verdict == "count_and_retry"


@pytest.mark.parametrize("state", ["COMPLETING", "STAGE_OUT", "CANCELLED by 1000"])
def test_a_state_that_may_hide_a_cancel_overrules_nothing(state):
    left = from_slurm(table(f"7|{state}|0:15|a"), failed=True)
    assert fail_fast([*left, CANCEL_LINE]).verdict == "abort"


@pytest.mark.parametrize("state", ["EXPEDITING", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD"])
def test_a_run_that_waits_is_passed_over(state):
    decision = fail_fast(from_slurm(table("6|PREEMPTED|0:0|a", f"6|{state}|0:0|")))
    assert (decision.verdict, decision.warnings) == ("retry", ())
    (failure,) = from_slurm(scontrol("preempt-requeue").replace("=PENDING", f"={state}"))
    assert "sacct -D" in failure.warnings[0]


def test_a_job_held_for_its_exit_code_has_failed():
    text = "JobId=7 JobName=a UserId=b JobState=REQUEUE_HOLD Restarts=1 ExitCode=139:0"
    assert outcome(text) == "count_and_retry crash"


@pytest.mark.parametrize("name", ["a\nb", "a\r\n\nb|c\nstate\n---\nd", "\n", "a|b\nc"])
@pytest.mark.parametrize("place", [0, 1, 2, 3])
def test_a_line_break_in_a_name_loses_nothing(name, place):
    def record(name):
        rows = [
            ["JobID", "State", "ExitCode"],
            ["7", "PREEMPTED", "0:0"],
            ["7.0", "CANCELLED", "0:15"],
        ]
        for row, text in zip(rows, ["JobName", name, name], strict=True):
            row.insert(place, text)
        return from_slurm("\n".join(map("|".join, rows)))

    assert record(name)[0] == record("plain")[0]
    assert fail_fast(record(name)).verdict == "retry"


def test_a_damaged_row_does_not_swallow_the_next():
    failure, note = from_slurm("JobID|JobName|State\n7|tra\n7.0|python|OUT_OF_MEMORY")
    assert failure.source == "Slurm step 7.0" and "7|tra" in note.warnings[0]


@pytest.mark.parametrize(
    ("other", "step", "stopped_for"),
    [
        ("7.0|FAILED|1:0|a", "CANCELLED|0:15", "peer"),
        ("7.0|FAILED|1:0|a", "CANCELLED by 1000|0:15", None),
        ("7.0|FAILED|1:0|a", "CANCELLED|0:11", None),
        ("7.batch|FAILED|1:0|a", "CANCELLED|0:15", None),
    ],
)
def test_a_step_that_slurm_ended_after_another_failed_only_followed(other, step, stopped_for):
    *_, last = from_slurm(table("7|FAILED|1:0|a", other, f"7.1|{step}|a"))
    assert (last.source, last.stopped_for) == ("Slurm step 7.1", stopped_for)


@pytest.mark.parametrize(
    ("rows", "codes"),
    [
        (["7|FAILED|2:0|a", "7.0|CANCELLED|0:2|a"], [2, -2]),
        (["7|FAILED|1:0|a", "7.0|CANCELLED|0:1|a"], [1, -1]),
        (["7|FAILED|130:0|a", "7.0|CANCELLED|0:2|a"], [130]),
        (["7|FAILED|139:0|a", "7.0|CANCELLED|0:11|a"], [139]),
        (["7|FAILED|11:0|a", "7.0|CANCELLED|0:11|a", "7.1|FAILED|210:0|a"], [11, -11, 210]),
    ],
)
def test_sacct_keeps_the_top_bit_from_25_11(rows, codes):
    left = from_slurm(table(*rows))
    assert [failure.exit_code for failure in left] == codes
    assert outcome(table(*rows)).startswith("count_and_retry")
