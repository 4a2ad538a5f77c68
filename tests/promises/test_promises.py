"""What users may rely on. Add to the files in promises/, but never change what is there."""

import ast
import importlib
import inspect
import json
import pickle
from pathlib import Path

import pytest
from samples import ECC

from failclass import (
    Decision,
    Failure,
    Findings,
    History,
    Policy,
    _cli,
    classify,
    integrations,
    load_policy,
)
from failclass._catalog import catalog
from failclass.files import read_error_files, read_history, read_termination_message

PROMISES = Path(__file__).parent
STORED = PROMISES / "format-1"


def public_surface():
    for name in ("failclass", "failclass.adapters", "failclass.files", "failclass.testing"):
        module = importlib.import_module(name)
        for public in module.__all__:
            yield from describe(f"{name}.{public}", getattr(module, public))
    yield from plug_ins()
    commands = _cli._parser()._subparsers._group_actions[0].choices
    for command, parser in commands.items():
        yield from (f"failclass {command} {flag}" for flag in parser._option_string_actions)
    yield from (f"rule {name}" for name in catalog().retired)
    yield from (f"rule {name}" for rule in catalog().rules for name in (rule.id, *rule.aliases))


def plug_ins():
    """Read from the source, since a plug-in cannot be imported without its host."""
    for path in Path(integrations.__file__).parent.glob("[a-z]*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, (ast.FunctionDef, ast.ClassDef)) and not node.name.startswith("_"):
                yield (name := f"failclass.integrations.{path.stem}.{node.name}")
                yield from (f"{name}({item.arg}) {at}" for at, item in enumerate(node.args.args))
                yield from (f"{name}({item.arg}) keyword" for item in node.args.kwonlyargs)


def describe(name, thing):
    yield name
    if inspect.isfunction(thing):
        for index, parameter in enumerate(inspect.signature(thing).parameters.values()):
            place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else index
            yield f"{name}({parameter.name}) {place}"
    elif hasattr(thing, "__members__"):
        yield from (f"{name}.{member.name} = {member.value}" for member in thing)
        yield from (f"{name}.{key}" for key, item in vars(thing).items() if type(item) is property)
    elif inspect.isclass(thing) and not issubclass(thing, Exception):
        yield from (f"{name}.{member}" for member in dir(thing) if not member.startswith("_"))


def test_the_public_surface_is_what_was_promised():
    assert sorted(public_surface()) == (PROMISES / "names.txt").read_text().splitlines()


def holds_all(data, stored):
    """Whether nothing stored was lost. A later release may add fields."""
    if isinstance(stored, dict):
        return all(holds_all(data[key], item) for key, item in stored.items() if key != "format")
    if isinstance(stored, list):
        return len(data) == len(stored) and all(map(holds_all, data, stored))
    return data == stored


@pytest.mark.parametrize("kind", [Decision, Failure, Findings, Policy])
def test_stored_values_open_whole_even_with_later_fields(kind):
    stored = json.loads((STORED / f"{kind.__name__.lower()}.json").read_text())
    assert holds_all(kind.from_dict({**stored, "added_later": 1}).to_dict(), stored)


def test_a_stored_history_keeps_its_budget():
    history = read_history(STORED / "history.json")
    assert holds_all(history.to_dict(), json.loads((STORED / "history.json").read_text()))
    assert classify(Failure(), Policy(max_failures=2), history).verdict == "abort"
    assert classify(Failure(log=ECC), None, history).exclude_hosts == ("gpu-7",)


def test_a_stored_policy_and_its_pattern_file_open():
    policy = load_policy(STORED / "policy.toml")
    stored = json.loads((STORED / "policy.json").read_text())
    del stored["abort_after"]["time_limit"]  # The file leaves it to the default.
    assert holds_all(policy.to_dict(), stored)


def test_a_stored_policy_may_name_what_has_been_retired():
    rule = {
        "id": "acme.stale",
        "role": "chance",
        "pattern": ["stale index"],
        "hint": "it was stale",
    }
    stored = {"format": 1, "rules": [rule], "disable": ["chance.reading", "chance.nan"]}
    policy = Policy.from_dict(stored)
    assert holds_all(policy.to_dict(), stored)
    assert classify(Failure(log="stale index\nKeyError: 1"), policy).basis == "second_chance"


def test_a_stored_error_file_opens():
    decision = classify(read_error_files(STORED))
    assert (decision.category, decision.evidence.rank, decision.warnings) == ("storage", 3, ())


def test_a_stored_termination_message_opens():
    sources = read_termination_message((STORED / "termination.json").read_text())
    assert classify(sources).rule == "hardware.ecc"


def unpickled(name):
    return pickle.loads((STORED / "pickles" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("kind", [Decision, Failure, Findings, History, Policy])
def test_a_released_pickle_opens_whole(kind):
    name = kind.__name__.lower()
    expected = kind.from_dict(json.loads((STORED / f"{name}.json").read_text()))
    value = unpickled(name)
    assert (value, hash(value), value.to_dict()) == (expected, hash(expected), expected.to_dict())


def test_released_pickles_still_work():
    others = unpickled("others")
    assert classify(others["exception"]).category == "storage"
    assert others["error"].faults == ("max_failures: expected a whole number",)
    assert "network.peer-lost" in others["alternatives"].explain()
    policy = Policy(rules=[others["shipped_rule"]], catalog=False)
    assert classify(Failure(log=ECC), policy).rule == "hardware.ecc"
    assert classify(Failure(), unpickled("policy"), unpickled("history")).history.attempts > 1


@pytest.mark.parametrize("kind", [Decision, Findings, History, Policy])
def test_what_was_stored_with_signs_of_chance_opens_whole(kind):
    stored = json.loads((STORED / "with-chance.json").read_text())[kind.__name__]
    pickled = unpickled("with-chance")[kind.__name__]
    assert holds_all(kind.from_dict(stored).to_dict(), stored)
    assert pickled == kind.from_dict(stored)


def test_a_job_that_was_given_its_second_chance_goes_on_with_its_budget():
    stored = unpickled("with-chance")
    decision = classify(Failure(log="KeyError: 'a'"), stored["Policy"], stored["History"])
    assert (decision.history.attempts, decision.failures_left) == (2, 1)
