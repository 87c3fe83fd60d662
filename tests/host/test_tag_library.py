"""What a program that tags loads, calls and exposes, and the examples of the manual."""

import json
import os
import subprocess
import sys

import pytest

from support.paths import BUILD, LIB, SOURCE

needs_root = pytest.mark.skipif(os.geteuid() != 0 or not {0, 1} <= os.sched_getaffinity(0),
                                reason="it takes root, and CPUs 0 and 1")

# Strict seccomp kills it at any syscall but read, write and exit, and at any rdtsc.
ONLY_TAGS = """
#include <linux/seccomp.h>
#include <shimobserve/shim.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(void) {
  char byte;
  int i;
  shim_tag(1);
  if (write(1, "\\n", 1) != 1 || read(0, &byte, 1) < 0) return 1;
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) return 1;
  for (i = 0; i < 1000; ++i) shim_tag(i);
  return (int)syscall(SYS_exit, 0);
}
"""

# As another user, listens where an observer would, and counts the descriptors that it is sent.
EAVESDROPPER = """
import os, socket, subprocess, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
listener.bind("\\0shimobserve/tags/0")
os.seteuid(int(sys.argv[2]))
listener.listen()
os.seteuid(0)
subprocess.run([sys.argv[1]], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
print(len(socket.recv_fds(listener.accept()[0], 1, 1)[1]))
"""


def output_of(*argv, **options):
    return subprocess.run([*map(str, argv)], check=True, capture_output=True, text=True,
                          **options).stdout


@pytest.fixture(scope="module")
def only_tags(tmp_path_factory):
    program = tmp_path_factory.mktemp("tags") / "only_tags"
    output_of("cc", "-xc", "-", "-O2", "-Wall", "-Werror", f"-I{SOURCE}/userspace/include",
              f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lshimobserve", "-o", program, input=ONLY_TAGS)
    return program


@needs_root
def test_unobserved_it_makes_no_syscall_reads_no_clock_and_loads_little(only_tags):
    # A network namespace hides it from the socket of any observer that happens to run.
    with subprocess.Popen(["unshare", "--net", only_tags], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with open(f"/proc/{process.pid}/maps") as file:
            maps = file.read()
        marker = f"/proc/{process.pid}/map_files/30000-40000"
        as_other = subprocess.run(["setpriv", "--reuid=65534", "head", "-c1", marker],
                                  capture_output=True, check=False)
        assert os.stat(marker).st_mode & 0o777 == 0o600
    assert process.returncode == 0
    assert "libshimobserve" in maps and "libbpf" not in maps and "libpfm" not in maps
    assert as_other.returncode != 0 and not as_other.stdout


@needs_root
@pytest.mark.parametrize("listener_uid, descriptors", [(0, 1), (1234, 0)])
def test_only_root_or_its_own_user_is_sent_the_memory(only_tags, listener_uid, descriptors):
    assert int(output_of("unshare", "--net", sys.executable, "-c", EAVESDROPPER, only_tags,
                         listener_uid)) == descriptors


@needs_root
def test_the_manuals_server_shows_its_slow_requests(tmp_path):
    recording = tmp_path / "server.shim"
    output_of("shimobserve", "--cpu", "all", "-o", recording, "--",
              BUILD / "examples/tagged_server")
    report = json.loads(output_of("shimreport", "explain", recording, "--json", "--count", 3000,
                                  "--name", "GET"))
    durations = {request["tag"]: request["duration_ns"] for request in report["slow"]}
    assert len(durations) == 3000
    assert min(durations[tag] for tag in ("700", "1700", "2700")) >= 5_000_000


@needs_root
def test_the_harvesting_example_reports_every_policy():
    _, *lines = map(str.split, output_of(BUILD / "examples/harvest", 1, 0, 50).splitlines())
    assert [line[0] for line in lines] == ["none", "ungated", "idle-only", "per-period",
                                           "per-request"]
    assert all(float(line[1]) >= 50 for line in lines)  # a request is about 100 us of work
