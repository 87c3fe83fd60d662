// task_lives MODE: tasks whose lives, parents and arguments are known.
//   all CPU OTHER     a reused pid, execs, a rename, brief processes, titles and an orphan
//   reuse CPU OTHER   the reused pid alone
//   family FIFO       threads and descendants that sleep until FIFO is written, and then a daemon
//   flood CPU OTHER   stops its parent, the recorder, and overflows the queue of task events
//   into FOLDER       a brief child that is born in this cgroup
//   exit ...          nothing
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "workload.h"

enum { kMillisecond = 1000000, kBriefProcesses = 20, kFloodThreads = 25000 };

static long observed_cpu;
static long other_cpu;

// The scheduler may charge a task for a stall of the machine just before its turn, so the time also
// has to pass in short steps of the wall clock.
static void compute(long duration_ns) {
  const long until_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + duration_ns;
  long seen_ns = 0;
  while (seen_ns < duration_ns || clock_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns) {
    const long began_ns = now_ns();
    for (volatile int i = 0; i < 20000; ++i) {
    }
    const long step_ns = now_ns() - began_ns;
    if (step_ns < kMillisecond) seen_ns += step_ns;
  }
}

static pthread_t start_thread(void* (*run)(void*)) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, run, NULL) != 0) errx(1, "cannot start a thread");
  return thread;
}

// Neither its fork nor its exit is on the observed CPU.
static void visit_observed_cpu(long duration_ns, long calls) {
  pin(observed_cpu);
  compute(duration_ns);
  call_getppid(calls);
  pin(other_cpu);
  _exit(0);
}

// The two have one pid and one name.
static void reuse_a_pid(void) {
  pin(other_cpu);
  const pid_t pid = (pid_t)MUST(fork());
  if (pid == 0) visit_observed_cpu(100L * kMillisecond, 2);
  reap(pid);
  struct clone_args arguments = {
      .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
  if (MUST(syscall(SYS_clone3, &arguments, sizeof arguments)) == 0) {
    visit_observed_cpu(10L * kMillisecond, 3);
  }
  reap(pid);
  fact("reused_pid", pid);
  pin(observed_cpu);
}

static void in_child(const char* name, void (*run)(void)) {
  const pid_t child = (pid_t)MUST(fork());
  if (child == 0) {
    run();
    _exit(0);
  }
  reap(child);
  fact(name, child);
}

static void compute_and_exec(void) {
  compute(200L * kMillisecond);
  MUST(execlp("true", "true", NULL));
}

static void* exec_self(void* unused) {
  fact("execing_tid", gettid());
  call_getppid(4);
  MUST(execlp("task_lives", "task_lives", "exit", "from a thread", NULL));
  return unused;
}

static void exec_from_second_thread(void) { pthread_join(start_thread(exec_self), NULL); }

static void rename_self(void) {
  call_getppid(1);
  MUST(prctl(PR_SET_NAME, "renamed"));
  call_getppid(1);
}

static char brief_argument[4000];

static void exec_briefly(void) {
  MUST(execlp("task_lives", "task_lives", "exit", brief_argument, NULL));
}

static char* arguments_start;
static size_t arguments_bytes;

static void set_title(const char* title) {
  memset(arguments_start, 0, arguments_bytes);
  snprintf(arguments_start, arguments_bytes, "%s", title);
}

// Holds each title until it shows in the recording, which is lives.csv.
static void take_titles(void) {
  static char table[1 << 20];
  for (int i = 0; i < 2; ++i) {
    const char* title = i == 0 ? "job: one" : "job: two";
    set_title(title);
    for (int tries = 0; strstr(table, title) == NULL; ++tries) {
      if (tries == 1500) errx(1, "the title '%s' was not recorded", title);
      sleep_ns(20L * kMillisecond);
      const int file = (int)MUST(open("lives.csv.tasks.csv", O_RDONLY | O_CLOEXEC));
      MUST(read(file, table, sizeof table - 1));
      close(file);
    }
  }
}

// The grandchild begins its program once its parent is gone.
static void leave_a_daemon(void) {
  const pid_t parent = getpid();
  if (MUST(fork()) != 0) return;
  MUST(setsid());
  while (getppid() == parent) sleep_ns(kMillisecond);
  fact("daemon_pid", getpid());
  MUST(execlp("task_lives", "task_lives", "exit", "daemon", NULL));
}

static void run_daemon(void) {
  int done[2];
  MUST(pipe(done));
  in_child("daemon_parent_pid", leave_a_daemon);
  close(done[1]);
  char byte = 0;
  MUST(read(done[0], &byte, 1));
}

static void all(void) {
  reuse_a_pid();
  in_child("exec_pid", compute_and_exec);
  in_child("threaded_exec_pid", exec_from_second_thread);
  in_child("renamed_pid", rename_self);
  for (int i = 0; i < kBriefProcesses; ++i) {
    snprintf(brief_argument, sizeof brief_argument, "number %d", i);
    in_child("brief_pid", exec_briefly);
  }
  memset(brief_argument, 'x', sizeof brief_argument - 1);
  in_child("long_pid", exec_briefly);
  in_child("titled_pid", take_titles);
  run_daemon();
}

static void* sleep_for_good(void* unused) {
  fact("sleeper_tid", gettid());
  pause();
  return unused;
}

static void family(const char* fifo) {
  start_thread(sleep_for_good);
  // A child, which has a title from before the recording, and a grandchild.
  for (int generation = 0; generation < 2; ++generation) {
    if (MUST(fork()) != 0) {
      if (generation == 0) break;
      set_title("job: old");
      fact("titled_pid", getpid());
      sleep_for_good(NULL);
    }
    MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
    if (generation == 1) sleep_for_good(NULL);
  }
  receive_byte((int)MUST(open(fifo, O_RDONLY | O_CLOEXEC)));
  run_daemon();
}

static void* do_nothing(void* unused) { return unused; }

static void flood(void) {
  const pid_t recorder = getppid();
  MUST(kill(recorder, SIGSTOP));
  pin(other_cpu);
  for (int i = 0; i < kFloodThreads; ++i) pthread_join(start_thread(do_nothing), NULL);
  reuse_a_pid();
  in_child("exec_pid", compute_and_exec);
  MUST(kill(recorder, SIGCONT));
  sleep_ns(300L * kMillisecond);
  snprintf(brief_argument, sizeof brief_argument, "later");
  in_child("later_pid", exec_briefly);
}

static void born_into(const char* folder) {
  struct clone_args arguments = {.flags = CLONE_INTO_CGROUP,
                                 .exit_signal = SIGCHLD,
                                 .cgroup = (uint64_t)MUST(open(folder, O_RDONLY | O_CLOEXEC))};
  const pid_t child = (pid_t)MUST(syscall(SYS_clone3, &arguments, sizeof arguments));
  if (child == 0) _exit(0);
  reap(child);
  fact("born_pid", child);
}

int main(int argc, char** argv) {
  need_arguments(argc, 1, "a mode");
  if (strcmp(argv[1], "exit") == 0) return 0;
  need_arguments(argc, 2, "a mode and its arguments");
  arguments_start = argv[0];
  arguments_bytes = (size_t)(strchr(argv[argc - 1], 0) + 1 - argv[0]);
  fact("pid", getpid());
  if (strcmp(argv[1], "family") == 0) {
    family(argv[2]);
  } else if (strcmp(argv[1], "into") == 0) {
    born_into(argv[2]);
  } else {
    need_arguments(argc, 3, "a mode and two CPUs");
    observed_cpu = number(argv[2]);
    other_cpu = number(argv[3]);
    if (strcmp(argv[1], "all") == 0) all();
    if (strcmp(argv[1], "reuse") == 0) reuse_a_pid();
    if (strcmp(argv[1], "flood") == 0) flood();
  }
  return 0;
}
