"""Reports over 20,000 task results, and over a tenth as many. The journals are made up."""

import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.suites import AOSCTL
from tests.browser.chromium import find_chromium, launched, opened
from tests.runs import run, task, workload
from tests.stand_ins.sample_runs import MODEL
from tests.stand_ins.stored_run import Work, stored_run

TASKS_IN_WORKLOAD = 20
ROUNDS = 3
# The least that any report must do.
PARSE_ONLY = (
    "import json, pathlib, sys\n"
    "for path in pathlib.Path(sys.argv[1]).rglob('*.jsonl'): [json.loads(it) for it in path.open()]"
)


def made_up(folder, workloads):
    """Each workload gives 400 results: 20 tasks, 4 attempts, alone and under 4 policies."""
    luck = random.Random(0)
    ids = [f"task-{n}" for n in range(workloads * TASKS_IN_WORKLOAD)]
    manifest = run(
        tasks=[task(it, tags=[f"kind-{n % 10}"]) for n, it in enumerate(ids)],
        agent={"kind": "command", "command": "solve"},
        model=MODEL,
        workloads=[
            workload("Normal", "20m", f"w{n}", tier=f"tier-{n % 2}", tasks=ids[n::workloads])
            for n in range(workloads)
        ],
        policies=[{"kind": "Fixed", "slots": it} for it in (1, 2, 4, 8)],
        attempts=4,
    )
    return stored_run(
        folder, manifest, lambda *_: Work(luck.choice([0, 0.5, 1, 1]), luck.uniform(30, 120), turns=10)
    )


def measured(*command):
    """Seconds, and the peak MiB of the command and its workers together, with shared pages counted once."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, TypeError):  # it ended meanwhile
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                sizes = (Path(f"/proc/{it}/smaps_rollup").read_text() for it in (process.pid, *children))
                peak = max(peak, sum(int(re.search(r"Pss: +(\d+)", it)[1]) for it in sizes))
            time.sleep(0.1)
    assert process.returncode == 0, command
    return time.perf_counter() - began, peak / 1024


def reporting(large, small):
    def report(folder, ending):
        return [AOSCTL, "report", folder, "--file", folder.with_suffix(ending)]

    commands = {
        "parsing": [sys.executable, "-c", PARSE_ONLY, large],
        "a tenth": report(small, ".html"),
        **{ending: report(large, ending) for ending in (".txt", ".json", ".csv", ".html")},
    }
    rounds = [{name: measured(*command) for name, command in commands.items()} for _ in range(ROUNDS)]
    took = {name: median(it[name][0] for it in rounds) for name in commands}
    size = sum(it.stat().st_size for it in large.rglob("*.jsonl")) / 2**20
    print(f"{size:.0f} MiB of journals; a tenth of the results takes {took['a tenth']:.1f} s")
    for name in list(commands)[2:]:
        peak = max(it[name][1] for it in rounds)
        print(f"{name}: {took[name]:.1f} s, {took[name] / took['parsing']:.2f} times parsing; {peak:.0f} MiB")


def using(browser, file):
    """Seconds to open the page, and then to find a trial and a task in it."""
    began = time.perf_counter()
    page, faults = opened(browser, file)
    shown = time.perf_counter()
    page.fill("#trial-filter", "w1 under fixed-2")
    page.fill("#task-filter", "task-1")
    assert not faults, faults
    return shown - began, time.perf_counter() - shown


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folders = made_up(Path(scratch, "large"), 50), made_up(Path(scratch, "small"), 5)
        reporting(*folders)
        if find_chromium():
            with launched() as chromium:
                pages = [it.with_suffix(".html") for it in folders]
                _, few, many = (using(chromium, it) for it in (pages[1], pages[1], pages[0]))
            print(
                f"the page of {pages[0].stat().st_size / 2**20:.0f} MiB opens in {many[0]:.1f} s,"
                f" {many[0] / few[0]:.1f} times a tenth's, and answers two searches in {many[1]:.2f} s"
            )
