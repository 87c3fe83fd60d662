# shellcheck shell=sh
# Tasks in, below and beside a target cgroup, and in a container's that is gone at once.

id=0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
cat >work.sh <<END
cd /sys/fs/cgroup
echo "pid=\$\$"
mkdir app/docker-$id.scope
sh -c 'echo "contained_pid=\$\$"; echo \$\$ >app/docker-$id.scope/cgroup.procs; task_lives exit; :'
rmdir app/docker-$id.scope
sh -c 'echo "visitor_pid=\$\$"; echo \$\$ >app/cgroup.procs; echo \$\$ >apple/cgroup.procs; :'
[ ! -f cgroup.controllers ] || task_lives into app/inner | grep born_pid
END

observe_cgroups() {
  mkdir -p /sys/fs/cgroup/app/inner /sys/fs/cgroup/apple
  helper sleep 1000
  echo $! >/sys/fs/cgroup/app/inner/cgroup.procs
  echo "asleep_pid=$!" >"$1-pids.out"
  helper taskset -c "$CPU" sleeper 1000 100000 >/dev/null
  echo $! >/sys/fs/cgroup/apple/cgroup.procs
  echo "beside_pid=$!" >>"$1-pids.out"
  start "$1" --cpu "$CPU" --signals sched --cgroup app
  on_cpu sh -e work.sh >>"$1-pids.out"
  await grep -q "sleeper.*/apple" "$1.csv.tasks.csv"
  finish "$1" TERM
  end_helpers
  rmdir /sys/fs/cgroup/app/inner /sys/fs/cgroup/app /sys/fs/cgroup/apple
}

mount -t cgroup2 none /sys/fs/cgroup
observe_cgroups version2
shimreport summary version2.csv --by cgroups >summary.txt
umount /sys/fs/cgroup

await mount -t cgroup -o cpu none /sys/fs/cgroup
observe_cgroups version1
mount -t cgroup2 none /sys/fs/cgroup
attempt hidden shimobserve --source "$SOURCE" --cgroup / --duration 10ms -o /dev/null
umount /sys/fs/cgroup
# A hierarchy outlives its mount unless the kernel has freed all its cgroups by then.
await grep -Eq '^cpu\s+[0-9]+\s+1\s' /proc/cgroups
umount /sys/fs/cgroup
await grep -Eq '^cpu\s+0\s' /proc/cgroups
