"""Adaptive against every number of slots on real pods, and the simulator against both.

The agent is the reference solution with a seeded pause: a stand-in, not a model. It takes about half an hour.
Give a folder to keep the runs in. If it holds them already, they are only read again.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from aos_operator.host.home import Home
from aos_operator.report.loading import load_run
from aos_operator.store.archive import FolderArchive
from aos_operator.stream.events import Paused
from aos_operator.stream.terms import CloseReason
from tests.e2e.bench import Bench
from tests.kubectl import Kubectl
from tests.runs import run
from tests.stand_ins.scripted_work import scripted_task

CORES, MEBIBYTES, TASKS = 0.25, 256, 16
KINDS = ("waiting", "cpu", "spikes", "mixed")
PREDICTED = [{"kind": "Sequential"}, {"kind": "Fixed", "slots": 2}, {"kind": "Adaptive"}]
OTHERS = [
    *({"kind": "Fixed", "slots": slots} for slots in range(3, 9)),
    {"kind": "Unbounded"},
    {"kind": "Adaptive", "useIsolated": True},
]


def drawn_task(kind, number):
    """Besides these steps, each begins with the agent's pause of about 2 s."""
    rng, name = random.Random(f"{kind} {number}"), f"{kind}-{number}"
    match KINDS[number % 3] if kind == "mixed" else kind:
        case "waiting":
            steps = [step for _ in range(2) for step in (("work", 0.02, 0), ("wait", rng.uniform(3, 5), 0))]
        case "cpu":
            steps = [("work", CORES * rng.uniform(3, 4), 0)]
        case "spikes":
            peak = round(MEBIBYTES * rng.uniform(0.28, 0.38))
            steps = [("work", CORES * rng.uniform(1.5, 2), peak), ("wait", rng.uniform(1.5, 2.5), 0)]
    return scripted_task(name, steps)


def manifest(name, count, limit, **spec):
    tasks = {kind: [drawn_task(kind, number) for number in range(count)] for kind in KINDS}
    return run(
        name,
        tasks=[task for its in tasks.values() for task in its],
        agent={"kind": "reference", "pause": {"mean": "2s", "stddev": "700ms"}},
        machine={"sharing": "Container", "cpu": f"{CORES:g}", "memory": f"{MEBIBYTES}Mi"},
        workloads=[
            {"name": kind, "tasks": [it["id"] for it in its], "arrivals": {"mean": "1s"}, "timeLimit": limit}
            for kind, its in tasks.items()
        ],
        attempts=3,
        parallelism=6,
        **spec,
    )


# A stream that is cut off ends at its limit whatever is predicted, so finishing times need one that is not.
RUNS = {
    "loaded": manifest("loaded", TASKS, "45s", policies=PREDICTED + OTHERS),
    "unhurried": manifest("unhurried", TASKS // 2, "2m", policies=PREDICTED, isolated={"enabled": False}),
}


def measure(name, folder):
    home = Home.default()
    bench = Bench(Kubectl(home.kubectl, home.kubeconfig).new_namespace(), home)
    try:
        bench.kubectl.apply(RUNS[name])
        wait = ("wait", "--for=condition=Complete", f"benchmarkrun/{name}", "--timeout=1h")
        bench.kubectl(*wait, timeout=3700)
        assert bench.aosctl("fetch", name, "--to", folder, "--journals-only").returncode == 0
    finally:
        bench.kubectl("delete", "namespace", bench.kubectl.namespace, "--wait=false")


def simulate(name, folder):
    file, to = folder / f"{name}.json", folder / f"{name}-simulated"
    file.write_text(json.dumps(RUNS[name]))
    command = [Path(sys.executable).with_name("aosctl"), "simulate", file, "--profiles", folder / "loaded"]
    subprocess.run([*command, "--to", to], check=True, stdout=subprocess.DEVNULL)
    return to


def figures(folder):
    """By workload and policy: the mean score and finishing time, and the overruns and pauses in all."""
    streams = {}
    for trial in load_run(FolderArchive(folder)).trials:
        if trial.summary.policy:
            streams.setdefault((trial.summary.workload, trial.summary.policy), []).append(trial.record)
    return {
        key: {
            "score": fmean(100 * fmean(task.reward or 0 for task in it.tasks.values()) for it in records),
            "seconds": fmean(it.working_seconds for it in records),
            "overruns": sum(it.closed.reason is CloseReason.MEMORY_OVERRUN for it in records),
            "pauses": sum(
                isinstance(one, Paused)
                for it in records
                for task in it.tasks.values()
                for one in task.decisions
            ),
        }
        for key, records in streams.items()
    }


def show_policies(real):
    fixed = ["sequential", *(f"fixed-{slots}" for slots in range(2, 9))]
    for kind in KINDS:
        best = max(real[kind, it]["score"] for it in fixed)
        print(f"\n{kind}: score, against the best Fixed, streams that overran, pauses")
        for policy in (*fixed, "unbounded", "adaptive", "adaptive-informed"):
            it = real[kind, policy]
            scores = f"{it['score']:5.1f} {it['score'] - best:+6.1f}"
            print(f"  {policy:18} {scores} {it['overruns']:3} {it['pauses']:3}")


def show_predictions(name, real, simulated):
    print(f"\n{name}: real and simulated score; real and simulated finishing time, and their ratio")
    for kind in KINDS:
        for policy in ("sequential", "fixed-2", "adaptive"):
            a, b = real[kind, policy], simulated[kind, policy]
            times = f"{a['seconds']:5.1f} {b['seconds']:5.1f} {b['seconds'] / a['seconds']:.3f}"
            print(f"  {kind:8} {policy:11} {a['score']:5.1f} {b['score']:5.1f}   {times}")


def main(folder):
    for name in RUNS:
        if not (folder / name).exists():
            measure(name, folder / name)
    show_policies(figures(folder / "loaded"))
    for name in RUNS:
        show_predictions(name, figures(folder / name), figures(simulate(name, folder)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
