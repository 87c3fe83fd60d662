# shellcheck shell=sh
# The task table. A pid is chosen only inside a PID namespace, which two tasks stay out of.

in_namespace() {
  name=$1
  shift
  attempt "$name" unshare --pid --fork --mount-proc \
    shimobserve --source "$SOURCE" --cpu "$CPU" -o "$name.csv" "$@"
}

helper taskset -c "$CPU" sleeper 1000 100000 >/dev/null
helper taskset -c "$CPU" sleeper 1000 100000 >/dev/null
in_namespace lives -- task_lives all "$CPU" "$OTHER"
end_helpers
shimreport summary lives.csv --json >summary.json
in_namespace sampled --mode sample -- task_lives reuse "$CPU" "$OTHER"

# The target is a shell whose descendants are a family and the recorder.
mkfifo gate
cat >family.sh <<'END'
echo "pid=$$"
taskset -c "$CPU" task_lives family gate >members.out &
members=$!
until [ "$(grep -c sleeper_tid members.out)" = 3 ]; do sleep 0.05; done
shimobserve --source "$SOURCE" --cpu all --signals sched --pid $$ -o family.csv &
recorder=$!
echo "recorder_pid=$recorder"
until grep -qs 'job: old' family.csv.tasks.csv; do sleep 0.05; done
echo >gate
wait $members
kill $recorder
wait $recorder
END
helper sleeper 1000 100000 >/dev/null
echo "tid=$!" >outsider.out
attempt family sh -e family.sh
end_helpers

# shellcheck disable=SC2016
for flag in "" --no-command-lines; do
  record "secret$flag" $flag -- sh -c 'task_lives exit "$0"; sleep 0.05' hunter2
done
