"""Is a line in the platform's words about this attempt? A job may print another job's."""

from __future__ import annotations

from .._match.hits import Hit
from .._match.process_scan import Scanned
from .._match.rulebook import Tier
from .._read.launchers import sign_in
from .._values import Category, Standing, Verdict
from .ending import Ending
from .errors import AT_ONCE, NO_EFFECT_OF_A_STOP, Company, Judgement

_SOME_OUTPUT = 2  # Rows.


def judge_notice(hit: Hit, company: Company, scanned: Scanned, ending: Ending) -> Judgement | None:
    if hit.row in scanned.reason_rows:
        return None
    failures = [o for o in company.later if o.entry.tier is not Tier.STATED and not o.quoted]
    own = [other for other in failures if _is_the_jobs_own(other, hit)]
    from_launcher = sign_in(hit.match.line.text) is not None
    worked = company.went_on or hit.after.steps > 0 or scanned.outline.worked_after(hit.row)
    if any(worked or not (from_launcher and _follows_at_once(o, hit, company)) for o in own):
        return Standing.DOUBTFUL, "the job then died of an error of its own"

    died_otherwise = any(o.uncaught and o.entry.tier is Tier.CAUSE for o in failures)
    if worked and died_otherwise:
        return Standing.DOUBTFUL, "the job went on after it, and died of something else"
    felt_it = any(_is_a_stop(other) for other in failures)
    ran_on = (
        worked or _output_before(failures[0] if failures else None, hit, company) >= _SOME_OUTPUT
    )
    last_word = felt_it or not (ran_on and (failures or ending.by_itself))
    if hit.entry.verdict is Verdict.ABORT:
        unexplained = any(other.entry.rule.category in NO_EFFECT_OF_A_STOP for other in failures)
        if not last_word or (not felt_it and (unexplained or ending.crashed)):
            return Standing.DOUBTFUL, "the job went on after it, so it may be another job's"
    elif hit.entry.is_preemption:
        logged_by_the_job = hit.match.line.syntax.quiet and not from_launcher
        if own or not last_word or logged_by_the_job:
            return Standing.UNCONFIRMED, "only the log says so, and the job may have printed it"
    return None


def _is_the_jobs_own(error: Hit, notice: Hit) -> bool:
    memory = Category.MEMORY is error.entry.rule.category is not notice.entry.rule.category
    return (error.entry.aborts_as_a_bug or memory) and not error.entry.is_symptom


def _is_a_stop(hit: Hit) -> bool:
    """Whether it shows that a signal or an interrupt reached the process."""
    entry = hit.entry
    signal = entry.rule.category is Category.UNKNOWN and not entry.types and not entry.is_wrapper
    return signal or entry.rule.category is Category.CANCELLED


def _follows_at_once(error: Hit, notice: Hit, company: Company) -> bool:
    """A signal's handler may fail, most of all on a value that is not there yet."""
    plain = error.entry.is_bug and not error.entry.rule.depends_on_value
    return _output_before(error, notice, company) < (_SOME_OUTPUT if plain else 2 * AT_ONCE)


def _output_before(error: Hit | None, notice: Hit, company: Company) -> int:
    """Give the longest run of rows after the notice, which often comes as several lines."""
    lines = [o for o in company.later if not o.raised and (error is None or o.row < error.row)]
    return max(each.after.rows_to_next for each in (notice, *lines))
