# shellcheck shell=sh
# A process whose command line cannot be read for as long as the recorder runs, as if its mmap lock
# were held: in the recorder's mount namespace, that file is a FIFO.

mkfifo never
helper taskset -c "$CPU" sleeper 1000 100000 >/dev/null
blocked=$!
helper taskset -c "$CPU" sleeper 1000 100001 >/dev/null
printf 'blocked_pid=%s\nother_pid=%s\n' $blocked $! >pids.out
# shellcheck disable=SC2016
attempt trace unshare --mount sh -ec 'mount --bind never "/proc/$0/cmdline"; exec "$@"' $blocked \
  shimobserve --source "$SOURCE" --cpu "$CPU" --duration 500ms -o trace.csv
