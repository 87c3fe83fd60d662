// case_client PORT GAP_US REQUEST: one paced client of a server on loopback. It sends REQUEST,
// reads the reply, and sleeps for 0.5 to 1.5 times GAP_US, until it is killed. With a GAP_US of 0
// it asks once and prints the reply. A REQUEST of "now" sends the time on CLOCK_MONOTONIC.
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "workload.h"

int main(int argc, char** argv) {
  need_arguments(argc, 3, "PORT GAP_US REQUEST");
  const long gap_ns = number(argv[2]) * 1000;
  const int fd = (int)MUST(socket(AF_INET, SOCK_STREAM, 0));
  const struct sockaddr_in server = {AF_INET, htons(number(argv[1])), {htonl(INADDR_LOOPBACK)}};
  MUST(connect(fd, &server, sizeof server));
  srandom(getpid());
  for (;;) {
    if (strcmp(argv[3], "now") == 0) {
      MUST(dprintf(fd, "%ld\n", now_ns()));
    } else {
      MUST(write(fd, argv[3], strlen(argv[3])));
    }
    char reply[4096];  // every reply is small, and comes in one piece
    const long size = MUST(read(fd, reply, sizeof reply));
    if (size == 0) errx(1, "the server closed the connection");
    if (gap_ns == 0) return write(STDOUT_FILENO, reply, size) == size ? 0 : 1;
    sleep_ns(gap_ns / 2 + random() % gap_ns);
  }
}
