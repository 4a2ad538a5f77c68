"""What an abort would have saved, as far as the input shows."""

from __future__ import annotations

import itertools

from .._values import Category
from .jobs import Attempt
from .replay import Outcome, until_abort

_CUT_SHORT = (Category.PREEMPTION, Category.HARDWARE)


def wasted(outcome: Outcome) -> list[Attempt] | None:
    """Give the attempts that ran in vain after the abort, or None if the input leaves it open."""
    steps = outcome.steps or []
    ran = until_abort(steps)
    later = [step for step in steps if step.attempt.number > ran[-1].attempt.number]
    if outcome.success or outcome.unproven or outcome.problems:
        return None
    if any(step.attempt.succeeded is None for step in later):
        return None
    if later and later[-1].decision.category in _CUT_SHORT:
        return None  # Left alone, that attempt might have finished.
    best = max(step.attempt.progress or 0 for step in ran)
    if any((step.attempt.progress or 0) > best for step in later):
        return None
    # Someone who changes the setup and submits again would do so after an abort too.
    setup = ran[-1].attempt.setup
    return list(itertools.takewhile(lambda a: a.setup == setup, (step.attempt for step in later)))
