#!/bin/sh
#SBATCH --requeue
#SBATCH --open-mode=append
#
# For a cluster whose slurm.conf has RequeueExit=210-211:
#
#     sbatch --nodes=2 slurm_requeue_exit.sh python train.py
#
# failclass goes outside srun, so that it hears every task and decides once. Slurm cannot be told
# the delay, so the next run waits it out on its nodes, within its time limit.
exec failclass run --history "failclass-$SLURM_JOB_ID.json" -- \
  srun --kill-on-bad-exit --label "$@"
