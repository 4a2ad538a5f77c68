import signal

import pytest


@pytest.fixture(scope="session", autouse=True)
def children_get_every_signal():
    """Under `nohup` or `&` these are ignored. Children inherit that, but not a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
