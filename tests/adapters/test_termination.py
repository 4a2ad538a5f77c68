"""Findings in a termination message."""

import attrs
import pytest
from samples import ECC

from failclass import Evidence, Failure, Scanner, classify
from failclass._termination import pack, unpack
from failclass._values import Standing
from failclass.files import read_termination_message

FINDINGS = Scanner().finish(Failure(log="NameError: name 'a' is not defined", exit_code=1, rank=0))


def test_small_findings_come_back_whole():
    assert unpack(pack([FINDINGS])) == [FINDINGS]


def test_the_most_that_one_log_can_give_fits_4_kb():
    long = "\N{SNOWMAN}" * 240
    place = Evidence(text=long, source="s" * 120, line=10**9, rank=16383, frame="f" * 120)
    finding = attrs.evolve(FINDINGS.found[0], evidence=place, chance=long, ended=1.8e9)
    most = attrs.evolve(FINDINGS, found=(finding,) * 10, last_words=place, warnings=(long,) * 4)
    message = pack([most])
    (read,) = unpack(message)
    assert len(message.encode()) <= 4096
    assert len(read.found) == 10 and read.last_words
    assert all(one.standing is Standing.UNCONFIRMED for one in read.found)


def test_a_message_reads_back_as_it_was_written():
    assert read_termination_message(pack([FINDINGS])) == [FINDINGS]


@pytest.mark.parametrize("message", ["", "OOMKilled", '{"error": 1}', "[]"])
def test_another_programs_message_is_none(message):
    assert read_termination_message(message) is None


def test_a_message_that_was_cut_short_is_refused():
    with pytest.raises(ValueError, match="cut short"):
        read_termination_message(pack([FINDINGS])[:-9])


@pytest.mark.parametrize(
    ("named", "blamed"), [(None, "node-3"), ("box.local", "node-3"), ("peer", "peer")]
)
def test_the_node_stands_in_only_for_the_container_itself(named, blamed):
    message = pack([Scanner().finish(Failure(log=ECC, host=named))])
    sources = read_termination_message(message, Failure(host="node-3", rank=3), own_names=["box"])
    decision = classify(sources)
    assert (decision.exclude_hosts, decision.evidence.rank) == ((blamed,), 3)
