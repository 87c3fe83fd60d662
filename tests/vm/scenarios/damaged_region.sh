# shellcheck shell=sh
# A malformed address list, and a module of another version.

list=/sys/module/shim_signal/parameters/shim_signal
try_list() {
  printf '%s' "$2" >list.txt
  mount --bind list.txt $list
  attempt "$1" shimobserve --source devmem --cpu "$CPU" --duration 10ms
  umount $list
}

try_list empty ''
try_list words 'one,two'
try_list odd_length '268439552'
try_list zeros '0,0,0,0,0,0,0,0'
try_list too_large '99999999999999999999999,1'
# Inside the reservation, but not where the region is.
try_list elsewhere '270536704,270536712'

# A module of the first release has 0 where the header now gives the rings' version.
printf '\0' | dd of=/dev/mem bs=1 seek=$((${SHIM_RESERVATION#*@} + 80)) conv=notrunc
for route in devmem device; do
  attempt "old_rings_$route" shimobserve --source $route --cpu "$CPU" --duration 10ms
done
attempt old_rings_auto shimobserve --cpu "$CPU" -o old_rings_auto.csv -- getppid_loop 300

version=$((${SHIM_RESERVATION#*@} + 8))
printf '\143' | dd of=/dev/mem bs=1 seek=$version conv=notrunc # 99
for route in devmem device; do
  attempt "version_$route" shimobserve --source $route --cpu "$CPU" --duration 10ms
done
