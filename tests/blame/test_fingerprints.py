"""A fingerprint is equal for the same failure anywhere, and tells different bugs apart."""

import pytest
from samples import decide, traceback

SIZES = "RuntimeError: mat1 and mat2 shapes cannot be multiplied (2x8 and 16x4)"
LINEAR = '  File "/venv/site-packages/torch/nn/linear.py", line 9, in forward\n    go()\n'


def missing(path):
    return traceback(f"FileNotFoundError: [Errno 2] No such file or directory: '{path}'")


def syntax_error(file, line=3):
    return f'  File "{file}", line {line}\n    x = = 1\n        ^\nSyntaxError: invalid syntax\n'


def in_a_library(line, folder="/srv/job"):
    own = traceback(SIZES, file=f"{folder}/model.py").replace("line 12", f"line {line}")
    return own.replace("RuntimeError", LINEAR + "RuntimeError")


def prints(logs):
    found = {decide(log, exit_code=1).fingerprint for log in logs}
    assert None not in found
    return found


@pytest.mark.parametrize(
    "logs",
    [
        [syntax_error("train.py"), syntax_error("data.py"), syntax_error("data.py", 9)],
        [missing(f"/data/{name}") for name in ("vocab.txt", "a.csv", "a.json", "labels", "b.csv")],
        [in_a_library(line) for line in (12, 14, 80)],
    ],
    ids=["syntax errors", "missing files", "size errors"],
)
def test_different_bugs_have_different_prints(logs):
    assert len(prints(logs)) == len(logs)


@pytest.mark.parametrize(
    ("form", "values"),
    [
        (syntax_error, ["/runs/2026-03-01/train.py", "/runs/calm-sun-7/train.py", "train.py"]),
        (syntax_error, ["/tmp/tmpqwertyui.py", "/tmp/tmp3k_9xz1a.py"]),
        (lambda folder: in_a_library(12, folder), ["/runs/alder", "/scratch/job-7/src"]),
        (missing, ["/runs/1/shard-0007.bin", "/runs/birch/shard-0312.bin"]),
        (missing, ["/in/rank0.pt", "/in/rank17.pt"]),
        (missing, ["/in/sales_2026-03-01.csv", "/in/sales_2026-03-02.csv"]),
        (missing, ["/in/3fa9c1d2.json", "/in/b77e01aa.json"]),
        (missing, ["/runs/calm-sun-7", "/runs/odd-moon-12"]),
        ("ConnectionRefusedError: Connection refused by host {}".format, ["alder", "birch"]),
        ("RuntimeError: Connection closed by peer {}.example.com".format, ["alder", "birch"]),
        ("ssh: connect to host {} port 22: Connection refused".format, ["alder", "birch"]),
        ("curl: (6) Could not resolve host: {}".format, ["alder", "birch"]),
        ("AssertionError: no scratch disk on {}".format, ["alder", "birch"]),
        ("*** JOB 7 ON {} CANCELLED AT 2026-01-01 DUE TO TIME LIMIT ***".format, ["alder", "n1"]),
    ],
    ids=range(14),
)
def test_one_failure_has_one_print_on_any_rank_host_folder_or_day(form, values):
    assert len(prints(map(form, values))) == 1
