# shellcheck shell=sh
# shellcheck disable=SC2016,SC2129  # each $$ is an inner shell's, and each step adds a fact
# A task under its parent cgroup's quota beside one that has none, a freeze, reclaim and compaction.

mkdir groups
mount -t cgroup2 none groups
echo +cpu +memory >groups/cgroup.subtree_control
mkdir groups/limited groups/limited/inner
echo +cpu >groups/limited/cgroup.subtree_control

spin='while :; do :; done'
helper taskset -c "$CPU" sh -c "$spin"
echo "free=$!" >tasks.out
helper taskset -c "$CPU" sh -c "$spin"
echo "limited=$!" >>tasks.out
echo $! >groups/limited/inner/cgroup.procs
# Where the cpuset controller is on, Linux 6.1 resets the affinity of a task that changes cgroup.
taskset -p -c "$CPU" $! >/dev/null

start trace --cpu "0,$CPU" --signals irq,wakeup,delay
echo 10000 100000 >groups/limited/cpu.max
sleep 1.5
echo max >groups/limited/cpu.max
sleep 0.2
sed -n 's/^throttled_usec /throttled_usec=/p' groups/limited/cpu.stat >>tasks.out

sh -c 'echo "thawer=$$"
  echo 1 >groups/limited/cgroup.freeze
  until grep -q "frozen 1" groups/limited/cgroup.events; do sleep 0.01; done
  sleep 0.1
  echo 0 >groups/limited/cgroup.freeze' >>tasks.out
# There is nothing to reclaim, so the write fails once it has tried.
on_cpu sh -c 'echo "reclaimer=$$"; echo 1M >groups/limited/memory.reclaim || true' >>tasks.out
on_cpu sh -c 'echo "compactor=$$"; echo 1 >/proc/sys/vm/compact_memory' >>tasks.out
finish trace INT

end_helpers
rmdir groups/limited/inner groups/limited
echo -cpu -memory >groups/cgroup.subtree_control
umount groups
