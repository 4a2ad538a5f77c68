"""Recorded cases: their labels, and their files."""

import json
import re

from . import FIXTURES

NOT_PERMANENT = ["count_and_retry", "retry"]


def words(log):
    """The last lines' words, less the numbers that change from run to run."""
    tail = "\n".join(log.splitlines()[-60:])
    return set(re.findall(r"\b[A-Za-z_]+\b", tail))


def outcome(first, restart):
    """Say what the restart did. Each attempt is a pair of log and exit code."""
    if restart[1] == 0:
        return "succeeded"
    before, after = words(first[0]), words(restart[0])
    # Ranks take turns differently each time, so the logs need not be equal.
    alike = len(before & after) >= 0.8 * len(before | after)
    return "failed the same way" if alike and first[1] == restart[1] else "failed differently"


def label(case, *attempts):
    """Make the record of a failure. Raise ValueError if its attempts prove no label.

    They are the first attempt and the restart. Between those, a case with `lasts` has a second
    attempt under the fault, which may fail in any way: it can meet the fault at another place.
    """
    first, restart = attempts[0], attempts[-1]
    if first[1] == 0:
        raise ValueError("the first attempt succeeded")
    if "lasts" in case:
        _, second, _ = attempts
        if second[1] == 0:
            raise ValueError("the second attempt succeeded under the fault")
        if restart[1]:
            raise ValueError("the job still failed after the fault was lifted")
    result = outcome(first, restart)
    if result == "failed differently":
        raise ValueError("the restart failed differently")
    record = {key: case.get(key) for key in ("id", "kind", "category")}
    record |= {"restart": result, "why": f"The restart {result}."}
    if result == "succeeded":
        record |= {"best": "count_and_retry", "accept": NOT_PERMANENT}
    elif case.get("category") in ("code", "config") and case["kind"] != "late":
        record |= {"best": "abort", "accept": ["abort"]}
    else:  # From the first log alone, one could not know that it would come back.
        record |= {"best": "abort", "accept": ["abort", "count_and_retry"]}
    record |= {"exit_code": first[1], "restart_exit_code": restart[1], "log": first[0]}
    if restart[1] and restart[0] != first[0]:
        record["restart_log"] = restart[0]
    if "lasts" in case:
        record["why"] = "It failed twice under the fault, and succeeded once that was lifted."
        record |= {"lasts": case["lasts"], "second_exit_code": second[1], "second_log": second[0]}
    return record


def passing(case):
    return case["restart"] == "succeeded"


def recorded_rounds():
    return sorted(int(path.stem.split("-")[1]) for path in FIXTURES.glob("round-*.jsonl"))


def load(number):
    lines = (FIXTURES / f"round-{number}.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def save(number, cases):
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    (FIXTURES / f"round-{number}.jsonl").write_text(lines)
