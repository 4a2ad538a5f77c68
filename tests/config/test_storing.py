"""Values stay as they were made, and open in other releases."""

import copy
import json
import pickle

import attrs
import pytest

from failclass import Failure, History, Policy, Rule, classify
from failclass._cli import fleet_folder
from failclass._storage import Picklable, Stored

POLICY = Policy(
    verdicts={"memory": "abort"},
    rules=[Rule(id="spot", category="preemption", labels={"queue": "spot"})],
)


@attrs.frozen(kw_only=True, getstate_setstate=False)
class Value(Stored):
    text: str


def test_a_pickle_opens_after_its_class_gains_fields(monkeypatch):
    stored = pickle.dumps(Value(text="a"))

    @attrs.frozen(kw_only=True, cache_hash=True, getstate_setstate=False)
    class Later(Stored):
        text: str
        size: int = 3
        names: tuple[str, ...] = attrs.field(factory=list, converter=tuple)

    monkeypatch.setitem(globals(), "Value", Later)
    assert {pickle.loads(stored)} == {Later(text="a", size=3, names=())}


def subclasses(kind):
    return [each for sub in kind.__subclasses__() for each in (sub, *subclasses(sub))]


def test_attrs_replaces_no_values_way_to_open():
    kinds = [kind for kind in subclasses(Picklable) if kind.__module__.startswith("failclass")]
    assert {Policy, Rule, History, Failure, fleet_folder.Snapshot} < set(kinds)
    assert [kind for kind in kinds if kind.__setstate__ is not Picklable.__setstate__] == []


@pytest.mark.parametrize(
    "policy", [POLICY, copy.deepcopy(POLICY), pickle.loads(pickle.dumps(POLICY))]
)
def test_a_policy_cannot_be_changed_through_its_tables(policy):
    for table in (policy.free_retries, policy.abort_after, policy.verdicts, policy.rules[0].labels):
        for change in (table.clear, table.popitem, table.update):
            with pytest.raises(TypeError, match="cannot be changed"):
                change()
        with pytest.raises(TypeError, match="cannot be changed"):
            table["other"] = 1
    assert policy == POLICY


def test_its_tables_still_serve_as_dicts():
    assert POLICY.verdicts == {"memory": "abort"} == json.loads(json.dumps(POLICY.verdicts))
    assert json.loads(json.dumps(attrs.asdict(POLICY)))["rules"][0]["labels"] == {"queue": ["spot"]}
    wider = attrs.evolve(POLICY, free_retries=POLICY.free_retries | {"other": 20})
    assert (wider.free_retries["other"], POLICY.free_retries["other"]) == (20, 10)


def test_a_history_with_a_later_releases_category_opens_whole():
    stored = classify(Failure()).history.to_dict()
    stored["tail"][0]["category"] = "quota"
    history = History.from_dict(stored)
    assert history.to_dict() == stored
    later = classify(Failure(), history=history).history
    assert (later.failures, [line.category for line in later.tail]) == (2, ["quota", "unknown"])
    assert "1. [counted] quota" in str(later)
