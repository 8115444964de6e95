"""Checking a suite of many tasks, and pushing a large one. The tasks are generated stand-ins."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from aos_operator.host.home import Home
from aos_operator.store import layout
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import compute_suite_digest
from tests.e2e.bench import OPERATOR_NAMESPACE
from tests.kubectl import Kubectl
from tests.task_folders import SANDBOX, harbor_task

AOSCTL = Path(sys.executable).with_name("aosctl")
MIB = 2**20
TASKS = 5000
ROUNDS = 3
PUSHED_MIB = (64, 1024)


def measured(*command, env=None):
    """Seconds, and peak resident MiB."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def checking(folder):
    for number in range(TASKS):
        files = {
            "instruction.md": f"Task {number}. " + "Some words about it. " * 75,
            "environment/Dockerfile": f"FROM debian:12\nCOPY data.csv /app/\nENV N={number}\n",
            "environment/data.csv": f"{number},x\n" * 500,
            "tests/test_it.py": f"def test_it():\n    assert {number}\n" * 50,
        }
        harbor_task(folder / str(number // (TASKS // 10)) / f"task-{number}", SANDBOX, files=files)
    commands = {
        "all": [AOSCTL, "suite", "check", folder],
        "a tenth": [AOSCTL, "suite", "check", folder / "0"],
        "hashing": ["find", folder, "-type", "f", "-exec", "sha256sum", "{}", "+"],
    }
    rounds = [{name: measured(*command)[0] for name, command in commands.items()} for _ in range(ROUNDS)]
    took = {name: median(it[name] for it in rounds) for name in commands}
    print(
        f"suite check of {TASKS:,} tasks: {took['all']:.1f} s, {took['all'] / took['hashing']:.1f} times"
        f" sha256sum of their files, and {took['all'] / took['a tenth']:.1f} times a tenth of them"
    )


def pushing(folder, home):
    system, env = Kubectl(home.kubectl, home.kubeconfig, OPERATOR_NAMESPACE), {"KUBECONFIG": home.kubeconfig}
    peaks = []
    for size in PUSHED_MIB:
        with (harbor_task(folder / str(size)) / "tests/data").open("wb") as file:
            file.writelines(os.urandom(MIB) for _ in range(size))
        took, peak = measured(AOSCTL, "suite", "push", folder / str(size), env=os.environ | env)
        said = system("exec", "deployment/aos-operator", "--", "grep", "VmHWM", "/proc/1/status")
        peaks.append((peak, int(said.split()[1]) / 1024))
        print(f"suite push of {size} MiB: {took:.1f} s; MiB: aosctl {peak:.0f}, operator {peaks[-1][1]:.0f}")
        suite, _ = read_folder(folder / str(size))
        large = max(suite.files(), key=lambda it: it.size)
        for key in (layout.suite(compute_suite_digest(suite)), layout.blob(large.digest)):
            (home.store / key).unlink()
    ours, operators = (large / small for small, large in zip(*peaks, strict=True))
    print(f"peak memory, large over small: aosctl {ours:.2f}, operator {operators:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pushing(Path(scratch, "large"), Home.default())
        checking(Path(scratch, "many"))
