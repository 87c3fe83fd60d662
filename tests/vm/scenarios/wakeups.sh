# shellcheck shell=sh
# Wake-ups of every kind. A work item may run on any CPU. Without the irq signal, the hooks still
# have to know which interrupt they are in.

record_on all trace --signals syscall,wakeup --events page-faults -- \
  taskset -c "$CPU" wake_sources 10
