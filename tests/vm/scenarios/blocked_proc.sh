# shellcheck shell=sh
# A process whose command line cannot be read for as long as the recorder runs, as if its mmap lock
# were held: in the recorder's mount namespace, that file is a FIFO.

mkfifo never
helper taskset -c "$CPU" sleeper 1000 100001 >/dev/null
other=$!
# The newer process is read first.
helper taskset -c "$CPU" sleeper 1000 30000 >/dev/null
blocked=$!
printf 'blocked_pid=%s\nother_pid=%s\n' $blocked $other >pids.out
# shellcheck disable=SC2016
unshare --mount sh -ec 'mount --bind never "/proc/$0/cmdline"; exec "$@"' $blocked \
  shimobserve --source "$SOURCE" --cpu "$CPU" -o trace.csv 2>trace.err &
# shellcheck disable=SC2034  # finish reads it
OBSERVER=$!
await grep -qs "sleeper 1000 100001" trace.csv.tasks.csv
await grep -q ",$blocked,$blocked,.*sleeper" trace.csv
finish trace TERM
