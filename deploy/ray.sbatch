#!/bin/bash
# NOT TESTED on a Slurm cluster. It has run on one machine, with a stand-in for srun.
#
#   sbatch deploy/ray.sbatch env=orbitwars_kaggle algo=impala algo.games=1024 run_dir=runs/cluster
#
# One node learns on its GPU, and four more run the engines: see docs/cluster.md. Submit it from a
# checkout that every node sees. The same command resumes the run.
#SBATCH --job-name=rtsjax
#SBATCH --nodes=1 --gpus-per-node=1 --cpus-per-task=8 --time=24:00:00
#SBATCH --signal=B:TERM@300
#SBATCH hetjob
#SBATCH --nodes=4 --ntasks-per-node=1 --cpus-per-task=64 --time=24:00:00 --no-kill
set -euo pipefail

RAY_AUTH_TOKEN=$(.venv/bin/python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
host=$(hostname --ip-address | cut -d' ' -f1)
address=$host:6379

# The head offers no CPUs, so no engine takes the learner's. Slurm ends Ray with the job.
.venv/bin/ray start --head --node-ip-address="$host" --num-cpus=0 --include-dashboard=false
srun --het-group=1 --no-kill --kill-on-bad-exit=0 --wait=0 \
  bash -c ".venv/bin/ray start --address=$address --num-cpus=\$(nproc) --block" &

# The trainer counts the cluster's CPUs as it starts, so every node has to be there.
timeout 600 .venv/bin/python - "$address" "$SLURM_JOB_NUM_NODES_HET_GROUP_1" <<'PYTHON'
import sys, time, ray
ray.init(sys.argv[1])
while len(ray.nodes()) <= int(sys.argv[2]):
    time.sleep(1)
PYTHON

# SIGTERM, five minutes before the limit, makes it save and stop.
exec .venv/bin/python -m rtsjax.train "$@" "env.engines.ray=$address"
