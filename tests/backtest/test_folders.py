"""An operator points backtest at last month's logs, as they are on the disk."""

import gzip
import os
from pathlib import Path

import pytest
from samples import ECC, MISSING, OOM, PREEMPTED, RESET, TYPO, traceback


def test_each_file_is_a_job_and_each_subfolder_is_one_jobs_workers(operator):
    operator.write(
        {
            "logs/1.log": traceback(MISSING),
            "logs/2.log": PREEMPTED,
            "logs/3.log.gz": gzip.compress(traceback(OOM).encode()),
            "logs/4/node-a/rank-0.log": traceback(RESET),
            "logs/4/node-b/rank-1.log": traceback(TYPO),
        }
    )
    report = operator.report("logs")
    assert (report["jobs"], report["problems"]) == (4, [])
    assert report["verdicts"] == {"retry": 1, "count_and_retry": 1, "abort": 2}
    assert report["categories"] == {"code": 1, "config": 1, "memory": 1, "preemption": 1}


def test_logs_alone_show_no_savings(operator):
    operator.write({"logs/1.log": traceback(TYPO)})
    assert operator.report("logs")["outcomes"] is None
    assert "saved" not in operator.screen("logs")


def test_logs_named_by_the_shell_are_a_job_each_and_count_once(operator):
    operator.write({"logs/a.log": traceback(TYPO), "logs/b.log": PREEMPTED})
    assert operator.report("logs/a.log", "logs/b.log", "logs/", "./logs")["jobs"] == 2


def test_the_commonest_cause_comes_first_and_long_lists_are_cut(operator):
    operator.write({f"logs/oom-{n}": traceback(OOM) for n in range(3)})
    operator.write({"logs/bug": traceback(TYPO), "logs/ecc": traceback(ECC)})
    first = operator.report("logs")["causes"][0]
    assert (first["category"], first["jobs"], first["sample"]) == ("memory", 3, OOM)
    screen = operator.screen("logs", "--top=1")
    assert "out of memory" in screen and "and 2 more" in screen and "TypeError" not in screen


def test_torchruns_attempt_folders_are_replayed_in_order(operator):
    operator.write(
        {
            "logs/run/x_1/attempt_2/0/stderr.log": traceback(RESET),
            "logs/run/x_1/attempt_10/0/stderr.log": traceback(OOM),
            "logs/run/agent.log": "starting\n",
        }
    )
    report = operator.report("logs")
    assert (report["jobs"], report["failed_attempts"]) == (1, 2)
    assert report["categories"] == {"memory": 1}


def test_hidden_files_are_no_jobs_and_an_empty_log_is_no_failure(operator):
    operator.write({"logs/.DS_Store": "x", "logs/.git/HEAD": "x", "logs/empty.log": ""})
    report = operator.report("logs")
    assert (report["jobs"], report["failed_jobs"], report["no_sign_of_failure"]) == (1, 0, 1)


def test_links_never_loop_and_never_count_a_job_twice(operator):
    operator.write({"logs/a/0.log": traceback(RESET), "logs/b.log": traceback(TYPO)})
    links = {"0-latest": "a", "here": ".", "up": "..", "a/all": "..", "a/again": "."}
    for name, target in links.items():
        Path("logs", name).symlink_to(target)
    report = operator.report("logs")
    assert (report["categories"], report["problems"]) == ({"code": 1, "network": 1}, [])
    assert report["causes"][0]["job"] == "logs/a"


def test_what_cannot_be_read_is_reported_and_the_rest_goes_on(operator):
    operator.write({"logs/good/0.log": traceback(TYPO), "logs/good/model.pt": traceback(ECC)})
    operator.write({"logs/old.tar.gz": "x", "logs/jobs.jsonl": '{"job": 1, "log": "a"}'})
    Path("logs/gone").symlink_to("nowhere")
    Path("logs/circle").symlink_to("circle")
    Path("logs/empty").mkdir()
    os.mkfifo("logs/pipe")
    report = operator.report("logs")
    assert (report["categories"], report["left_out"]) == ({"code": 1}, 5)
    names = ["circle", "gone", "jobs.jsonl", "old.tar.gz", "pipe"]
    assert sorted(text.split(":")[0] for text in report["problems"]) == [f"logs/{n}" for n in names]
    assert report["grouping"]["skipped_example"] == "logs/good/model.pt"
    screen = operator.screen("logs/gone", "logs/good")
    assert "logs/gone: No such file" in screen and "incomplete" in screen.split("\n\n")[0]


def test_a_json_log_that_names_its_job_is_still_a_log(operator):
    operator.write({"logs/a.jsonl": f'{{"job": "a", "level": "error", "message": "{OOM}"}}'})
    assert operator.report("logs")["categories"] == {"memory": 1}


def test_a_log_that_is_cut_short_gives_a_warning(operator):
    operator.write({"logs/a.gz": gzip.compress(traceback(TYPO).encode())[:-20]})
    (warning,) = operator.report("logs")["warnings"]
    assert "gzip" in warning["text"] and warning["job"] == "logs/a.gz"


def test_odd_names_are_shown_safely(operator):
    operator.write({os.fsdecode(b"logs/caf\xe9\x1b[2J.log"): "WidgetError: the widget is sad"})
    assert "logs/caf\\xe9.log" in operator.screen("logs")


@pytest.mark.parametrize(("path", "fault"), [("lgos", "lgos: No such file"), ("logs", "no job")])
def test_nothing_to_read_is_an_error(operator, path, fault):
    Path("logs").mkdir()
    status, out, err = operator.run("backtest", path)
    assert (status, out) == (2, "") and fault in err
