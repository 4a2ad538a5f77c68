"""Measure speed and memory, each figure beside its baseline.

Run it by hand, on an idle machine: python tests/tools/benchmark.py FOLDER_OF_LOGS
"""

import argparse
import os
import random
import re
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from failclass import Failure, Scanner, classify
from failclass._config.catalog import catalog
from failclass._matching.rulebook import rulebook

MB = 1_000_000
FRAMES = "".join(
    f'  File "/opt/venv/lib/python3.12/site-packages/torch/nn/{name}.py", line 17, in {name}\n'
    f"    return self.{name}(hidden, mask)\n"
    for name in ("train", "fit", "advance", "forward", "attend", "project", "reduce")
)
STACK = f'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n{FRAMES}'
BUG = f"{STACK}TypeError: unsupported operand type(s) for *: 'NoneType' and 'int'\n"
rng = random.Random(0)


def best_of(work, times=3):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(times))


def cold(logs):
    """Time classifying each log with nothing learnt from an earlier round."""

    def once():
        rulebook.cache_clear()
        sys.modules["failclass._logs.line_syntax"]._cached.cache_clear()
        classify(Failure(log=BUG))
        return best_of(lambda: [classify(Failure(log=log)) for log in logs], 1)

    return min(once() for _ in range(3))


def naive_speed(logs):
    """Give the MB/s of trying each catalog regex on each line."""
    regexes = [re.compile(source) for rule in catalog().rules for source in rule.pattern]
    lines = [line for log in logs for line in log.decode(errors="replace").splitlines()]
    seconds = best_of(lambda: [r for line in lines for r in regexes if r.search(line)], 1)
    return sum(map(len, logs)) / MB / seconds


def throughput(name, logs, sample=None):
    size = sum(map(len, logs)) / MB
    speed, baseline = size / cold(logs), naive_speed([logs[0][:sample]] if sample else logs)
    print(f"{name:34}{speed:7.1f} MB/s   baseline {baseline:.2f} MB/s ({speed / baseline:.0f}x)")


def lines_of(size, line):
    parts, total = [], 0
    while total < size:
        parts.append(line(len(parts)))
        total += len(parts[-1])
    return "".join(parts).encode()


def training_line(step):
    return (
        f"2026-03-01 10:{step // 60 % 60:02}:{step % 60:02},{step % 997:03} INFO [rank{step % 8}] "
        f"step {step} loss {rng.random():.4f} lr {rng.random() / 1e3:.2e} tokens/s {step % 9973}\n"
    )


def novel_line(_):
    words = ("".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(14))
    return " ".join(words) + "\n"


def warning_line(step):
    return (
        f"[rank{step % 512}]:[W301 10:00:00.{step:09} TCPStore.cpp:125] [c10d] recvValue failed on "
        f"SocketImpl(fd={step % 200}, addr=[10.0.0.{step % 250}]:4480): Connection reset by peer\n"
    )


def symptom_line(step):
    return (
        f"gpu-{step % 64}:{step % 9973}:{step % 997} [{step % 8}] net_ib.cc:1238 NCCL WARN "
        f"NET/IB : Got completion from peer 10.0.0.{step % 250}<4480> with status=12\n"
    )


def traceback_lines(step):
    return f"{STACK}ConnectionResetError: [Errno 104] Connection reset by peer {step}\n"


def rank_log(rank, culprit):
    pod = "train-" + "".join(rng.choices(string.ascii_lowercase + string.digits, k=5))
    address = f"10.{rank % 250}.{rank // 250}.7"
    start = (
        f"INFO pod {pod} pid {rng.randrange(99999)} at {address} comm 0x{rng.getrandbits(48):x}\n"
    )
    error = f"{STACK}RuntimeError: [pair.cc:553] Connection closed by peer [{address}]:{rank}\n"
    end = "".join(f"[rank{rank}]: {line}\n" for line in (BUG if culprit else error).splitlines())
    log = start + lines_of(4000 - len(start + end), training_line).decode() + end
    return Failure(log=log, rank=rank, host=pod, exit_code=1)


def many_ranks(ranks):
    failures = [rank_log(rank, rank == ranks // 3) for rank in range(ranks)]
    assert classify(failures).evidence.rank == ranks // 3
    return best_of(lambda: classify(failures))


def peak_memory(arguments, **options):
    """Give the command line's peak resident size in MB, and what it printed."""
    script = (
        "import sys; from failclass._cli import main; main(sys.argv[1:]); "
        "print([l for l in open('/proc/self/status') if 'VmHWM' in l][0].split()[1])"
    )
    command = [sys.executable, "-c", script, "classify", *arguments]
    output = subprocess.check_output(command, text=True, **options)
    return int(output.split()[-1]) / 1000, output


def gigabyte():
    filler = lines_of(20 * MB, novel_line)
    with tempfile.NamedTemporaryFile() as file:
        for part in range(50):
            file.write(filler + (BUG.encode() if part == 20 else b""))
        file.flush()
        from_file, output = peak_memory([file.name])
        with subprocess.Popen(["cat", file.name], stdout=subprocess.PIPE) as cat:
            from_pipe, piped = peak_memory(["-"], stdin=cat.stdout)
    assert "TypeError" in output and "TypeError" in piped
    empty = peak_memory([])[0]
    print(
        f"{'1 GB, file and pipe':34}{from_file:4.0f}, {from_pipe:.0f} MB    no log {empty:.0f} MB"
    )


def one_failure():
    try:
        len(None)
    except TypeError as error:
        caught = error
    naive = len(BUG) / 1000 / naive_speed([BUG.encode()] * 20)
    for name, failure in (("one exception", caught), ("a 1 KB traceback", Failure(log=BUG))):
        each = best_of(lambda failure=failure: [classify(failure) for _ in range(1000)])
        print(f"{name:34}{each:7.2f} ms     baseline on the traceback {naive:.1f} ms")


def start_up():
    # An installed package has its bytecode; a checkout may be told to write none.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}

    def timed(code):
        script = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
        return 1000 * float(
            subprocess.check_output([sys.executable, "-c", script], env=environment)
        )

    toml = "tomllib" if sys.version_info >= (3, 11) else "tomli"
    first = f"import failclass; failclass.classify(failclass.Failure(log={BUG!r}))"
    pairs = [(timed(first), timed(f"import attrs, regex, {toml}")) for _ in range(15)]
    ours, theirs = map(min, zip(*pairs, strict=True))
    print(
        f"{'import and first verdict':34}{ours:7.0f} ms     "
        f"imports {theirs:.0f} ms ({ours / theirs:.1f}x)"
    )


def scaling():
    small, large = many_ranks(1638), many_ranks(16384)
    print(f"{'16,384 ranks':34}{large:7.1f} s      a tenth {small:.2f} s ({large / small:.1f}x)")
    block = lines_of(20 * MB, training_line)

    def scan(times):
        scanner = Scanner()
        for _ in range(times):
            scanner.feed(block)
        scanner.finish()

    small, large = best_of(lambda: scan(1)), best_of(lambda: scan(10))
    print(
        f"{'200 MB, streamed':34}{large:7.1f} s      a tenth {small:.2f} s ({large / small:.1f}x)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", help="run just the parts whose name has this word")
    options = parser.parse_args()
    logs = [path.read_bytes() for path in sorted(options.folder.iterdir()) if path.is_file()]

    def synthetic(name, size, line):
        return lambda: throughput(name, [lines_of(size * MB, line) + BUG.encode()], MB // 5)

    parts = {
        "folder": lambda: throughput(f"{len(logs)} logs in the folder", logs),
        "training": synthetic("200 MB training log", 200, training_line),
        "novel": synthetic("text that never repeats", 20, novel_line),
        "flood": synthetic("flood of matching warnings", 20, warning_line),
        "symptoms": synthetic("flood of matching symptoms", 20, symptom_line),
        "tracebacks": synthetic("flood of tracebacks", 20, traceback_lines),
        "single": one_failure,
        "scaling": scaling,
        "import": start_up,
        "memory": gigabyte,
    }
    for name, part in parts.items():
        if (options.only or "") in name:
            part()


if __name__ == "__main__":
    main()
