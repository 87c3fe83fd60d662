# shellcheck shell=sh
# A command joins a cpuset, a CPU comes online, a cgroup is frozen, and the tick is throttled.

mount -t cgroup2 none /sys/fs/cgroup
echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p /sys/fs/cgroup/away /sys/fs/cgroup/cold
echo "$OTHER" >/sys/fs/cgroup/away/cpuset.cpus
record cpuset --strict -- sh -c 'echo $$ >/sys/fs/cgroup/away/cgroup.procs; exec getppid_loop 300'

online=/sys/devices/system/cpu/cpu$CPU/online
echo 0 >"$online"
record_on all online --strict -- sh -c "echo 1 >$online; exec taskset -c $CPU getppid_loop 300"

helper sleep 1000
echo "tid=$!" >sleep.out
echo $! >/sys/fs/cgroup/cold/cgroup.procs
echo 1 >/sys/fs/cgroup/cold/cgroup.freeze
await grep -q 'frozen 1' /sys/fs/cgroup/cold/cgroup.events
record frozen --cgroup /sys/fs/cgroup/cold --duration 300ms
echo 0 >/sys/fs/cgroup/cold/cgroup.freeze
end_helpers
rmdir /sys/fs/cgroup/away /sys/fs/cgroup/cold
umount /sys/fs/cgroup

rate=/proc/sys/kernel/perf_event_max_sample_rate
usual=$(cat $rate)
echo 500 >$rate
record throttled --strict --signals sched --tick 500us -- sleeper 1 200000 spinner
echo "$usual" >$rate
