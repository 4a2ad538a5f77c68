"""A heuristic stays only with a realistic case whose life goes worse without it."""

import pytest
from samples import ECC, HANG, OOM, RESET, TYPO, steps, traceback

from failclass import Failure, classify
from failclass._blame import effects
from failclass._judge import standing
from failclass._read import tracebacks

BUSY = "RuntimeError: CUDA-capable device(s) is/are busy or unavailable"
UNSAVED = "RuntimeError: [enforce fail at inline_container.cc:595] . file write failed"
CANCEL = "slurmstepd: error: *** JOB 6 ON n1 CANCELLED AT 2026-01-01T10:00:00 ***\n"


def log(*errors, **facts):
    return Failure(log="".join(map(traceback, errors)), **facts)


def life(failures):
    """Give the first verdict, and the restarts until an abort."""
    decisions = [classify(failures)]
    while decisions[-1].verdict != "abort" and len(decisions) <= 20:
        decisions.append(classify(failures, None, decisions[-1].history))
    return decisions[0].verdict, len(decisions) - 1


# For each clause: an attempt, its life, and its life without the clause.
EFFECTS = {
    # Rank 1 fails its own check each time, and its peers lose it.
    "_lost_this_rank": (
        [log(RESET, rank=0), log("widget.Jam: stuck", rank=1)],
        ("count_and_retry", 2),
        ("count_and_retry", 5),
    ),
    # Rank 3 crashes on one sample each time, and the launcher kills the rest.
    "_fault_and_kill": (
        [Failure(exit_code=-9, rank=0, ended=100), Failure(exit_code=-11, rank=3, ended=101)],
        ("count_and_retry", 2),
        ("count_and_retry", 5),
    ),
    # Slurm records a preempted job's step as cancelled.
    "_stated_preemption": (
        [Failure(reason="PREEMPTED"), Failure(reason="CANCELLED")],
        ("retry", 20),
        ("count_and_retry", 5),
    ),
    # After a GPU's fault, a peer fills its memory with the work that piles up.
    "_ended_earlier": (
        [log(ECC, ended=100), log(OOM, ended=160)],
        ("retry", 15),
        ("count_and_retry", 2),
    ),
    # The other ranks of the node find the broken GPU unavailable.
    "_known_broken": ([log(ECC, rank=0), log(BUSY, rank=1)], ("retry", 15), ("count_and_retry", 5)),
    # The last checkpoint cannot be saved from a broken GPU.
    "_after_a_fault": ([log(ECC, UNSAVED)], ("retry", 15), ("count_and_retry", 5)),
    # A Ctrl-C cuts a checkpoint short.
    "_after_a_cancel": ([log("KeyboardInterrupt", UNSAVED)], ("abort", 0), ("count_and_retry", 5)),
}


@pytest.mark.parametrize("clause", effects.CLAUSES, ids=lambda clause: clause[0].__name__)
def test_each_clause_of_effects(clause, monkeypatch):
    failures, with_it, without_it = EFFECTS[clause[0].__name__]
    assert life(failures) == with_it
    monkeypatch.setattr(effects, "CLAUSES", [other for other in effects.CLAUSES if other != clause])
    assert life(failures) == without_it


@pytest.mark.parametrize(
    ("module", "name", "nothing", "text", "with_it", "without_it"),
    [
        (standing, "judge_notice", lambda *_: None, CANCEL + steps(3) + HANG, 5, 0),
        (tracebacks, "introduces_a_quote", lambda _: False, f"```\n{traceback(TYPO)}```\n", 1, 0),
        (tracebacks, "_undoubled", str, traceback("KeyErrorKeyError: : 'lr''lr'"), 1, 2),
    ],
    ids=["another job's cancel", "a fenced sample", "two ranks at one instant"],
)
def test_the_restarts_that_a_reading_decides(
    monkeypatch, module, name, nothing, text, with_it, without_it
):
    assert life([Failure(log=text, exit_code=1)])[1] == with_it
    monkeypatch.setattr(module, name, nothing)
    assert life([Failure(log=text, exit_code=1)])[1] == without_it
