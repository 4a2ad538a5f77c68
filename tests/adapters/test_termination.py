"""Findings in a termination message."""

import attrs

from failclass import Evidence, Failure, Scanner
from failclass.adapters._termination import pack, unpack

FINDINGS = Scanner().finish(Failure(log="NameError: name 'a' is not defined", exit_code=1, rank=0))


def test_small_findings_come_back_whole():
    assert unpack(pack([FINDINGS])) == [FINDINGS]


def test_the_most_that_one_log_can_give_fits_4_kb():
    long = "\N{SNOWMAN}" * 240
    place = Evidence(text=long, source="s" * 120, line=10**9, rank=16383, frame="f" * 120)
    finding = attrs.evolve(
        FINDINGS.found[0], evidence=place, doubt=long, unproved=long, ended=1.8e9
    )
    most = attrs.evolve(FINDINGS, found=(finding,) * 10, last_words=place, warnings=(long,) * 4)
    message = pack([most])
    (read,) = unpack(message)
    assert len(message.encode()) <= 4096
    assert len(read.found) == 10 and read.last_words
    assert all(one.doubt and one.unproved for one in read.found)
