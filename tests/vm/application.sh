#!/bin/sh
# application.sh SOURCE FOLDER: records the tagged_* workloads for tests/vm/test_application.py.
# Each case leaves NAME.out (the workload's facts), NAME.err and its recordings in FOLDER.
set -eu
source=$1
mkdir -p "$2"
cd "$2"

# observe NAME FLAGS...
observe() {
  name=$1
  shift
  timeout 120 shimobserve --source "$source" --observer-cpu 0 "$@" >"$name.out" 2>"$name.err" ||
    echo "status $?" >>"$name.err"
}

# await FILE TEXT
await() {
  tries=0
  until grep -q "$2" "$1" 2>/dev/null; do
    [ $((tries += 1)) -le 600 ] || { cat "$1" >&2; exit 1; }
    sleep 0.1
  done
}

# Under emulation a command takes longer to start than the columns wait for its counters.
# shellcheck disable=SC2086  # it is one word or none
observe stamped --cpu all --events page-faults ${IN_GUEST:+--app-counters=done} -o stamped.csv -- \
  tagged_service 300 50 0
observe polled --cpu 1 --tags poll -o polled.csv -- tagged_service 500 100 0 50
observe sampled --cpu 1 --tags poll --mode sample -o sampled.csv -- tagged_service 500 100 0 50
observe hurried --cpu 1 --tags poll --signals sched -o hurried.csv -- tagged_loop 30000 200 1000 2000
observe family --cpu all -o family.csv -- tagged_family "${FAMILY_THREADS:-2000}" 0 1
observe scribbled --cpu 1 -o scribbled.csv -- tagged_scribbler 300
observe late --cpu 1 --signals sched -o late.csv -- tagged_stall late
observe announced --cpu 1 --signals sched --app-counters late -o announced.csv -- tagged_stall late

# In namespaces of its own, as in a container, it cannot reach the observer's socket.
observe contained --cpu 1 --tags stamp -o contained.csv -- \
  unshare --net --pid --fork tagged_service 200 50 0 600

# Started before its observer, and blocked in a request all along.
taskset -c 1 tagged_stall request >earlier.facts &
earlier=$!
await "/proc/$earlier/maps" shimobserve-tags
observe earlier --cpu 1 -o earlier.csv -- sh -c "sleep 0.1; kill $earlier; sleep 0.1"
wait "$earlier" || true

observe five --cpu 1 --trigger 'tag@tagged_service>150ms' --window 20ms -o five.shim -- \
  tagged_service 10000 20 300
observe capped --cpu 1 --trigger 'syscall:clock_nanosleep@tagged_service>20ms' --max-files 2 \
  --window 10ms -o capped.shim -- tagged_service 60 20 40
observe moved --cpu 1 --trigger 'syscall:read@tagged_stall>300ms' -o moved.shim -- \
  tagged_stall move 0
observe called --cpu 1 --trigger manual --window 10ms -o called.shim -- tagged_stall call

# Three calls that never return: a read, a plain wait for work, and that wait within a request.
shimobserve --source "$source" --observer-cpu 0 --cpu 1 --trigger 'syscall>200ms' --window 10ms \
  --max-files 200 -o stuck.csv 2>stuck.err &
recorder=$!
await stuck.err tracing
sleep 0.2
taskset -c 1 tagged_stall wait >wait.out &
waiter=$!
taskset -c 1 tagged_stall read >read.out &
reader=$!
taskset -c 1 tagged_stall request >request.out &
requester=$!
await stuck.err "tid $reader)"
await stuck.err "tid $requester)"
kill -USR1 "$recorder"
await stuck.err SIGUSR1
await "$(sed -n "s/.*tid $reader).*writing //p" stuck.err).json" '"complete": true'
kill "$recorder"
wait "$recorder"
kill "$waiter" "$reader" "$requester"

# shellcheck disable=SC2086  # it is one word or none
tagged_cpu_reader "$source" 0 1 ${IN_GUEST:+idle} >cpus.out
