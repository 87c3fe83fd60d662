// stuck_threads ELSEWHERE_CPU: a process whose threads wait in known calls. It prints their ids
// once they all do, and then obeys the bytes on its standard input:
//   w  wakes `woken`, which blocks again
//   e  wakes `elsewhere`, which is pinned to ELSEWHERE_CPU; it computes for 20 ms and blocks again
//   h  moves `elsewhere` to this thread's CPU, and wakes it again
//   a  makes 1,000 getppid calls here and 9,000 on ELSEWHERE_CPU, and exits there
//   v  visits ELSEWHERE_CPU for a moment, and comes back
// It answers each with a fact `done`. `reader` and `locked` never wake.
#include <pthread.h>
#include <stdatomic.h>

#include "workload.h"

struct Waiter {
  const char* name;
  void (*work)(void);
  int gate[2];
  atomic_int tid;
  atomic_int rounds;
};

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

static void compute(void) {
  const long end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 20000000;
  while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
  }
}

static void* wait_at_gate(void* argument) {
  struct Waiter* waiter = argument;
  waiter->tid = gettid();
  if (waiter->work == NULL) pthread_mutex_lock(&held);
  while (waiter->work != NULL) {
    receive_byte(waiter->gate[0]);
    waiter->work();
    ++waiter->rounds;
  }
  return NULL;
}

static void wake(struct Waiter* waiter) {
  const int rounds = waiter->rounds;
  send_byte(waiter->gate[1]);
  while (waiter->rounds == rounds) sleep_ns(1000000);
  await_sleep(waiter->tid);
}

int main(int argc, char** argv) {
  need_arguments(argc, 1, "ELSEWHERE_CPU");
  const long elsewhere_cpu = number(argv[1]);
  const long home_cpu = sched_getcpu();
  static struct Waiter waiters[] = {{.name = "reader", .work = mark},
                                    {.name = "locked"},
                                    {.name = "woken", .work = mark},
                                    {.name = "elsewhere", .work = compute}};
  struct Waiter* woken = &waiters[2];
  struct Waiter* elsewhere = &waiters[3];
  pthread_mutex_lock(&held);
  for (struct Waiter* waiter = waiters; waiter <= elsewhere; ++waiter) {
    pthread_t thread = 0;
    MUST(pipe(waiter->gate));
    if (pthread_create(&thread, NULL, wait_at_gate, waiter) != 0) errx(1, "pthread_create");
    while (waiter->tid == 0) sleep_ns(1000000);
    await_sleep(waiter->tid);
    fact(waiter->name, waiter->tid);
  }
  pin_task(elsewhere->tid, elsewhere_cpu);
  fact("ready", getpid());

  for (char order = 0; read(STDIN_FILENO, &order, 1) == 1; fact("done", now_ns())) {
    if (order == 'w') wake(woken);
    if (order == 'h') pin_task(elsewhere->tid, home_cpu);
    if (order == 'e' || order == 'h') wake(elsewhere);
    if (order == 'a') call_getppid(1000);
    if (order == 'a' || order == 'v') pin(elsewhere_cpu);
    if (order == 'v') pin(home_cpu);
    if (order == 'a') {
      call_getppid(9000);
      break;
    }
  }
  return 0;
}
