#!/bin/bash
# NOT TESTED on a Slurm cluster. The tests only set Slurm's variables for two local processes.
#
#   sbatch deploy/train.sbatch env=orbitwars run_dir=SHARED_DISK/orbitwars
#
# Submit it from a checkout that every node sees. The same command resumes the run.
#SBATCH --job-name=rtsjax
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300

# One task for each GPU; --gpus-per-task=1 does as well as --gpus-per-node.
# SIGTERM, five minutes before the limit, makes them save and stop.
exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" .venv/bin/python -m rtsjax.train "$@"
