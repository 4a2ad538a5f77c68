"""The fleet's laws hold, and a broken fleet or policy fails each."""

import os

import pytest

from failclass import Policy
from failclass._decide.terms import Kind
from failclass._fleet import advice, fleet, hosts
from failclass.testing import check_fleet

SCALE = int(os.environ.get("FAILCLASS_EXAMPLES_SCALE", 1))
POLICIES = [
    Policy(),
    Policy(max_failures=1, backoff=0, second_chance=False, verdicts={"hardware": "abort"}),
]


@pytest.mark.parametrize("policy", POLICIES, ids=["shipped", "strict"])
def test_the_laws_hold(policy):
    check_fleet(policy, examples=15 * SCALE)


@pytest.mark.parametrize(
    ("law", "owner", "name", "damage"),
    [
        ("ending", advice, "_MOST_FREE", 10**6),
        ("lone", advice.Advice, "group_has_worked", True),
        ("never_free", advice, "kind_of", lambda case: Kind.FAULT),
        ("few_excluded", hosts, "_MOST_BANNED", 1),
        ("few_excluded", hosts, "_LONGEST_BAN", 10**9),
        ("storable", fleet.Fleet, "to_dict", lambda _: {"memory": {}}),
    ],
)
def test_a_broken_fleet_fails(monkeypatch, law, owner, name, damage):
    monkeypatch.setattr(owner, name, damage)
    with pytest.raises(AssertionError, match=f"the law '{law}' is broken"):
        check_fleet(Policy(), laws=law, examples=1)


def test_a_policy_with_no_budget_fails_unless_it_waives_bounded():
    with pytest.raises(AssertionError, match="'ending' is broken"):
        check_fleet(Policy(max_failures=None), laws="ending")
    check_fleet(Policy(max_failures=None, waive=["bounded"]), laws="ending")
