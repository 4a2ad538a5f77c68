"""Run a round's cases, each on a private host of its own, and save what they left behind."""

import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tomllib

from . import TESTS
from .cases import label, load, passing, recorded_rounds, save

ROUNDS = Path(__file__).parent / "rounds"
KEYS = {"py", "sh", "c", "cpp", "f90", "java", "r", "pl", "js", "start", "args", "run", "ranks"}
KEYS |= {"files", "prepare", "setup", "service", "fault", "when", "lasting", "lasts", "category"}


def read_round(number):
    table = tomllib.loads((ROUNDS / f"round-{number}.toml").read_text("utf-8"))
    starts, cases = table.pop("starts", {}), {}
    for kind, group in table.items():
        category = group.pop("category", None)
        for name, case in group.items():
            if unknown := case.keys() - KEYS:
                sys.exit(f"{kind}.{name}: unknown key {min(unknown)}")
            if name in cases:
                sys.exit(f"{kind}.{name}: another case has this id")
            if "lasts" in case:
                if type(case["lasts"]) not in (int, float) or not 0 < case["lasts"] < math.inf:
                    sys.exit(f"{kind}.{name}: lasts must be a positive number of seconds")
                if "fault" not in case or case.get("lasting"):
                    sys.exit(f"{kind}.{name}: lasts needs a fault that is lifted")
            start = starts[case["start"]] if "start" in case else ""
            cases[name] = {"category": category, **case, "id": name, "kind": kind, "start": start}
    return cases


def run(case):
    """Give the case's record, or None, and say what happened."""
    host = subprocess.run(
        [TESTS / "launchers" / "isolate.sh", sys.executable, "-m", "lab.host", json.dumps(case)],
        cwd=TESTS / "tools",
        capture_output=True,
        text=True,
    )
    if host.returncode:
        print(f"LEFT OUT {case['id']}: could not be run\n{host.stderr[-800:]}", flush=True)
        return None
    attempts = json.loads(host.stdout)
    first = attempts[0]
    try:
        record = label(case, *attempts)
    except ValueError as error:
        tails = "\n".join(log[-400:] for log, _ in attempts)
        print(f"LEFT OUT {case['id']}: {error}\n{tails}", flush=True)
        return None
    last_line = first[0].strip().rpartition("\n")[2][-120:]
    result = "passing" if passing(record) else "permanent"
    print(f"{result} {case['kind']}.{case['id']} [{first[1]}] {last_line}", flush=True)
    return record


def record(number, ids, jobs):
    """Record a round, or some of its cases, and give the command's exit code."""
    cases = read_round(number)
    if unknown := set(ids) - cases.keys():
        sys.exit(f"round {number} has no case {min(unknown)}")
    ids = ids or list(cases)
    with ThreadPoolExecutor(jobs) as pool:
        fresh = dict(zip(ids, pool.map(run, [cases[name] for name in ids]), strict=True))
    earlier = load(number) if number in recorded_rounds() else []
    records = {case["id"]: case for case in earlier} | fresh
    save(number, [records[name] for name in cases if records.get(name)])
    return int(None in fresh.values())
