"""The adapter and the examples, against a real Slurm."""

import contextlib
import datetime
import os
import sys
from pathlib import Path

import pytest
from slurm_cluster import Cluster

from failclass import Failure, Policy, classify
from failclass.adapters import from_slurm
from failclass.files import read_history, write_history

pytestmark = pytest.mark.launcher

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
REQUEUE, REQUEUE_EXIT = EXAMPLES / "slurm_requeue.py", EXAMPLES / "slurm_requeue_exit.sh"
FIELDS = "JobID,State,ExitCode,DerivedExitCode,NodeList,NNodes,Start,End"

# Its arguments say what the last task does in each run. The other tasks wait to be stopped.
TRAIN = """
import os, pathlib, signal, sys, time

run = int(os.environ.get("SLURM_RESTART_COUNT", 0))
actions = sys.argv[1 + run].split("/")  # One for each task of an array.
action = actions[int(os.environ.get("SLURM_ARRAY_TASK_ID", 0))]
if action.startswith("warned-"):
    action = action.partition("-")[2]
    while "CANCELLED AT" not in open(f"slurm-{os.environ['SLURM_JOB_ID']}.out").read():
        time.sleep(0.2)
if action == "linger":
    while not os.path.exists("leave"):
        time.sleep(0.2)
    action = "finish"
if action == "finish":
    sys.exit()
if int(os.environ["SLURM_PROCID"]) + 1 == int(os.environ.get("SLURM_NTASKS", 1)):
    if action == "save":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    pathlib.Path(f"running-{run}").touch()
    if action == "bug":
        print(lossess)
    if action == "advance":
        pathlib.Path(os.environ["FAILCLASS_PROGRESS_FILE"]).write_text(str(run + 1))
    if action in ("killed", "advance"):
        os.kill(os.getpid(), signal.SIGKILL)
    if action == "ecc":
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    if action == "greedy":
        hoard = b"x" * 400_000_000
time.sleep(600)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("slurm"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


def submit(cluster, directory, script, actions, *options):
    if not (policy := directory / "failclass.toml").exists():
        policy.write_text("backoff = 0")
    (directory / "train.py").write_text(TRAIN)
    train = [sys.executable, "train.py", *actions.split()]
    if script:
        return cluster.submit(directory, *options, script, *train)
    return cluster.submit(directory, *options, f"--wrap=srun -K {' '.join(train)}")


@pytest.fixture(scope="module", autouse=True)
def overdue(cluster, tmp_path_factory):
    """The shortest limit is a minute, so these jobs run beside all the other tests."""
    options = ["--partition=slow", "--time=1"]
    return {
        script: submit(cluster, tmp_path_factory.mktemp("slow"), script, "wait finish", *options)
        for script in (None, REQUEUE)
    }


@pytest.fixture(scope="module", autouse=True)
def warned(cluster, tmp_path_factory):
    """Slurm sends the warning at its next look at the time limits, within half a minute."""
    options = ["--partition=slow", "--time=10", "--signal=B:TERM@600"]
    jobs = {"bare": (None, "wait"), "killed": (REQUEUE, "warned-killed finish")}
    jobs["finished"] = (REQUEUE, "warned-finish bug")
    return {
        name: submit(cluster, tmp_path_factory.mktemp("warned"), *job, *options)
        for name, job in jobs.items()
    }


@pytest.fixture
def sbatch(cluster, tmp_path):
    """Submit TRAIN under one of the examples, or bare, with `script=None`."""
    cluster.wait_until_idle("n1", "n2")
    yield lambda script, actions, *options: submit(cluster, tmp_path, script, actions, *options)
    for partition in ("main", "spot", "grace"):
        cluster.run("scancel", f"--partition={partition}")
    for node in set(cluster.run("sinfo", "-h", "-N", "--states=down", "-o", "%N").split()):
        cluster.set_node(node, "resume")


def outcome(*left):
    decision = classify([failure for part in left for failure in part])
    return f"{decision.verdict} {decision.category}"


def records(job):
    """The job's record in every form that Slurm prints."""
    job.wait_for_end()
    tables = [job.sacct("-DP", "-o", FIELDS), job.sacct("-p"), job.sacct("-Pl"), job.sacct()]
    return [from_slurm(text) for text in (*tables, job.scontrol(), job.scontrol("-o"))]


def log(job):
    return [Failure(log=job.output.read_bytes())]


def history(job, name="failclass-{}/history.json"):
    job.wait_for_end()
    kept = read_history(job.directory / name.format(job.id))
    return [f"{attempt.verdict} {attempt.category}" for attempt in kept.tail] if kept else []


def runs(job, field):
    return job.sacct("-DXnP", "-o", field).splitlines()


def test_preemption_is_free(cluster, sbatch):
    job = sbatch(None, "wait", "--nodelist=n1")
    job.wait_for_file("running-0")
    cluster.preempt()
    assert {outcome(record) for record in records(job)} == {"retry preemption"}


def test_only_scontrol_knows_of_a_preemption_within_grace_time(cluster, sbatch):
    job = sbatch(None, "wait", "--partition=grace")
    job.wait_for_file("running-0")
    cluster.preempt()
    job.wait_for_end()
    assert job["JobState"] == "FAILED"
    assert outcome(from_slurm(job.scontrol()), log(job)) == "retry preemption"
    assert outcome(from_slurm(job.sacct("-P")), log(job)) == "count_and_retry unknown"


def test_a_failed_node_is_excluded(cluster, sbatch):
    job = sbatch(None, "wait", "--nodelist=n2", "--no-requeue")
    job.wait_for_file("running-0")
    cluster.set_node("n2", "down")
    assert {classify(record).rule for record in records(job)} == {"hardware.node-reason"}
    for text in (job.scontrol(), job.sacct("-P", "-o", FIELDS)):
        assert classify(from_slurm(text)).exclude_hosts == ("n2",)


def test_a_failed_nodes_peer_is_not_excluded(cluster, sbatch):
    job = sbatch(None, "wait", "--nodes=2", "--no-requeue")
    job.wait_for_file("running-0")
    cluster.set_node("n2", "down")
    assert {classify(record + log(job)).exclude_hosts for record in records(job)} == {("n2",)}


def test_scancel_aborts(cluster, sbatch):
    job = sbatch(None, "wait")
    job.wait_for_file("running-0")
    cluster.run("scancel", job.id)
    assert {outcome(record) for record in records(job)} == {"abort cancelled"}


def test_a_bug_aborts_though_its_step_is_cancelled(sbatch):
    job = sbatch(None, "bug", "--ntasks=2")
    assert {outcome(record) for record in records(job)} == {"count_and_retry unknown"}
    assert {outcome(record, log(job)) for record in records(job)} == {"abort code"}


def test_a_step_that_a_failed_script_leaves_behind_only_followed(cluster, sbatch, tmp_path):
    steps = "srun --overlap -n1 sh -c 'touch up; exec sleep 600' & "
    steps += "until [ -e up ]; do sleep 0.2; done; srun --overlap -n1 false"
    job = cluster.submit(tmp_path, f"--wrap={steps}")
    job.wait_for_end()
    left = {failure.source: failure.stopped_for for failure in from_slurm(job.sacct("-P"))}
    assert left == {f"Slurm job {job.id}": None, f"Slurm step {job.id}.0": "peer"}, job.sacct("-P")


def test_a_memory_kill_is_no_cancel(sbatch):
    job = sbatch(None, "greedy", "--mem=100")
    assert {outcome(record, log(job)) for record in records(job)} == {"count_and_retry memory"}


def test_script_leaves_a_good_job_alone(sbatch):
    job = sbatch(REQUEUE, "finish")
    assert history(job) == []
    assert runs(job, "State") == ["COMPLETED"]
    assert records(job) == [[]] * 6


def test_script_stops_at_a_bug(sbatch):
    job = sbatch(REQUEUE, "bug finish", "--nodes=2")
    assert history(job) == ["abort code"]
    assert runs(job, "ExitCode") == ["93:0"]
    assert "rank 1, host n2" in job.output.read_text()


def test_script_stays_cancelled(cluster, sbatch):
    job = sbatch(REQUEUE, "save finish", "--nodes=2")
    job.wait_for_file("running-0")
    cluster.run("scancel", job.id)
    assert history(job) == ["abort cancelled"]
    assert runs(job, "State") == ["CANCELLED by 0"]


@pytest.mark.parametrize(
    ("partition", "action"),
    [("main", "wait"), ("spot", "wait"), ("grace", "wait"), ("grace", "save")],
)
def test_script_restarts_free_after_a_preemption_but_not_after_the_next_bug(
    cluster, sbatch, tmp_path, partition, action
):
    (tmp_path / "failclass.toml").write_text("max_failures = 0")
    job = sbatch(REQUEUE, f"{action} bug finish", f"--partition={partition}", "--nodelist=n1")
    job.wait_for_file("running-0")
    cluster.preempt()
    assert history(job) == ["retry preemption", "abort code"]
    assert job["Restarts"] == "1"


def test_script_keeps_its_budget_across_requeues(sbatch, tmp_path):
    (tmp_path / "failclass.toml").write_text("max_failures = 2\nmax_backoff = 1")
    job = sbatch(REQUEUE, "killed killed killed finish")
    assert history(job) == ["count_and_retry unknown"] * 2 + ["abort unknown"]
    assert runs(job, "State") == ["REQUEUED", "REQUEUED", "FAILED"]


def test_script_waits_and_leaves_a_bad_host(sbatch, tmp_path):
    (tmp_path / "failclass.toml").write_text("backoff = 12")  # Slurm's own wait here is 6 s.
    job = sbatch(REQUEUE, "ecc finish", "--exclude=slow")
    assert history(job) == ["retry hardware"]
    bad, good = runs(job, "NodeList")
    assert bad != good
    assert set(job["ExcNodeList"].split(",")) == {bad, "slow"}
    ended, began = map(datetime.datetime.fromisoformat, (runs(job, "End")[0], job["StartTime"]))
    assert began - ended >= datetime.timedelta(seconds=12)


def test_script_overrules_slurms_own_requeue_when_the_budget_is_spent(cluster, sbatch, tmp_path):
    (tmp_path / "failclass.toml").write_text("max_attempts = 1")
    job = sbatch(REQUEUE, "wait finish", "--partition=spot")
    job.wait_for_file("running-0")
    cluster.preempt()
    assert history(job) == ["abort preemption"]
    assert job["JobState"] == "CANCELLED"


def test_script_excludes_no_node_that_the_job_cannot_do_without(cluster, sbatch):
    job = sbatch(REQUEUE, "wait finish", "--nodes=2")
    job.wait_for_file("running-0")
    cluster.set_node("n2", "down")
    cluster.wait("the requeue", lambda: job["JobState"] == "PENDING")
    cluster.wait("the verdict", lambda: "failclass: retry (hardware)" in job.output.read_text())
    cluster.set_node("n2", "resume")
    assert history(job) == ["retry hardware"]
    assert (job["JobState"], job["ExcNodeList"]) == ("COMPLETED", "(null)")


def test_script_refills_the_budget_of_a_job_that_advances(sbatch, tmp_path):
    (tmp_path / "failclass.toml").write_text("max_failures = 1\nbackoff = 0")
    job = sbatch(REQUEUE, "advance advance finish")
    assert history(job) == ["count_and_retry unknown"] * 2


def test_script_requeues_in_time_though_the_log_is_huge(cluster, sbatch, tmp_path):
    job = sbatch(REQUEUE, "wait finish", "--nodelist=n1")
    job.wait_for_file("running-0")
    os.truncate(tmp_path / f"failclass-{job.id}/run-0/0.log", 1 << 40)  # Sparse.
    cluster.preempt()
    assert history(job) == ["retry preemption"]
    assert job["JobState"] == "COMPLETED"


def test_script_requeues_only_its_own_task_of_an_array(cluster, sbatch, tmp_path):
    # The last task to start is the one that has the array's own number.
    job = sbatch(REQUEUE, "linger/bug/killed bug/bug/finish", "--array=0-2")

    def runs_of_tasks():
        return sorted(job.sacct("-DXnP", "-o", "JobID,State").replace(f"{job.id}_", "").split())

    cluster.wait("the last task's second run", lambda: "2|COMPLETED" in runs_of_tasks())
    (tmp_path / "leave").touch()
    cluster.wait("the array's end", lambda: not any("ING" in run for run in runs_of_tasks()))
    assert runs_of_tasks() == ["0|COMPLETED", "1|FAILED", "2|COMPLETED", "2|REQUEUED"]
    assert read_history(tmp_path / f"failclass-{job.id}/history.json").attempts == 1


def test_a_line_break_in_a_jobs_name_does_not_hide_a_preemption(cluster, sbatch):
    job = sbatch(None, "wait", "--nodelist=n1", "--job-name=two\nlines")
    job.wait_for_file("running-0")
    cluster.preempt()
    assert {outcome(record) for record in records(job)} == {"retry preemption"}


def test_requeue_exit_ends_when_the_history_cannot_be_written(cluster, sbatch, tmp_path):
    job = sbatch(REQUEUE_EXIT, "killed killed killed", "--hold")
    # The job makes a file where the history needs a folder. A missing folder may come back.
    (tmp_path / f"failclass-{job.id}.json").symlink_to(tmp_path / "running-0" / "history.json")
    cluster.run("scontrol", "release", job.id)
    job.wait_for_end()
    assert (runs(job, "State"), job["ExitCode"]) == (["FAILED"], "93:0")
    assert "cannot be written" in job.output.read_text()


def test_requeue_exit_restarts_a_killed_job_and_stops_at_a_bug(sbatch):
    job = sbatch(REQUEUE_EXIT, "killed bug finish", "--ntasks=2")
    assert history(job, "failclass-{}.json") == ["count_and_retry unknown", "abort code"]
    assert runs(job, "State") == ["REQUEUED", "FAILED"]
    assert job["ExitCode"] == "93:0"


def test_requeue_exit_waits_and_a_success_clears_the_history(cluster, sbatch, tmp_path):
    job = sbatch(REQUEUE_EXIT, "finish finish", "--hold")
    path = tmp_path / f"failclass-{job.id}.json"
    write_history(path, classify(Failure(exit_code=137), Policy(backoff=900)).history)
    cluster.run("scontrol", "release", job.id)
    cluster.wait("the wait", lambda: job.output.exists() and "waiting" in job.output.read_text())
    os.utime(path, (0, 0))  # The delay passes.
    cluster.run("scancel", "--batch", "--signal=TERM", job.id)
    assert history(job, "failclass-{}.json") == []
    assert runs(job, "State") == ["REQUEUED", "COMPLETED"]
    assert "SIGTERM ended the wait" in job.output.read_text()


def test_requeue_exit_stays_cancelled(cluster, sbatch):
    job = sbatch(REQUEUE_EXIT, "wait finish")
    job.wait_for_file("running-0")
    cluster.run("scancel", job.id)
    job.wait_for_end()
    assert runs(job, "State") == ["CANCELLED by 0"]


def test_a_time_limit_counts(overdue):
    assert {outcome(record) for record in records(overdue[None])} == {"count_and_retry time_limit"}
    (failure,) = from_slurm(overdue[None].scontrol())
    assert failure.ended - failure.started >= 60


def test_script_goes_on_after_a_time_limit(overdue):
    assert history(overdue[REQUEUE]) == ["count_and_retry time_limit"]
    assert overdue[REQUEUE]["JobState"] == "COMPLETED"


def test_a_warning_signal_is_no_cancel(warned):
    job = warned["bare"]
    found = records(job)
    assert job["JobState"] == "FAILED"
    assert outcome(log(job)) == "abort cancelled"  # The log alone cannot tell.
    assert {classify(record + log(job)).verdict for record in found} == {"count_and_retry"}


def test_script_takes_a_warning_signal_for_no_cancel(warned):
    assert history(warned["killed"]) == ["count_and_retry unknown"]
    assert runs(warned["killed"], "State") == ["REQUEUED", "COMPLETED"]


def test_script_lets_a_warned_job_finish(warned):
    assert history(warned["finished"]) == []
    assert runs(warned["finished"], "State") == ["COMPLETED"]


def ended_runs(cluster, job, count):
    cluster.wait("the array's end", lambda: not cluster.run("squeue", "-h", "-j", job.id))

    def accounted():
        states = runs(job, "State")
        return len(states) >= count and not any("ING" in state for state in states) and states

    return cluster.wait("the array's accounts", accounted)


def test_an_arrays_tasks_learn_from_each_other_through_a_folder(cluster, sbatch, tmp_path):
    def fleet(*options):
        return cluster.run("failclass", "fleet", tmp_path / "fleet", *options).strip()

    def array(name, tasks, program):
        options = [f"--job-name={name}", f"--array={tasks}", f"--exclude={fleet('--bad-hosts')}"]
        script = EXAMPLES / "slurm_array.sh"
        return cluster.submit(tmp_path, *options, script, sys.executable, "-c", program)

    def tasks_past_their_wait(job):
        for path in tmp_path.glob("fleet/jobs/*/*.json"):
            with contextlib.suppress(FileNotFoundError):
                os.utime(path, (0, 0))
        return not cluster.run("squeue", "-h", "-j", job.id)

    job = array("sweep", "0-2", "{}['label']")
    cluster.wait("the sweep's end", lambda: tasks_past_their_wait(job))
    assert sorted(ended_runs(cluster, job, 6)) == ["FAILED"] * 3 + ["REQUEUED"] * 3
    job = array("sweep", "3-5", "{}['label']")
    assert ended_runs(cluster, job, 3) == ["FAILED"] * 3
    output = (tmp_path / f"slurm-{job.id}_5.out").read_text()
    assert "group sweep is held" in output and "3 sibling jobs failed the same way" in output
    assert fleet().startswith("held group sweep: ")
    with pytest.raises(AssertionError, match="held group sweep"):
        fleet("--may-start", "sweep")
    assert not list(tmp_path.glob("fleet/jobs/*/*.json"))

    ecc = "import os; assert os.getenv('SLURM_RESTART_COUNT'), "
    job = array("unlucky", "0", ecc + "'CUDA error: uncorrectable ECC error encountered'")
    assert ended_runs(cluster, job, 2) == ["REQUEUED", "COMPLETED"]
    bad = runs(job, "NodeList")[0]
    assert fleet("--bad-hosts") == bad
    job = array("next", "0-2", "pass")
    assert ended_runs(cluster, job, 3) == ["COMPLETED"] * 3
    assert bad not in runs(job, "NodeList")
