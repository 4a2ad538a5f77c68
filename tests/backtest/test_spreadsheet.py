"""A row for each job, as CSV in which a spreadsheet finds no formula."""

import csv
import io
import re

import pytest
from samples import TYPO, traceback


def rows(operator, *words):
    return list(csv.DictReader(io.StringIO(operator.screen(*words, "--csv"))))


def test_the_csv_has_the_rows_of_the_json(operator):
    operator.write({"logs/slurm-7.out": traceback(TYPO), "logs/slurm-8.out": ""})
    failed, quiet = rows(operator, "logs")
    assert list(failed) == list(operator.report("logs")["rows"][0])
    assert (failed["cause"], failed["file"], failed["line"]) == (TYPO, "logs/slurm-7.out", "7")
    assert (quiet["job_id"], quiet["outcome"], quiet["verdict"]) == ("8", "no_sign", "")


@pytest.mark.parametrize(
    "text", ["=SUM(A1)", "+cmd|x", "-2+ab", "@SUM(1)", "\t=ab", "ab;=SUM(1)", 'ab;"=cd"', "a\n=bc"]
)
def test_no_cell_starts_a_formula_whatever_the_separator(operator, text):
    operator.write({"log": text})
    operator.replay([{"job": text, "group": text, "host": text, "log": "log"}])
    (row,) = rows(operator, "jobs.jsonl")
    pieces = [piece for cell in row.values() for piece in re.split("[;\t\n]", cell)]
    assert not [piece for piece in pieces if re.match(r'[\s"]*[-=+@]', piece)]
