// tagged_churn ROUNDS: each round is a new process that names 100 tags, starts 10 threads and takes
// 250 names, all new. Then it prints its parent's anonymous memory, and fires the flight recorder
// around 50 more names and a tag that it named at the start.
#include <pthread.h>
#include <shimobserve/shim.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "workload.h"

// The call of getpgid is the only one that is certainly made under the name.
static void take_name(const char* prefix, long serial) {
  char name[32];
  snprintf(name, sizeof name, "%s%ld", prefix, serial);
  MUST(prctl(PR_SET_NAME, name));
  syscall(SYS_getpgid, 0);
}

static void* do_nothing(void* unused) { return unused; }

static void run_round(long round) {
  char name[64];
  for (long tag = 2; tag < 102; ++tag) {
    snprintf(name, sizeof name, "request %ld of round %ld", tag, round);
    shim_tag_name(tag, name);
  }
  shim_tag(2);
  for (int i = 0; i < 10; ++i) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL) != 0) errx(1, "cannot start a thread");
    pthread_join(thread, NULL);
  }
  for (long i = 0; i < 250; ++i) take_name("n", round * 250 + i);
}

static long anonymous_kb(pid_t pid) {
  char text[256];
  snprintf(text, sizeof text, "/proc/%d/status", pid);
  FILE* status = fopen(text, "re");
  if (status == NULL) err(1, "%s", text);
  long kb = -1;
  while (kb < 0 && fgets(text, sizeof text, status) != NULL) {
    if (strncmp(text, "RssAnon:", 8) == 0) kb = strtol(text + 8, NULL, 10);
  }
  fclose(status);
  return kb;
}

int main(int argc, char** argv) {
  need_arguments(argc, 1, "ROUNDS");
  shim_tag_name(1, "named at the start");
  shim_tag(0);
  for (long round = 0; round < number(argv[1]); ++round) {
    const pid_t child = (pid_t)MUST(fork());
    if (child == 0) {
      run_round(round);
      _exit(0);
    }
    reap(child);
  }
  sleep_ns(300000000);
  fact("recorder_kb", anonymous_kb(getppid()));
  shim_flight_trigger();
  shim_tag(1);
  sleep_ns(10000000);
  for (long i = 0; i < 50; ++i) take_name("last", i);
  sleep_ns(200000000);
  return 0;
}
