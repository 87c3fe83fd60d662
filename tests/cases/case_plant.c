// case_plant KIND ARGUMENT...: disturbs a service from outside it. It prints each disturbance as
// stall_ns=N.
//   hog CPU TIMES MS       computes at real-time priority
//   timers CPU TIMES MS    makes timers expire faster than the CPU can take their interrupts
//   flock FILE TIMES MS    computes with the file locked
//   stop PID TIMES MS      sends SIGSTOP, and then SIGCONT
//   cache MB               holds memory that can be reclaimed, but slowly; prints ready=1
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

#include "workload.h"

enum { kPauseNs = 120000000, kTimerSpacingNs = 1500 };

static long hog(const char* cpu, long length_ns) {
  run_real_time(1);
  pin(number(cpu));
  const long start_ns = now_ns();
  spin_until(start_ns + length_ns);
  return now_ns() - start_ns;
}

// A timer expires on the CPU that set it. They are set a few at a time, so that setting them
// delays nobody.
static long timers(const char* cpu, long length_ns) {
  static int* fds;
  const long count = length_ns / kTimerSpacingNs;
  if (fds == NULL) {
    const struct rlimit files = {count + 16, count + 16};
    MUST(setrlimit(RLIMIT_NOFILE, &files));
    if ((fds = calloc(count, sizeof *fds)) == NULL) err(1, "calloc");
    for (long i = 0; i < count; ++i) fds[i] = (int)MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    pin(number(cpu));
  }
  const long start_ns = now_ns() + 2L * kPauseNs;
  for (long i = 0; i < count; ++i) {
    const long due_ns = start_ns + i * kTimerSpacingNs;
    const struct itimerspec once = {.it_value = {due_ns / 1000000000L, due_ns % 1000000000L}};
    MUST(timerfd_settime(fds[i], TFD_TIMER_ABSTIME, &once, NULL));
    if (i % 200 == 0) sleep_ns(500000);
  }
  if (now_ns() >= start_ns) errx(1, "the timers were not all set in time");
  uint64_t expirations = 0;
  MUST(read(fds[count - 1], &expirations, sizeof expirations));
  return length_ns;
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
  for (long i = number(argv[3]); i > 0; --i) {
    fact("stall_ns", plant(argv[2], number(argv[4]) * 1000000));
    sleep_ns(kPauseNs);
  }
  return 0;
}
