"""The bystander law: text that a job prints and outlives never makes the verdict stronger."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator

import attrs
from hypothesis import strategies as st

from .._catalog import catalog
from .._classify import classify
from .._failure import Failure
from .._match.rulebook import book_of, verdict_of
from .._policy import Policy
from .._values import Basis, Verdict
from ._samples import examples, own_rules, traceback_of
from ._search import Case, Trial

_STEPS = "".join(f"step {step} loss 0.{step}\n" for step in range(1, 60))
_CHATTER = "rollout done, reward 0.5\n" * 150


def _each_line(form: str) -> Callable[[str], str]:
    return lambda text: "".join(form.format(line) + "\n" for line in text.splitlines())


FORMS: dict[str, Callable[[str], str]] = {
    "a sample": _each_line("response: {}"),
    "a logged sample": _each_line("2026-01-02 03:04:05 INFO [rank0] generated_text[3] = {}"),
    "a JSON field": lambda text: json.dumps({"id": 7, "observation": text, "reward": 0}) + "\n",
    "a printed dict": lambda text: f"{ {'retry_on': [text], 'lr': 0.1} }\n",
    "a config dump": _each_line("  retry_on ........ {}"),
    "a YAML dump": _each_line("  ignore_if: {}"),
    "a shell trace": _each_line("+ grep -q '{}' previous.log"),
    "a test's name": _each_line("tests/test_job.py::test_restart[{}] PASSED"),
    "a warning, then steps": lambda text: _each_line("WARNING {}")(text) + _STEPS,
    "an error, then steps": lambda text: f"{text}\n{_STEPS}",
    "an error, then other output": lambda text: f"{text}\n{_CHATTER}",
}
ENDINGS = (
    Failure(exit_code=1),
    Failure(exit_code=-9),
    Failure(log="[Rank 0] Watchdog caught collective operation timeout", exit_code=-6),
    Failure(
        log=traceback_of("ConnectionResetError: [Errno 104] Connection reset by peer"), exit_code=1
    ),
    Failure(log=traceback_of("torch.OutOfMemoryError: CUDA out of memory."), exit_code=1),
    Failure(log=traceback_of("RuntimeError: CUDA error: uncorrectable ECC error encountered")),
    Failure(log=traceback_of("TypeError: 'NoneType' object is not subscriptable"), exit_code=1),
)


def strong_words(policy: Policy) -> list[str]:
    """Give the examples of the user's rules, and of the shipped rules that abort or retry free."""
    entries = (book_of(policy).by_id.get(rule.id) for rule in catalog().rules)
    strong = [e.rule for e in entries if e and verdict_of(e, policy) is not Verdict.COUNT_AND_RETRY]
    return [f.log for f in examples([*own_rules(policy), *strong]) if isinstance(f.log, str)]


def bystander(policy: Policy) -> Trial:
    """The law binds the catalog. A user's own rule does what it says, wherever its words stand."""

    def complaint(text: str, form: str, ending: Failure) -> str | None:
        log = FORMS[form](text) + str(ending.log or "")
        alone, got = classify(ending, policy), classify(attrs.evolve(ending, log=log), policy)
        entry = book_of(policy).by_id.get(got.rule or "")
        strong = got.verdict is not Verdict.COUNT_AND_RETRY and got.basis is Basis.CAUSE
        if strong and got.verdict is not alone.verdict and entry and entry.shipped:
            return f"the ending alone gives {alone.verdict}, but after this text it gives\n{got}"
        return None

    texts = strong_words(policy) or ["KeyError: 'lr'"]

    def sweep() -> Iterator[Case]:
        for text, form, ending in zip(texts, itertools.cycle(FORMS), itertools.cycle(ENDINGS)):
            yield {"text": text, "form": form, "ending": ending}

    cases = {
        "text": st.integers(0, len(texts) - 1).map(texts.__getitem__),
        "form": st.sampled_from(list(FORMS)),
        "ending": st.sampled_from(ENDINGS),
    }
    return Trial(complaint, st.fixed_dictionaries(cases), sweep())
