# shellcheck shell=sh
# The output is a FIFO that is read only after the command has ended and the hooks have gone.

has_no_hooks() {
  leftovers "$SOURCE" "$CPU" >detached.out
  grep -q -x live=0 detached.out
}

mkfifo pipe
shimobserve --source "$SOURCE" --cpu "$CPU" --events page-faults --tick 10ms -o pipe \
  -- getppid_loop 3000 >late.out 2>late.err &
# shellcheck disable=SC2034  # `finish` uses it
OBSERVER=$!
exec 3<pipe
await test -s late.out
await has_no_hooks
cat <&3 >late.csv
exec 3<&-
finish late
