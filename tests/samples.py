"""Small logs, and short ways to classify them."""

from failclass import Failure, Policy, classify

BUG = "TypeError: unsupported operand type(s) for *: 'NoneType' and 'int'"
RESET = "RuntimeError: [pair.cc:553] Connection closed by peer [10.0.0.2]:4000"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
HANG = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)"
MISSING = "ModuleNotFoundError: No module named 'apex'"
TYPO = "NameError: name 'rate' is not defined"
FAIL_FAST = Policy(second_chance=False)
PREEMPTED = (
    "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T10:00:00 DUE TO PREEMPTION ***"
)


def traceback(error, entry="<module>", file="model.py"):
    return (
        "Traceback (most recent call last):\n"
        f'  File "train.py", line 30, in {entry}\n    fit()\n'
        f'  File "{file}", line 12, in step\n    return run(batch)\n           ^^^^^^^^^^\n'
        f"{error}\n"
    )


def steps(count, start=0):
    return "".join(
        f"step {step} loss {1 / (step + 1):.3f}\n" for step in range(start, start + count)
    )


def prefixed(prefix, log):
    return "".join(prefix + line for line in log.splitlines(keepends=True))


def fail_fast(failure, policy=None, history=None, **facts):
    """Classify with no second chance, so that the verdict shows whether a bug was proved."""
    policy = policy.extend(second_chance=False) if policy else FAIL_FAST
    return classify(failure, policy, history, **facts)


def decide(log=None, policy=None, **facts):
    return fail_fast(Failure(log=log, **facts), policy)


def outcome(decision):
    return f"{decision.verdict} {decision.category}"


def raised(error):
    try:
        raise error
    except BaseException as caught:
        return caught
