"""A gloo job whose last rank meets the next fault of its arguments on each attempt."""

import os
import re
import signal
import sys

import torch.distributed as dist
from torch.distributed.elastic.multiprocessing.errors import record

SIGNALS = {"kill": signal.SIGKILL, "preemption": signal.SIGKILL, "segfault": signal.SIGSEGV}


def meet(fault):
    if fault == "bug":
        print(lossess)  # noqa: F821
    if fault == "lookup":
        print({}["warmup"])
    if fault == "preemption":
        print("Received spot interruption notice", flush=True)
    os.kill(os.getpid(), SIGNALS[fault])


@record
def main():
    attempt = re.search(r"/try-(\d+)/", os.environ["TORCHELASTIC_ERROR_FILE"])
    faults = sys.argv[int(attempt[1]) if attempt else 1 :]
    dist.init_process_group("gloo")
    dist.barrier()
    if faults and dist.get_rank() == dist.get_world_size() - 1:
        meet(faults[0])
    dist.barrier()
    dist.destroy_process_group()


main()
