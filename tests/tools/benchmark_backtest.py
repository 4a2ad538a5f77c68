"""Time `failclass backtest` on many logs, and take the peak memory of its largest process.

Run it by hand, on an idle Linux machine: python tests/tools/benchmark_backtest.py [COUNT...]
Each log is lines of training progress, then one of the captured failures in tests/fixtures.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CAPTURED = Path(__file__).parents[1] / "fixtures/captured.jsonl"


def write_logs(folder, count, steps):
    """Write the logs, and a manifest in which they are two attempts each of interleaved jobs."""
    rng, size = random.Random(0), 0
    endings = [json.loads(line) for line in CAPTURED.read_text("utf-8").splitlines()]
    (folder / "logs").mkdir()
    with open(folder / "jobs.jsonl", "w") as manifest:
        for number in range(count):
            ending, name = rng.choice(endings), f"logs/{number}.log"
            work = "".join(f"INFO step {step} loss {rng.random():.4f}\n" for step in range(steps))
            size += (folder / name).write_bytes((work + ending["log"]).encode())
            attempt, job = divmod(number, (count + 1) // 2)
            line = {"job": job, "attempt": attempt, "log": name, "exit_code": ending["exit_code"]}
            print(json.dumps({**line, "succeeded": False, "runtime": 60, "gpus": 8}), file=manifest)
    return size


def measure(jobs, path, *flags):
    start = time.perf_counter()
    command = [sys.executable, "-m", "failclass", "backtest", path, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        report = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    assert report.startswith(f"{jobs:,} jobs") and "Problems" not in report, report
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 10_000])
    parser.add_argument("--steps", type=int, default=2000, help="lines of progress in each log")
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    print("| logs | size | input | workers | time | logs a second | largest process |")
    print("| --- " * 7 + "|")
    for count in options.counts:
        with tempfile.TemporaryDirectory() as folder:
            size = write_logs(Path(folder), count, options.steps)
            for kind, workers in (("folder", 1), ("folder", cores), ("manifest", cores)):
                path = Path(folder, "logs" if kind == "folder" else "jobs.jsonl")
                jobs = count if kind == "folder" else (count + 1) // 2
                seconds, peak = measure(jobs, path, f"--workers={workers}")
                print(
                    f"| {count:,} | {size / 1e6:,.0f} MB | {kind} | {workers} | {seconds:.1f} s "
                    f"| {count / seconds:,.0f} | {peak:.0f} MiB |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
