"""The third proof: will the error come back? One that depends on a value may have been chance.

Such an error is put on probation: one counted restart, and the same error again aborts. The rules
with the role `chance` hold the signs that show in the error itself.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

from .._logs.events import Handling
from .._logs.timeline import Timeline
from .._matching.hits import Hit
from .._matching.rulebook import Entry, Tier
from .._values import Category, Findings
from .proofs import JUST_BEFORE
from .ranking import Suspect

_LONG_STEPS = 100
_LONG_EPOCHS = 2
_LONG_SECONDS = 600
_STEPS_PAST = 10  # Ranks are never quite in step.
_OUTAGES = (Category.NETWORK, Category.STORAGE, Category.HARDWARE, Category.NUMERICS, Category.DATA)
_OTHERS_GOT_PAST = "other ranks got past the same point"


def note_signs_in_the_log(hits: Sequence[Hit], timeline: Timeline) -> None:
    errors = [hit for hit in hits if hit.entry.rule.depends_on_value and not hit.chance]
    signs = [hit for hit in hits if errors and _is_sign(hit)]
    for error in errors:
        for sign in signs:
            near = error.start - JUST_BEFORE <= sign.last_seen <= error.start
            if near and all(map(operator.eq, sign.point.stream, error.point.stream)):
                error.chance = describe_sign(sign.entry)
        if not error.chance and timeline.steps_of_all_since(error.point) >= _STEPS_PAST:
            error.chance = _OTHERS_GOT_PAST


def _is_sign(hit: Hit) -> bool:
    # What a peer died of is no outage: it may have died of this very error.
    peers = hit.entry.tier is Tier.SYMPTOM and hit.handling is Handling.UNCAUGHT
    outage = hit.entry.rule.category in _OUTAGES and not peers
    return (outage or hit.entry.tier is Tier.CHANCE) and hit.handling is not Handling.QUOTED


def describe_sign(entry: Entry) -> str:
    if entry.tier is Tier.CHANCE:
        return entry.rule.hint or f"rule {entry.rule.id} matched"
    return f"a {entry.rule.category} fault was reported just before it"


def chance_of(errors: Sequence[Suspect], sources: Sequence[Findings]) -> str | None:
    """Say what suggests chance. One error that will surely come back outweighs the rest."""
    if not all(error.entry.rule.depends_on_value for error in errors):
        return None
    steps = max(source.steps for source in sources)
    if sign := next((error.finding.chance for error in errors if error.finding.chance), None):
        return sign
    if steps >= _LONG_STEPS:
        return f"the job had already reached step {steps}"
    if (epochs := max(source.epochs for source in sources)) >= _LONG_EPOCHS:
        return f"the job had already reached epoch {epochs}"
    if (elapsed := max(source.elapsed for source in sources)) >= _LONG_SECONDS:
        return f"the job had already worked for {elapsed // 60} minutes"
    own = max(sources[error.source].steps for error in errors)
    finished = any(source.succeeded and source.rank is not None for source in sources)
    failed = not any(sources[error.source].succeeded for error in errors)
    return (
        _OTHERS_GOT_PAST if (own and steps >= own + _STEPS_PAST) or (finished and failed) else None
    )
