// tagged_forks PARENTS CHILDREN [DESCRIPTORS [USER]]: each parent forks that many children, one
// after another. Each child holds a tag of its own around one getppid call, and exits. With
// DESCRIPTORS, that is the children's RLIMIT_NOFILE, soft and hard. With USER, they run as that
// uid.
//
// With STOP_PARENT_MS set in the environment, the process that started this one is stopped for as
// long as the children run, and for at least that many milliseconds.
#include <shimobserve/shim.h>
#include <signal.h>
#include <sys/resource.h>

#include "workload.h"

static void fork_children(long first_tag, long children) {
  for (long tag = first_tag; tag < first_tag + children; ++tag) {
    const pid_t child = (pid_t)MUST(fork());
    if (child == 0) {
      shim_tag(tag);
      call_getppid(1);
      shim_tag(0);
      _exit(0);
    }
    reap(child);
  }
}

int main(int argc, char** argv) {
  need_arguments(argc, 2, "PARENTS CHILDREN [DESCRIPTORS [USER]]");
  const long parents = number(argv[1]);
  const long children = number(argv[2]);
  const char* stop_ms = getenv("STOP_PARENT_MS");
  const long began_ns = now_ns();
  if (stop_ms != NULL) MUST(kill(getppid(), SIGSTOP));

  for (long parent = 0; parent < parents; ++parent) {
    if (MUST(fork()) != 0) continue;
    if (argc > 3) {
      const struct rlimit limit = {number(argv[3]), number(argv[3])};
      MUST(setrlimit(RLIMIT_NOFILE, &limit));
    }
    if (argc > 4) MUST(setuid((uid_t)number(argv[4])));
    fork_children(1 + parent * children, children);
    _exit(0);
  }
  int failures = 0;
  for (int status = 0; wait(&status) > 0;) failures += status != 0;

  if (stop_ms != NULL) {
    const long left_ns = began_ns + number(stop_ms) * 1000000 - now_ns();
    if (left_ns > 0) sleep_ns(left_ns);
    MUST(kill(getppid(), SIGCONT));
  }
  return failures != 0;
}
