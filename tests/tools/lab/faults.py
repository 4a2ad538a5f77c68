"""What can go wrong around a job. Each fault holds while it yields, and is then undone."""

import contextlib
import os
import resource
import signal
import subprocess
from collections import namedtuple
from pathlib import Path

import psutil

Service = namedtuple("Service", "start stop")
PG_CTL = "setpriv --reuid nobody $(pg_config --bindir)/pg_ctl -s -D /srv/tmp/db"
SERVICES = {
    "redis": Service(
        "redis-server --bind 127.0.0.1 --save '' --daemonize yes;"
        "timeout 60 sh -c 'until redis-cli ping; do sleep 0.1; done'",
        "redis-cli shutdown nosave",
    ),
    "postgres": Service(
        f"[ -d /srv/tmp/db ] || {PG_CTL} init -o '-U postgres -A trust --no-sync';"
        f"{PG_CTL} -l /srv/tmp/db.log -o '-k /srv/tmp -h 127.0.0.1' start",
        f"{PG_CTL} stop -m fast",
    ),
}
FAULTS = {}
ON_A_PROCESS = {"send", "starve"}


def shell(command):
    subprocess.run(["bash", "-ec", command], check=True, stdout=subprocess.DEVNULL)


def fault(function):
    FAULTS[function.__name__] = contextlib.contextmanager(function)


def victim(host, who):
    """The job's first process, or for "worker" the last one that it started."""
    job = psutil.Process(host.job.pid)
    return max(job.children(recursive=True), key=lambda p: p.pid) if who == "worker" else job


@fault
def http(host, mode, good_answers="0"):
    """The server misbehaves, after so many good answers. server.py lists the modes."""
    host.server.mode, host.server.good_answers = mode, int(good_answers)
    yield
    host.server.mode = None


@fault
def refuse(host):
    """Nothing listens on the server's port."""
    host.server.stop()
    yield
    host.server.start()


@fault
def dns(host):
    """The server's name, store.test, does not resolve."""
    hosts = Path("/etc/hosts")
    whole = hosts.read_text()
    hosts.write_text(whole.replace("store.test", "other.test"))
    yield
    hosts.write_text(whole)


@fault
def down(host):
    """The case's service is shut down."""
    service = SERVICES[host.case["service"]]
    shell(service.stop)
    yield
    shell(service.start)


@fault
def unfinished(host, path, share, rest="absent"):
    """A writer has got only so far with a file. If it reserved the space, the rest is "zeros"."""
    whole = Path(path).read_bytes()
    part = whole[: int(len(whole) * float(share))]
    Path(path).write_bytes(part.ljust(len(whole), b"\0") if rest == "zeros" else part)
    yield
    Path(path).write_bytes(whole)


@fault
def away(host, path):
    """A file or folder is gone for a while, as when it is being replaced."""
    os.rename(path, f"{path}.away")
    yield
    os.rename(f"{path}.away", path)


@fault
def send(host, name, who="job"):
    """A process gets a signal: KILL, TERM, or STOP to starve it of time."""
    process = victim(host, who)
    process.send_signal(signal.Signals[f"SIG{name}"])
    yield
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()


@fault
def starve(host, what, who="job"):
    """A running process can get hardly any more "memory", or no more "files"."""
    process = victim(host, who)
    if what == "memory":
        process.rlimit(resource.RLIMIT_AS, (process.memory_info().vms + 2**22,) * 2)
    else:
        process.rlimit(resource.RLIMIT_NOFILE, (3, 3))
    yield


@fault
def full(host, folder):
    """Someone else fills "scratch" or "/dev/shm", both private to this host."""
    shell(f"mount -o remount,size=32m {folder}; cat /dev/zero > {folder}/other 2>&- || true")
    yield
    os.remove(f"{folder}/other")


@fault
def neighbour(host, code):
    """Another Python process runs this, and keeps what it took: a port, or a lock."""
    program = f"{code}\nprint(flush=True)\nimport signal\nsignal.pause()"
    with subprocess.Popen(["python", "-c", program], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield
        finally:
            process.kill()


@fault
def change(host, do, undo="true"):
    """Anything else, as two shell commands."""
    shell(do)
    yield
    shell(undo)
