// wake_sources ROUNDS: wakes a blocked child ROUNDS times in each of several ways, all on one CPU.
// Each way's fact is the tid of its child.
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>

#include "workload.h"

static long rounds;
static int waiting_end;
static int waking_end;
static int* futex_word;

static void read_line(void) {
  char line[8];
  MUST(read(waiting_end, line, sizeof line));
}

static void write_line(pid_t child) {
  (void)child;
  MUST(write(waking_end, "\n", 1));
}

static void wait_on_futex(void) {
  MUST(syscall(SYS_futex, futex_word, FUTEX_WAIT, *futex_word, NULL));
}

static void wake_futex(pid_t child) {
  (void)child;
  MUST(syscall(SYS_futex, futex_word, FUTEX_WAKE, 1));
}

static void stop_self(void) { raise(SIGSTOP); }

static void continue_child(pid_t child) { MUST(kill(child, SIGCONT)); }

static void nap(void) { sleep_ns(2000000); }

// Without `wake`, the child's waits end by themselves.
static void run(const char* name, void (*wait)(void), void (*wake)(pid_t)) {
  const pid_t child = (pid_t)MUST(fork());
  if (child == 0) {
    mark();
    for (long round = 0; round < rounds; ++round) wait();
    mark();
    _exit(0);
  }
  for (long round = 0; wake != NULL && round < rounds; ++round) {
    if (wait == stop_self) {
      MUST(waitpid(child, NULL, WUNTRACED));
    } else {
      await_sleep(child);
    }
    wake(child);
  }
  reap(child);
  fact(name, child);
}

static void open_loopback(void) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  waiting_end = (int)MUST(socket(AF_INET, SOCK_DGRAM, 0));
  waking_end = (int)MUST(socket(AF_INET, SOCK_DGRAM, 0));
  MUST(bind(waiting_end, &address, length));
  MUST(getsockname(waiting_end, &address, &length));
  MUST(connect(waking_end, &address, length));
}

// A work item hands what is written to a terminal to its reader.
static void open_terminal(void) {
  waking_end = (int)MUST(posix_openpt(O_RDWR | O_NOCTTY));
  MUST(unlockpt(waking_end));
  waiting_end = (int)MUST(open(ptsname(waking_end), O_RDWR | O_NOCTTY));
}

// The child may not have run yet when the work item has been queued.
static void write_line_and_await_echo(pid_t child) {
  write_line(child);
  for (char echo = 0; echo != '\n';) MUST(read(waking_end, &echo, 1));
  sleep_ns(5000000);
}

int main(int argc, char** argv) {
  need_arguments(argc, 1, "ROUNDS");
  rounds = number(argv[1]);
  fact("rounds", rounds);
  fact("waker", gettid());

  int ends[2];
  MUST(pipe(ends));
  waiting_end = ends[0];
  waking_end = ends[1];
  run("pipe", read_line, write_line);
  open_loopback();
  run("loopback", read_line, write_line);
  open_terminal();
  run("terminal", read_line, write_line_and_await_echo);

  futex_word = shared_memory(sizeof *futex_word);
  run("condition", wait_on_futex, wake_futex);
  *futex_word = 2;
  run("mutex", wait_on_futex, wake_futex);
  run("stopped", stop_self, continue_child);
  run("timer", nap, NULL);
  return 0;
}
