"""From a launcher's own object to failures. Each goes by duck typing, and imports no launcher."""

from ._job_policy import job_policy, kubeflow_policy
from ._kubernetes import from_kubernetes
from ._process import from_process
from ._protocol import Adapter
from ._ray import from_ray
from ._slurm import from_slurm
from ._status import run_verdict
from ._submitit import from_submitit
from ._torch import from_dlrover, from_torch

__all__ = [
    "Adapter",
    "from_dlrover",
    "from_kubernetes",
    "from_process",
    "from_ray",
    "from_slurm",
    "from_submitit",
    "from_torch",
    "job_policy",
    "kubeflow_policy",
    "run_verdict",
]
