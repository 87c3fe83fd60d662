#!/bin/sh
# run.sh OUT SOURCE/SCENARIO...: runs each scenario through that route, here or in a guest, and
# leaves what it wrote in OUT/SOURCE/SCENARIO. Scenarios judge nothing: tests/conformance does.

SCENARIOS=$(cd "$(dirname "$0")" && pwd)
out=$1
shift

# CPU is observed. OTHER runs the far end of a workload. The scripts themselves stay on CPU 0.
CPU=$(($(grep -c ^processor /proc/cpuinfo) - 1))
OTHER=$((CPU > 0 ? CPU - 1 : 0))
MODULE=$PWD/shim_signal.ko
export SCENARIOS CPU OTHER MODULE SOURCE

# run_once JOB: leaves its files in $work.
run_once() {
  work=$(mktemp -d)
  chmod 755 "$work"
  case $1 in
    */reload_200) seconds=1200 ;;
    *) seconds=150 ;;
  esac
  (cd "$work" && exec timeout -s KILL "${SCENARIO_SECONDS:-$seconds}" taskset 1 \
    sh -e "$SCENARIOS/one.sh" "${1#*/}") >"$work/log" 2>&1
  echo $? >"$work/status"
}

# keep FOLDER: moves the files of $work there.
keep() {
  mkdir -p "$1"
  # One cp, and no pipes or folders: a guest's share is slow, and holds only files.
  # shellcheck disable=SC2046  # these names have no spaces
  cp $(find "$work" -maxdepth 1 -type f) "$1"
  rm -rf "$work"
}

for job in "$@"; do
  SOURCE=${job%/*}
  read -r began _ </proc/uptime
  run_once "$job"
  # Where the kernel may skip a BPF hook at any time, a run that says so has no known answer.
  # `preemption` is the check that it does say so. Such a run is kept in SCENARIO.skipped-N, and
  # test_reruns.py counts them.
  reruns=0
  while [ "$reruns" -lt "${RERUNS_AFTER_A_SKIP:-0}" ] && [ "$job" != bpf/preemption ] &&
    grep -qs 'kernel skipped BPF hooks' "$work"/*.err; do
    reruns=$((reruns + 1))
    keep "$out/$job.skipped-$reruns"
    run_once "$job"
  done
  read -r ended _ </proc/uptime
  echo "$job $began $ended" >>"$out/times"
  keep "$out/$job"
done
