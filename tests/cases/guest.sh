#!/bin/sh
# guest.sh CASE RUNS BUSY OPTION...: records a case in a guest, with shimobserve's OPTIONs. Run N
# leaves N.shim, N.facts and what the recorder printed, N.out, in /share. If BUSY is 1, a process
# computes beside it.
set -eu
name=$1 runs=$2 busy=$3
shift 3

groups=/sys/fs/cgroup
port=7000
mount -t cgroup2 none $groups
echo +cpu +memory >$groups/cgroup.subtree_control
mkdir $groups/box
echo +cpu +memory >$groups/box/cgroup.subtree_control
mkdir $groups/box/service $groups/box/cache
service=$groups/box/service

# start_in CGROUP COMMAND...
start_in() {
  # shellcheck disable=SC2016  # the inner shell expands them
  sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$@" &
}

# load REQUEST GAP_US
load() {
  until case_client $port 0 "$1" >/dev/null 2>&1; do sleep 0.1; done
  clients=
  for _ in 1 2; do
    case_client $port "$2" "$1" &
    clients="$clients $!"
  done
}

cpu_stat() { awk -v key="$1" '$1 == key { print $2 }' $service/cpu.stat; }
pressure() { sed -n 's/^some.*total=//p' $service/memory.pressure; }

start_quota() {
  # On one CPU, because cpu.stat adds up the time that each CPU was throttled.
  # Not the last, where the recorder runs.
  start_in $service taskset 2 redis-server --bind 127.0.0.1 --port $port --save '' >/dev/null
  server=$!
  load "GET key
" 1000
}
reset_quota() { :; }
plant_quota() {
  periods=$(cpu_stat nr_throttled) usec=$(cpu_stat throttled_usec)
  # cpu.stat counts periods. A smaller quota is overrun by so much that one stall spans several.
  echo 15000 100000 >$service/cpu.max
  sleep 1.2
  echo max >$service/cpu.max
  echo "pid=$server"
  echo "nr_throttled=$(($(cpu_stat nr_throttled) - periods))"
  echo "throttled_usec=$(($(cpu_stat throttled_usec) - usec))"
}

start_memory() {
  # On one CPU, because memory.pressure is an average over the CPUs on which the cgroup runs.
  start_in $service taskset 2 case_server $port
  load get 5000
  cache=
}
reset_memory() {
  [ -z "$cache" ] || kill "$cache"
  : >/tmp/cache
  start_in $groups/box/cache case_plant cache 24 >/tmp/cache
  cache=$!
  until grep -q ready /tmp/cache; do sleep 0.1; done
}
plant_memory() {
  usec=$(pressure)
  for _ in 1 2 3 4 5; do
    # A request frees its memory again, so the limit follows the use down.
    current=$(cat $groups/box/memory.current)
    echo "$current" >$groups/box/memory.max
    case_client $port 0 'grow 2048' | sed 's/^/tid=/; s/ .*//'
    sleep 0.1
  done
  echo max >$groups/box/memory.max
  echo "pressure_usec=$(($(pressure) - usec))"
}

"start_$name"
if [ "$busy" = 1 ]; then while :; do gzip -c /bin/busybox >/dev/null; done & fi
for run in $(seq "$runs"); do
  "reset_$name"
  : >/tmp/messages
  shimobserve "$@" --cgroup $service -o "/tmp/$run.shim" >"/tmp/$run.out" 2>/tmp/messages &
  recorder=$!
  until grep -q tracing /tmp/messages; do
    kill -0 $recorder || { cat /tmp/messages >&2; exit 1; }
    sleep 0.1
  done
  sleep 0.5
  "plant_$name" >"/tmp/$run.facts"
  sleep 0.2
  kill -TERM $recorder
  wait $recorder || { cat /tmp/messages >&2; exit 1; }
  for client in $clients; do kill -0 "$client"; done
  mv "/tmp/$run".* /share
done
