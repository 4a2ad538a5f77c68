#!/usr/bin/env bash
# Run a command as root on a private host, node0, that has only a loopback network.
# Every daemon that the command starts dies with it.
set -euo pipefail
if [ "${1:-}" != --inside ]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  unshare --net --uts --ipc --pid --fork --mount-proc --kill-child "$0" --inside "$scratch" "$@"
  exit
fi
export HOME=$2
shift 2
ip link set lo up
ip addr add 127.0.0.2/8 dev lo  # Some resolvers refuse to work with 127.0.0.1 alone.
hostname node0
printf '127.0.0.1 localhost node0\n::ffff:127.0.0.1 localhost\n' > "$HOME/hosts"
mount --bind "$HOME/hosts" /etc/hosts
mount -t tmpfs tmpfs /run
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
export DO_NOT_TRACK=1 OTEL_SDK_DISABLED=true PREFECT_SERVER_ANALYTICS_ENABLED=false
export DAGSTER_DISABLE_TELEMETRY=1 RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
# Even when off, Ray's usage module asks cloud metadata services unless it finds this file.
echo 'max_workers: 0' > "$HOME/ray_bootstrap_config.yaml"
"$@" &  # Stay the first process, to reap orphans.
wait $!
