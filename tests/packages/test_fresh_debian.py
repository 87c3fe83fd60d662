"""A newcomer's first steps, on a Debian 12 that has only git and make."""

import json
import re

import pytest

from support.debian import INSTALL, REPOSITORY, add_security_archive, sh
from support.guest import run_in_guest

pytestmark = pytest.mark.packages


@pytest.fixture(scope="module")
def server(with_packages):
    return with_packages()


def check_installation(root):
    version = sh(root, "shimobserve --version").split()[1]
    built = sh(root, f"""
        {INSTALL} cmake g++ pkgconf python3-matplotlib python3-pandas >&2
        cd $(mktemp -d)
        cc /srv/consumer/consumer.c $(pkg-config --cflags --libs shimobserve) -o /tmp/tagger
        (cmake /srv/consumer && make) >&2
        /tmp/tagger; ./from_c; ./from_cpp""")
    assert built.split() == [version] * 3

    sh(root, "shimobserve --cpu 0 -o /tmp/run.csv -- sh -c '/tmp/tagger; "
             "dd if=/dev/zero of=/dev/null bs=1 count=5000'")
    summary = json.loads(sh(root, "shimreport summary /tmp/run.csv --json"))
    assert {"dd", "tagger"} <= {task["comm"] for task in summary["tasks"]}
    assert {call["name"]: call["calls"] for call in summary["syscalls"]}["write"] >= 5000
    assert "tagger" in sh(root, "cd /tmp; shimobserve-analyze run.csv --rows 1000")
    counted = json.loads(sh(root, "shimstat --events page-faults --json -- true"))
    assert counted["page-faults"] > 0


def test_make_alone_names_what_it_lacks(fresh_debian):
    said = sh(fresh_debian(), f"git clone -q {REPOSITORY} /clone; cd /clone; ! make 2>&1")
    assert "libbpf-dev" in said and "make deps" in said


def test_make_demo_needs_no_other_step(developer):
    assert "gzip" in (developer / "demo.log").read_text().split("analyze.py")[1]
    assert list(developer.glob("clone/build/demo/**/*.png"))
    installed = sh(developer, "dpkg-query -W")
    assert "qemu" not in installed and "linux-headers" not in installed


def test_the_packages_work(server):
    sh(server, f"cd /srv/build/packages; {INSTALL} ./shimobserve_*.deb ./libshimobserve*.deb")
    check_installation(server)
    sh(server, "apt-get purge --yes shimobserve libshimobserve0 libshimobserve-dev")
    assert sh(server, "find /usr /lib/ /etc -name '*shimobserve*' ! -path '/usr/src/*'") == ""


@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_dkms_builds_a_module_that_loads(server, kernel):
    flags = ("--kernel", kernel, "--build", "none")
    release = run_in_guest("uname -r", *flags).strip()
    add_security_archive(server)
    sh(server, f"INITRD=No {INSTALL} linux-headers-{release} /srv/build/packages/*-dkms_*.deb")
    module, = server.glob(f"lib/modules/{release}/updates/dkms/shim_signal.ko*")
    assert run_in_guest("ls /dev/shim_signal", *flags, "--module", module) == "/dev/shim_signal\n"


def test_make_install_outlives_the_checkout(developer):
    sh(developer, "cd /clone; make install; cd /; mv /clone /elsewhere")
    try:
        check_installation(developer)
    finally:
        sh(developer, "mv /elsewhere /clone; cd /clone; make uninstall")
    assert sh(developer, "find /usr/local -name '*shim*'") == ""


def test_cmake_fetches_the_library_from_git(developer):
    built = sh(developer, f"""
        cd $(mktemp -d)
        (cmake /srv/consumer -DSHIMOBSERVE_GIT={REPOSITORY} && make -j2) >&2
        ./from_c; ./from_cpp""")
    assert built.split() == [sh(developer, "/clone/build/bin/shimobserve --version").split()[1]] * 2


def test_make_test_needs_no_other_step(fresh_debian):
    log = sh(fresh_debian(), f"git clone -q {REPOSITORY} /clone; cd /clone; make test")
    assert re.search(r"(?m)^[1-9]\d* passed, 0 failed, \d+ skipped$", log)
