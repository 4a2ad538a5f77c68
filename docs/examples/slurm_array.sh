#!/bin/sh
#SBATCH --requeue
#SBATCH --open-mode=append
#
# An array whose tasks learn from each other, for a cluster with RequeueExit=210-211:
#
#     failclass fleet fleet --may-start sweep &&
#       sbatch --job-name=sweep --array=0-199%20 --exclude="$(failclass fleet fleet --bad-hosts)" \
#         slurm_array.sh python train.py
#
# The folder `fleet` must be on a disk that all nodes share. Arrays of one name are one group.

# Should the folder and its histories be lost, nothing else would end the restarts.
[ "${SLURM_RESTART_COUNT:-0}" -lt 500 ] || exit 93
exec failclass run --fleet fleet --job "$SLURM_JOB_ID" --group "$SLURM_JOB_NAME" -- \
  srun --kill-on-bad-exit --label "$@"
