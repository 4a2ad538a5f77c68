"""Tell an operator what to do, what else matched, and why it lost."""

from __future__ import annotations

from .._decision import Alternative
from .._match.rulebook import Entry, Tier
from .._values import Evidence, Standing
from .suspects import Suspect

_MAX_ALTERNATIVES = 10
_WHY_LOWER = {
    Tier.STATED: "your rule with first = true goes before the platform's word",
    Tier.USER: "the platform's word, and rules with first = true, go before your other rules",
    Tier.CAUSE: "the platform's word and your own rules go before the catalog's causes",
    Tier.FALLBACK: "an exception's type or an exit code says less than a known message",
    Tier.SYMPTOM: "it is a symptom: it shows that something died or hung, but not why",
}


def alternatives(
    suspects: list[Suspect], root: Suspect | None, effects: dict[int, str]
) -> tuple[Alternative, ...]:
    losers: dict[Entry, Suspect] = {}
    for suspect in suspects:
        if not root or suspect.entry is not root.entry:
            losers.setdefault(suspect.entry, suspect)
    return tuple(
        Alternative(
            rule=loser.entry.rule.id,
            evidence=loser.finding.evidence,
            why=effects.get(id(loser)) or loser.doubt or _why(loser, root),
        )
        for loser in list(losers.values())[:_MAX_ALTERNATIVES]
    )


def hint_for(root: Suspect | None, evidence: Evidence | None, doubted: Evidence | None) -> str:
    if root is None:
        return "Read the log. If it shows the cause, add a rule for it."
    place = (evidence.frame or "").rpartition(":")[0].rstrip(":") if evidence else ""
    hint = root.entry.rule.hint.replace("{frame}", place or "the place that raised the error")
    if doubted and root.entry.is_kill:
        return (
            f"If your launcher killed this process after the other error, pass stopped_for. {hint}"
        )
    return hint


def _why(loser: Suspect, root: Suspect | None) -> str:
    if root is None or loser.priority.standing is Standing.SURVIVED:
        return "it was only a warning, or the job survived it"
    if loser.priority.tier > root.priority.tier:
        return _WHY_LOWER[loser.priority.tier]
    if loser.priority.standing > root.priority.standing:
        return "it names no cause"
    if loser.priority > root.priority:
        return "an earlier rule of yours matched"
    return "it agrees" if loser.verdict is root.verdict else "the more careful verdict wins"
