"""Runs pod tests in a Debian guest with systemd and cgroup v2. It needs root, but no KVM.

The guest is user-mode Linux, an ordinary process. It has no network device, and sees only its own folder.
"""

import argparse
import os
import platform
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.host import cgroups, packages, privileges, tools
from aos_operator.host.commands import locked, output_of, remove_tree
from aos_operator.host.home import Home
from aos_operator.images import coredns, debian
from aos_operator.images import operator as operator_image
from aos_operator.sdk.embedded import print_progress as report
from tests.guest.root import CHECKOUT, Root

TESTS = "smoke or test_machine or test_pod_machine or test_vandalism or test_adaptive"
MEMORY, DISK, CPUS = "8G", "20G", 2
TIMEOUT_SECONDS = 3600  # on the guest's clock
_PACKAGES = (
    "systemd,dbus,procps,ca-certificates,curl,git,make,python3-venv,gcc,libc6-dev,bc,bison,flex,xz-utils"
)
_INSTALL = """
make install
.venv/bin/python -m compileall -q operator tests || true
.venv/bin/python -m tests.guest.packages
gcc -O2 -Wall -Werror -shared -fPIC -o /slow_clock.so tests/guest/slow_clock.c
"""
_IMAGES = (debian.sandbox, debian.operator_base, operator_image.build, coredns.build)
_KERNEL_OPTIONS = Path(__file__).with_name("kernel.config")


def build_on_host(home):
    """Builds the programs and images in the host's AOS_HOME. Returns where the guest mounts each."""
    for folder, mode in ((home.logs, 0o750), (home.images, 0o700)):
        folder.mkdir(mode, exist_ok=True)
    with locked(home.root / "cluster.lock", report):
        packages.install(home, report)
        tools.install(home, report)
        images = [build(home, report) for build in _IMAGES]
        images.append(debian.pause(home, debian.sandbox(home, report)))
    return {"/host/tools": home.tools} | {f"/host/images/{it.folder.name}": it.folder for it in images}


def prepare(root, home):
    mirrors = os.environ.get("AOS_DEBIAN_MIRROR", "").split()
    root.bootstrap("bookworm", mirrors, [f"--include={_PACKAGES}"], home, report)
    root.copy_checkout()
    report("Installing the checkout in the guest")
    root.run("install", _INSTALL)
    built_from = root.path("linux.config")
    if not built_from.exists() or built_from.read_text() != _KERNEL_OPTIONS.read_text():
        report("Building the guest's kernel, which takes some minutes")
        root.run("kernel", "sh tests/guest/build-kernel.sh")


def boot(root, mounts, command, slowdown):
    """Runs a shell command in the guest, and returns its exit status."""
    disk, session = root.path("disk"), root.folder.with_name("session")
    status = session / "status"
    # A guest that did not finish may have left half an image on its disk.
    if not (status.exists() and disk.exists()):
        disk.unlink(missing_ok=True)
        output_of(["mkfs.ext4", "-q", "-O", "^has_journal", disk, DISK])
    remove_tree(session)
    session.mkdir()
    (session / "command").write_text(command)
    kernel = [
        *("/linux", f"mem={MEMORY}", f"ncpus={CPUS}", "seccomp=on", "ubda=/disk", "uml_dir=/run"),
        *("rootfstype=hostfs", "ro", f"init={CHECKOUT}/tests/guest/init.sh"),
        *("con=null", "con0=null,fd:1", "loglevel=2"),
    ]
    variables = ["HOME=/run", "LD_PRELOAD=/slow_clock.so", f"SLOWDOWN={slowdown}"]
    inner = root.command("env", "-i", *variables, *kernel, mounts=mounts | {"/session": session})
    report("Booting the guest")
    with _full_cpu_weight(f"{Home.default().tag}-guest") as launcher:
        command = ["setpriv", "--pdeathsig=KILL", *launcher, "unshare", "--net", *inner]
        _relay_output(command, slowdown * TIMEOUT_SECONDS)
    if not status.exists():
        raise SetupError(f"The guest crashed, or had not finished after {slowdown * TIMEOUT_SECONDS} s.")
    report(f"The guest's logs are in {session}")
    return int(status.read_text())


@contextmanager
def _full_cpu_weight(name):
    """Yields a prefix for a command that is to have an embedded node's weight against the host's programs."""
    has_systemd, delegated = Path("/run/systemd/system").is_dir(), cgroups.delegated_controllers
    placement = cgroups.choose_placement(
        name, cgroups.own_hierarchies(), has_systemd=has_systemd, delegated=delegated
    )
    if placement.launcher:
        yield placement.launcher
        return
    (folder,) = (it for kinds, it in placement.folders.items() if not kinds or "cpu" in kinds.split(","))
    folder.mkdir(exist_ok=True)
    try:
        cgroups.set_cpu_weight(folder)
        yield ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', folder]
    finally:
        cgroups.remove(folder)


def _relay_output(command, timeout):
    # The guest signals its whole process group when it halts, and makes its output non-blocking.
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as guest:
        timer = threading.Timer(timeout, guest.kill)
        timer.start()
        try:
            for line in guest.stdout:
                print(line.decode(errors="replace").rstrip(), flush=True)
                if line.startswith(b"Kernel panic"):  # after which a guest with several CPUs spins
                    break
        finally:
            timer.cancel()
            guest.kill()


def guest_command(only):
    """As `make smoke`: first side by side, then the tests that must run alone."""
    pytest = ["pytest", "-v", "tests/e2e", "-k", only]
    # pytest exits with 5 if it selects no test, as either part may. Both together must select some.
    parts = [[*pytest, "-n", "2", "--maxschedchunk=1", "-m", "not alone"], [*pytest, "-m", "alone"]]
    first, second = (["sh", "-c", f"{shlex.join(it)} || [ $? = 5 ]"] for it in parts)
    run = ["python", "-m", "tests.e2e.with_cluster", *first, "--then", *second]
    return f"{shlex.join([*pytest, '--collect-only', '-qqq'])} && {shlex.join(run)}"


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.guest", description=__doc__)
    parser.add_argument("--only", default="", help="which tests to run, as for pytest -k")
    parser.add_argument("--slowdown", type=int, choices=range(1, 21), default=4, metavar="1..20")
    options = parser.parse_args(arguments)
    if platform.machine() != "x86_64":
        return "error: the guest needs an x86-64 host"
    # As an exception, a request to stop still removes the guest's cgroup.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    home = Home.default()
    try:
        if reason := privileges.why_host_unsupported():
            raise SetupError(f"The guest cannot run here: {reason}.")
        if not privileges.is_root():
            raise SetupError("The guest needs root. `make test-v2` calls sudo for you.")
        root = Root(home.root / "guest" / "debian-12")
        with locked(root.folder.with_name("lock"), report):
            root.folder.parent.chmod(0o700)  # The guest's files include setuid programs.
            mounts = build_on_host(home)
            prepare(root, home)
            return boot(root, mounts, guest_command(options.only or TESTS), options.slowdown)
    except SetupError as error:
        return f"error: {error}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
