# shellcheck shell=sh
# More forks and exits than the queue of task events holds, while the recorder is stopped.

attempt flood unshare --pid --fork --mount-proc sh -c '"$@"; exit $?' sh \
  shimobserve --source "$SOURCE" --cpu "$CPU" --signals sched,syscall --strict -o flood.csv \
  -- task_lives flood "$CPU" "$OTHER"
