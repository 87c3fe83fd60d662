# shellcheck shell=sh
# The observed CPU goes offline and comes back; then the observer's own does.

set_online() {
  echo "$2" >"/sys/devices/system/cpu/cpu$1/online"
}

start trace --cpu "$CPU" --events page-faults
on_cpu getppid_loop 300 >before.out
set_online "$CPU" 0
snapshot /dev/null /proc/uptime >went.out
attempt offline shimobserve --source "$SOURCE" --cpu "$CPU" --duration 10ms
sleep 0.5
snapshot /dev/null /proc/uptime >returning.out
set_online "$CPU" 1
sleep 0.3
on_cpu getppid_loop 400 >after.out
on_cpu touch_pages 500 >touch_pages.out
finish trace TERM

start sample --cpu "$CPU" --mode sample --period 100us --observer-cpu "$OTHER"
set_online "$OTHER" 0
on_cpu sleeper 5 20000 >sleeper.out
await grep -q "went offline" sample.err
finish sample TERM
set_online "$OTHER" 1
