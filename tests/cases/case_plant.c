// case_plant KIND ARGUMENT...: disturbs a service from outside it. It prints each disturbance as
// stall_ns=N. With a TIMES of 0 it makes one for each byte on its standard input.
//   hog CPU TIMES MS       computes at real-time priority
//   timers CPU TIMES MS    sets thousands of timers that all expire MS later
//   flock FILE TIMES MS    computes with the file locked
//   stop PID TIMES MS      sends SIGSTOP, and then SIGCONT
//   cache MB               holds memory that can be reclaimed, but slowly; prints ready=1
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

#include "workload.h"

enum { kPauseNs = 120000000, kTimers = 16000, kWatchers = 12 };

static long hog(const char* cpu, long length_ns) {
  run_real_time(1);
  pin(number(cpu));
  const long start_ns = now_ns();
  spin_until(start_ns + length_ns);
  return now_ns() - start_ns;
}

// Each of the timers has several epoll instances to tell, as its share of the interrupt's work.
static void create_timers(int* fds) {
  const struct rlimit files = {kTimers + 64, kTimers + 64};
  MUST(setrlimit(RLIMIT_NOFILE, &files));
  int watchers[kWatchers];
  for (int w = 0; w < kWatchers; ++w) watchers[w] = (int)MUST(epoll_create1(0));
  for (int i = 0; i < kTimers; ++i) {
    fds[i] = (int)MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    struct epoll_event event = {.events = EPOLLIN};
    for (int w = 0; w < kWatchers; ++w) MUST(epoll_ctl(watchers[w], EPOLL_CTL_ADD, fds[i], &event));
  }
}

// A timer expires on the CPU that set it. All are due at once: if they were spread out, tasks would
// run between the interrupts, and the length of the stall would not be known. They are set a few at
// a time, so that setting them delays nobody for long.
static long timers(const char* cpu, long lead_ns) {
  static int fds[kTimers];
  if (fds[0] == 0) create_timers(fds);
  cpu_set_t allowed;
  MUST(sched_getaffinity(0, sizeof allowed, &allowed));
  pin(number(cpu));
  run_real_time(1);  // so that it reads the clock as soon as the interrupt is over
  const long due_ns = now_ns() + lead_ns;
  const struct itimerspec once = {.it_value = {due_ns / 1000000000L, due_ns % 1000000000L}};
  for (int i = 0; i < kTimers; ++i) {
    MUST(timerfd_settime(fds[i], TFD_TIMER_ABSTIME, &once, NULL));
    if (i % 100 == 0) sleep_ns(500000);
  }
  if (now_ns() >= due_ns) errx(1, "the timers were not all set in time");
  uint64_t expirations = 0;
  MUST(read(fds[kTimers - 1], &expirations, sizeof expirations));
  const long stall_ns = now_ns() - due_ns;
  // Creating and closing the timers is long work, which belongs on another CPU.
  const struct sched_param normal = {0};
  MUST(sched_setscheduler(0, SCHED_OTHER, &normal));
  MUST(sched_setaffinity(0, sizeof allowed, &allowed));
  return stall_ns;
}

static long lock_file(const char* path, long length_ns) {
  const int fd = (int)MUST(open(path, O_RDONLY));
  MUST(flock(fd, LOCK_EX));
  const long start_ns = now_ns();
  spin_until(start_ns + length_ns);
  const long held_ns = now_ns() - start_ns;
  close(fd);
  return held_ns;
}

static long stop(const char* pid, long length_ns) {
  MUST(kill((pid_t)number(pid), SIGSTOP));
  const long start_ns = now_ns();
  sleep_ns(length_ns);
  const long stopped_ns = now_ns() - start_ns;
  MUST(kill((pid_t)number(pid), SIGCONT));
  return stopped_ns;
}

// MADV_FREE lets the kernel reclaim pages without swap. It must unmap each from every child.
static void hold_cache(long megabytes) {
  const size_t size = (size_t)megabytes << 20;
  char* cache = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (cache == MAP_FAILED) err(1, "mmap");
  madvise(cache, size, MADV_NOHUGEPAGE);
  memset(cache, 1, size);
  MUST(madvise(cache, size, MADV_FREE));
  for (int i = 0; i < 40; ++i) {
    if (MUST(fork()) != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pause();
  }
  fact("ready", 1);
  pause();
}

int main(int argc, char** argv) {
  if (argc == 3 && strcmp(argv[1], "cache") == 0) hold_cache(number(argv[2]));
  need_arguments(argc, 4, "KIND WHAT TIMES MS");
  long (*plant)(const char*, long) = NULL;
  if (strcmp(argv[1], "hog") == 0) plant = hog;
  if (strcmp(argv[1], "timers") == 0) plant = timers;
  if (strcmp(argv[1], "flock") == 0) plant = lock_file;
  if (strcmp(argv[1], "stop") == 0) plant = stop;
  if (plant == NULL) errx(2, "there is no plant '%s'", argv[1]);
  fact("pid", getpid());
  const long times = number(argv[3]);
  for (long i = 0; times == 0 ? getchar() != EOF : i < times; ++i) {
    fact("stall_ns", plant(argv[2], number(argv[4]) * 1000000));
    sleep_ns(kPauseNs);
  }
  return 0;
}
