"""One event gets one reading, in each form that its platform gives it."""

import pytest

from failclass import Failure, classify


@pytest.mark.parametrize("instance", ["", " GPU-I:05", " GPU-I:05 GPU-CI:00"])
@pytest.mark.parametrize(
    ("event", "category"),
    [
        ("95, pid=7, name=python, Uncontained: FBHUB. RST: Yes, D-RST: No", "hardware"),
        ("149, NETIR_LINK_EVT Fatal XC0 i0 Link 00", "hardware"),
        ("154, GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)", "hardware"),
        ("43, pid=11101, Ch 00000008", "crash"),
        ("63, pid=7, Row Remapper: New row marked", "unknown"),
    ],
)
def test_an_xid_under_mig(instance, event, category):
    log = f"NVRM: Xid (PCI:0000:01:00{instance}): {event}"
    assert classify(Failure(log=log)).category == category


@pytest.mark.parametrize("code", ["Server.SpotInstanceShutdown", "Server.SpotInstanceTermination"])
def test_ec2_takes_a_spot_instance_back(code):
    for failure in (Failure(reason=code), Failure(log=f'"Code": "{code}",')):
        decision = classify(failure)
        assert (decision.verdict, decision.category) == ("retry", "preemption")


@pytest.mark.parametrize(
    "failure",
    [
        Failure(exit_code=50006),
        Failure(log="GCP Batch task exited with VMRecreatedDuringExecution(50006)."),
        Failure(log="FAILED due to VM is recreated during task execution with exit code 50006."),
    ],
)
def test_google_batch_recreates_a_vm(failure):
    decision = classify(failure)
    assert (decision.verdict, decision.category) == ("retry", "hardware")
