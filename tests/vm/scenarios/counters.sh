# shellcheck shell=sh
# For a guest whose PMU counts every CPU's instructions together, so nothing else may run.

counter_hog "$CPU" 0 >free.out
# That goes for the reader too. The ring holds the events until it goes on.
# shellcheck disable=SC2016  # for the command's own shell
record two_tasks --events cycles,instructions,instructions:u,instructions:k \
  -- sh -c 'kill -STOP $PPID; instruction_loop 100000000 300000000; kill -CONT $PPID'
record too_many --events instructions,instructions:u,r8,r08,r008,r8:u,r08:u,r008:u,r0008 \
  -- instruction_loop 10000000
# The thread that writes rows shares the sampler's CPU. At this period its turns count as stalls.
record observer --mode sample --period 10us --events cycles,instructions --duration 50ms

start killed --cpu "$CPU" --events instructions,instructions:u
counter_hog "$CPU" 0 >armed.out
finish killed KILL
sleep 0.5
counter_hog "$CPU" 0 >left.out
