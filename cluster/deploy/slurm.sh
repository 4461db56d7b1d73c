#!/usr/bin/env bash
# Starts Ray on every node of the allocation and runs one sweep. See docs/deploy.md.
# With Podium's environment active: sbatch slurm.sh DATA --out RUN --time 1h
#
#SBATCH --job-name=podium
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=01:30:00
# Whole nodes, because Ray takes fixed ports and counts all of a node's memory as its own.
#SBATCH --exclusive
#SBATCH --mem=0
# The sweep outlives a lost worker, stops two minutes before the limit, and resumes if requeued.
#SBATCH --no-kill
#SBATCH --signal=B:TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

fail() {
  echo "slurm.sh: $*" >&2
  exit 1
}

[[ -n ${SLURM_JOB_ID:-} && $# -gt 0 ]] || fail "usage: sbatch slurm.sh DATA --out RUN [OPTIONS]"
command -v podium >/dev/null || fail "podium is not on PATH; activate its environment, then submit"

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_TMPDIR=/tmp/podium-$UID # short, because Ray's sockets are in it
export PODIUM_CACHE_DIR=${PODIUM_CACHE_DIR:-$RAY_TMPDIR/cache}
export no_proxy=127.0.0.1,${no_proxy:-${NO_PROXY:-}} # a web proxy must not be sent the token
export SLURM_EXPORT_ENV=ALL
unset RAY_ADDRESS RAY_API_SERVER_ADDRESS

nodes=$SLURM_JOB_NUM_NODES
cpus=${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}
steps=()
sweep=

# Neither `ray stop` nor `ray symmetric-run`, which calls it: that ends other jobs' Ray too.
finish() {
  local status=$? pid
  trap '' TERM INT
  if [[ -n $sweep ]]; then # it needs the cluster until it has stopped
    kill -TERM "$sweep" 2>/dev/null || true
    wait "$sweep" || true
  fi
  for pid in $(jobs -p); do
    kill -TERM "$pid" 2>/dev/null || true
  done
  wait
  exit "$status"
}
trap finish EXIT
trap 'exit 143' TERM
trap 'exit 130' INT

# Usage: start_ray COUNT PLACEMENT RAY_OPTIONS...
start_ray() {
  srun --nodes="$1" --ntasks="$1" "$2" --cpus-per-task="$cpus" \
    --no-kill --kill-on-bad-exit=0 --wait=0 \
    ray start --block --disable-usage-stats --num-cpus="$cpus" "${@:3}" &
  steps+=("$!")
}

count_nodes() {
  python -c '
from ray.util.state import list_nodes
print(len(list_nodes("http://127.0.0.1:8265", filters=[("state", "=", "ALIVE")], limit=10000)))
' 2>/dev/null || echo 0
}

wait_for_nodes() {
  local deadline=$((SECONDS + 300)) step
  until (($(count_nodes) >= $1)); do
    for step in "${steps[@]}"; do
      kill -0 "$step" 2>/dev/null || fail "Ray did not start; its error is above"
    done
    ((SECONDS < deadline)) || fail "fewer than $1 nodes joined in 5 minutes; see $RAY_TMPDIR"
    sleep 1
  done
}

# Creates ~/.ray/auth_token unless there is a token already. Every node reads it from there.
ray get-auth-token --generate >/dev/null
srun --nodes="$nodes" --ntasks="$nodes" install -d -m 700 "$RAY_TMPDIR"

head_ip=$(python -c 'import ray; print(ray.util.get_node_ip_address())')
start_ray 1 --nodelist="$SLURMD_NODENAME" \
  --head --node-ip-address="$head_ip" --port=6379 --dashboard-host=127.0.0.1
wait_for_nodes 1
if ((nodes > 1)); then
  start_ray $((nodes - 1)) --exclude="$SLURMD_NODENAME" --address="$head_ip:6379"
  wait_for_nodes "$nodes"
fi
echo "For the dashboard: ssh -N -L 8265:127.0.0.1:8265 $SLURMD_NODENAME"

# In the background, because bash runs no trap until a foreground command returns.
RAY_ADDRESS=$head_ip:6379 podium sweep "$@" --address auto &
sweep=$!
status=0
wait "$sweep" || status=$?
sweep=
((status == 0)) || exit "$status"
