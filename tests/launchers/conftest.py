import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
from scripted_job import APPS, EXAMPLES, STORIES, TIMEOUT


@pytest.fixture(scope="session", autouse=True)
def loopback_only():
    """Refuse to start a launcher anywhere that it could reach a network."""
    with open("/proc/net/route") as routes:
        routed = [line for line in routes.readlines()[1:] if not line.startswith("lo\t")]
    if routed or socket.gethostname() != "node0":
        pytest.fail("run these tests under tests/launchers/isolate.sh", pytrace=False)


@pytest.fixture(scope="module")
def importable():
    """Let this process and its children import the examples, the apps and the scripted job."""
    with pytest.MonkeyPatch.context() as patch:
        for folder in (EXAMPLES, APPS, Path(__file__).parent):
            patch.syspath_prepend(folder)
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield


@pytest.fixture(params=STORIES)
def story(request, importable):
    return STORIES[request.param]


@pytest.fixture(scope="session")
def server():
    @contextlib.contextmanager
    def serve(command, log, port=None):
        """Run a command in the background, and wait until it listens on the port, if any."""
        with open(log, "wb") as file:
            process = subprocess.Popen(command, stdout=file, stderr=file, cwd=log.parent)
        try:
            deadline = time.monotonic() + TIMEOUT
            while port and not listens(port):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield process
        finally:
            process.kill()
            process.wait()

    return serve


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
