"""Run one case on a private host: an attempt under its fault (two, if it lasts), then a restart.

Takes the case as JSON, and prints the attempts' logs and exit codes as JSON.
"""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from .faults import FAULTS, ON_A_PROCESS, SERVICES, shell
from .server import Server

JOB = Path("/srv/job")
TIME_LIMIT = 180
LANGUAGES = {  # The program's file, and the command that runs it.
    "py": ("main.py", "exec python main.py"),
    "sh": ("job.sh", "exec bash job.sh"),
    "c": ("solver.c", "cc -o solver solver.c -lm && exec ./solver"),
    "cpp": ("sim.cpp", "c++ -o sim sim.cpp && exec ./sim"),
    "f90": ("model.f90", "gfortran -g -fcheck=all -o model model.f90 && exec ./model"),
    "java": ("Main.java", "exec java -XX:TieredStopAtLevel=1 -XX:-UsePerfData Main.java"),
    "r": ("analysis.R", "exec Rscript analysis.R"),
    "pl": ("pipeline.pl", "exec perl pipeline.pl"),
    "js": ("index.js", "exec node index.js"),
}
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin",
    "HOME": "/srv/home",
    "TMPDIR": "/srv/tmp",
    "LANG": "C.UTF-8",
    "PYTHONUNBUFFERED": "1",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:8000",
    "AWS_MAX_ATTEMPTS": "2",
    "HF_ENDPOINT": "http://127.0.0.1:8000",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",
    "HF_DATASETS_OFFLINE": "1",
    "PGHOST": "127.0.0.1",
    "PGUSER": "postgres",
}


class Host:
    """What a fault can reach: the file server, and the job's process once it has started."""

    def __init__(self, case):
        self.case, self.server, self.job = case, Server(JOB / "www"), None
        language = next(key for key in LANGUAGES if key in case)
        name, command = LANGUAGES[language]
        if "ranks" in case:
            command = f"exec torchrun --nproc-per-node {case['ranks']} {name}"
        self.command = case.get("run", f"{command} {case.get('args', '')}")
        for path, text in {name: case["start"] + case[language], **case.get("files", {})}.items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(text)
        if "service" in case:
            shell(SERVICES[case["service"]].start)
        shell(f"python -c {shlex.quote(case['prepare'])}" if "prepare" in case else "true")
        shell(case.get("setup", "true"))

    def attempts(self):
        """Run all of the case's attempts, and give the log and exit code of each."""
        fault = self.case.get("fault")
        if "lasts" not in self.case:
            return [self.attempt(fault), self.attempt(fault if self.case.get("lasting") else None)]
        if fault.split()[0] in ON_A_PROCESS:  # It ends with its victim, so it must strike again.
            faulty = [self.attempt(fault), self.attempt(fault)]
        else:
            with contextlib.ExitStack() as held:
                faulty = [self.attempt(fault, held), self.attempt(None)]
        return [*faulty, self.attempt(None)]

    def attempt(self, fault, held=None):
        """Run the job to its end. The fault starts first, or when the job prints `when`.

        It is undone when the job ends, or else when the ExitStack `held` is closed.
        """
        log, cue = Path("/srv/attempt.log"), self.case.get("when", "").encode()
        deadline = time.monotonic() + TIME_LIMIT
        with contextlib.ExitStack() as stack:
            output, self.job = stack.enter_context(log.open("wb")), None
            while self.job is None or self.job.poll() is None:
                if fault and cue in log.read_bytes():
                    name, *arguments = shlex.split(fault)
                    (held or stack).enter_context(FAULTS[name](self, *arguments))
                    fault = None
                self.job = self.job or subprocess.Popen(
                    ["bash", "-c", self.command],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
                if time.monotonic() > deadline:
                    sys.exit(f"The job did not end:\n{log.read_text(errors='replace')}")
                time.sleep(0.02)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.job.pid, signal.SIGKILL)  # As a scheduler clears up after a job.
        text = log.read_bytes().decode(errors="replace")
        text = text.replace(sys.prefix, "/opt/venv").replace(sys.base_prefix, "/usr/local")
        return text, self.job.returncode


def move_in():
    """Give the job neutral paths, a clean environment, and no name server to ask but loopback."""
    if socket.gethostname() != "node0" or os.getppid() != 1:
        sys.exit("This mounts file systems, so it runs only under tests/launchers/isolate.sh.")
    os.environ.clear()
    os.environ.update(ENVIRONMENT)
    shell(
        "mount -t tmpfs tmpfs /srv; mount -t tmpfs tmpfs /dev/shm;"
        f"mkdir -m 777 -p {JOB}/www {JOB}/scratch $HOME $TMPDIR;"
        f"mount -t tmpfs -o size=32m tmpfs {JOB}/scratch;"
        "echo nameserver 127.0.0.1 > /srv/resolv.conf;"
        "mount --bind /srv/resolv.conf /etc/resolv.conf;"
        "echo 127.0.0.1 store.test >> /etc/hosts"
    )
    os.chdir(JOB)
    # A shell starts background commands with these ignored, and the job would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)


if __name__ == "__main__":
    case = json.loads(sys.argv[1])
    move_in()
    print(json.dumps(Host(case).attempts()))
