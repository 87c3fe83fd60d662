# shellcheck shell=sh
# Signals that are off, --tick, --raw and --idle-priority.

helper taskset -c "$CPU" mid_call busy >mid_call.out
record no_irq --signals sched,syscall -- sleeper 10 2000
end_helpers
record sched_only --signals sched -- sleeper 5 2000
record tick --signals sched --events cpu-clock --tick 1ms -- sleeper 1 500000 spinner
start raw --cpu "$CPU" --mode sample --raw --period 100us --idle-priority
cat "/proc/$OBSERVER"/task/*/stat >raw-threads.txt
grep -h Cpus_allowed_list "/proc/$OBSERVER"/task/*/status >raw-affinity.txt
finish raw TERM
