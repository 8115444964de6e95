"""Adaptive against fixed numbers of slots on real pods, and the simulator against both.

The agent is the reference solution with a seeded pause: a stand-in, not a model. It takes about half an hour.
Give a folder to keep the runs in. If it holds them already, they are only read again. Names from RUNS may
follow, to measure only those.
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
OTHERS = [*({"kind": "Fixed", "slots": slots} for slots in range(3, 9)), {"kind": "Unbounded"}]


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


def manifest(name, count, limit, sharing="Container", kinds=KINDS, attempts=3, **spec):
    tasks = {kind: [drawn_task(kind, number) for number in range(count)] for kind in kinds}
    return run(
        name,
        tasks=[task for its in tasks.values() for task in its],
        agent={"kind": "reference", "pause": {"mean": "2s", "stddev": "700ms"}},
        machine={"sharing": sharing, "cpu": f"{CORES:g}", "memory": f"{MEBIBYTES}Mi"},
        workloads=[
            {"name": kind, "tasks": [it["id"] for it in its], "arrivals": {"mean": "1s"}, "timeLimit": limit}
            for kind, its in tasks.items()
        ],
        attempts=attempts,
        parallelism=6,
        **spec,
    )


def on_pod(name, kinds, slots):
    policies = [{"kind": "Fixed", "slots": slots}, {"kind": "Adaptive"}]
    # Streams with seed 0 were studied in designing the policy.
    return manifest(name, TASKS, "45s", "Pod", kinds, policies=policies, isolated={"enabled": False}, seed=1)


# A stream that is cut off ends at its limit whatever is predicted, so finishing times need one that is not.
RUNS = {
    "loaded": manifest("loaded", TASKS, "45s", policies=PREDICTED + OTHERS),
    "unhurried": manifest("unhurried", TASKS // 2, "2m", policies=PREDICTED, isolated={"enabled": False}),
    "pod-alone": manifest("pod-alone", TASKS, "45s", "Pod", attempts=1, policies=[]),
    # These have only the number of slots that does best in the run "loaded".
    "pod-light": on_pod("pod-light", ("waiting", "mixed"), 6),
    "pod-heavy": on_pod("pod-heavy", ("cpu", "spikes"), 2),
}
# For each run with streams, the run whose isolated trials predict it.
PROFILES = {"loaded": "loaded", "unhurried": "loaded", "pod-light": "pod-alone", "pod-heavy": "pod-alone"}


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
    command = [Path(sys.executable).with_name("aosctl"), "simulate", file, "--to", to]
    subprocess.run([*command, "--profiles", folder / PROFILES[name]], check=True, stdout=subprocess.DEVNULL)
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


def show(name, real, simulated):
    print(f"\n{name}: real and simulated score, overruns, pauses, real and simulated seconds, their ratio")
    for (kind, policy), a in sorted(real.items()):
        b = simulated[kind, policy]
        scores = f"{a['score']:5.1f} {b['score']:5.1f} {a['overruns']:3} {a['pauses']:3}"
        times = f"{a['seconds']:5.1f} {b['seconds']:5.1f} {b['seconds'] / a['seconds']:.3f}"
        print(f"  {kind:8} {policy:11} {scores}   {times}")


def main(folder, names):
    for name in names:
        if not (folder / name).exists():
            measure(name, folder / name)
    for name, alone in PROFILES.items():
        if (folder / name).exists() and (folder / alone).exists():
            show(name, figures(folder / name), figures(simulate(name, folder)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch), sys.argv[2:] or RUNS)
