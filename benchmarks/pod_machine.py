"""What a Pod machine costs, and how its tasks contend, on real pods. Every agent is a stand-in.

Name `set_up`, `contention` or `releases` to run only that.
"""

import sys
import time
from statistics import median, quantiles

from aos_operator.planning.sandboxes import MAX_POD_CONTAINERS
from aos_operator.stream.events import ClockStarted, Ended, Released, Sampled, Scheduled, Started
from aos_operator.suites.task import DEFAULT_IMAGE
from benchmarks.speed import complete, in_new_namespace
from tests.e2e.bench import selector
from tests.e2e.processes import cgroup_folder
from tests.kubectl import eventually
from tests.runs import run, task, workload

ROUNDS, MIB = 3, 2**20
SIZE = {"cpu": "1", "memory": "512Mi"}
RELEASES, RELEASE_GAP = 120, 0.203


def on_a_pod_machine(tasks, arrivals, policy="Unbounded", **machine):
    return run(
        tasks=tasks,
        machine={"sharing": "Pod"} | SIZE | machine,
        workloads=[workload(arrivals, "10m")],
        policies=[{"kind": policy}],
        isolated={"enabled": False},
    )


def held_bytes(cgroup):
    """All that is charged to a cgroup, the kernel's own memory included, but for the page cache."""
    stat = dict(line.split() for line in (cgroup / "memory.stat").read_text().splitlines())
    if "total_cache" in stat:
        return int((cgroup / "memory.usage_in_bytes").read_text()) - int(stat["total_cache"])
    return int((cgroup / "memory.current").read_text()) - int(stat["file"])


def pod_mebibytes(bench, pod):
    container = pod["spec"]["containers"][0]["name"]
    return held_bytes(cgroup_folder(bench.home, pod, container, "memory").parent) / MIB


def bare_pod(bench, count):
    container = {"image": DEFAULT_IMAGE, "command": ["sleep", "infinity"]}
    spec = {
        "containers": [container | {"name": f"c{number}"} for number in range(count)],
        "resources": {"requests": SIZE, "limits": SIZE},
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
    }
    began = time.time()
    bench.kubectl.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": spec})
    bench.kubectl("wait", "--for=condition=Ready", "pod/bare", "--timeout=300s")
    return time.time() - began, 0, pod_mebibytes(bench, bench.kubectl.get("pod", "bare"))


def our_pods(bench, count):
    """Every task sleeps at once, so that each supervisor has all its threads."""
    tasks = [task(f"t{number}", "exec sleep 12") for number in range(count)]
    began = time.time()
    bench.kubectl.apply(on_a_pod_machine(tasks, "Burst"))
    bench.kubectl("wait", "--for=create", "taskarrivals", "-l", selector(task="t0"), "--timeout=60s")
    running = "--for=jsonpath={.status.phase}=Running"
    bench.kubectl("wait", running, "taskarrivals", "-l", selector(task=f"t{count - 1}"), "--timeout=300s")
    pods = sorted(bench.kubectl.items("pods"), key=lambda it: "resources" in it["spec"])
    proctor, machine = (pod_mebibytes(bench, it) for it in pods)
    eventually(lambda: bench.status()["phase"] == "Succeeded", "the run", limit=300)
    return bench.events(ClockStarted)[0].unix_time - began, proctor, machine


def set_up():
    print("Seconds from `kubectl apply` until the clock starts, or a bare pod is ready, and MiB in use")
    for count, rounds in ((30, ROUNDS), (MAX_POD_CONTAINERS, 1)):
        found = {our_pods: [], bare_pod: []}
        for runner in list(found) * rounds:
            in_new_namespace(lambda bench, it=runner, n=count, to=found: to[it].append(it(bench, n)))
        (ours, proctor, machine), (bare, _, bare_memory) = (
            map(median, zip(*it, strict=True)) for it in found.values()
        )
        print(f"  {count} tasks: {ours:.1f} s against {bare:.1f} s, {ours / bare:.2f} times")
        print(f"    proctor {proctor:.0f} and machine {machine:.0f} MiB, against {bare_memory:.0f} MiB")


def contention():
    work = "exec awk 'BEGIN { for (i = 0; i < 1e8; i++) total += i }'"
    took = {1: [], 4: []}

    def measure(bench, count):
        complete(bench, on_a_pod_machine([task(f"t{it}", work) for it in range(count)], "Burst", cpu="500m"))
        took[count].append(
            max(it.at for it in bench.events(Ended)) - min(it.at for it in bench.events(Started))
        )

    for count in list(took) * ROUNDS:
        in_new_namespace(lambda bench, count=count: measure(bench, count))
    alone, together = map(median, took.values())
    print(
        f"A CPU-bound task on half a core: {alone:.1f} s alone; the last of four ends after {together:.1f} s"
    )
    print(
        f"  {together / alone:.2f} times; by round",
        *(f"{b / a:.2f}" for a, b in zip(*took.values(), strict=True)),
    )


def release_lags(bench):
    spin = f"timeout {3 + RELEASES * RELEASE_GAP:.0f} sh -c 'while :; do :; done'; true"
    hogs = [task(f"hog{number}", spin) for number in range(4)]
    due = {f"t{number}": f"{2 + number * RELEASE_GAP:.3f}s" for number in range(RELEASES)}
    schedule = {it["id"]: "0s" for it in hogs} | due
    complete(bench, on_a_pod_machine([*hogs, *map(task, due)], schedule, cpu="500m"))
    planned = {it.task: it.due for it in bench.events(Scheduled) if it.task in due}
    lags = [1000 * (it.at - planned[it.task]) for it in bench.events(Released) if it.task in due]
    first, *_, last = (it for it in bench.events(Sampled) if 2 < it.at < RELEASES * RELEASE_GAP)
    cores = (last.cpu_seconds - first.cpu_seconds) / (last.at - first.at)
    p99 = quantiles(lags, n=100, method="inclusive")[98]
    print(f"  median {median(lags):.1f}, p99 {p99:.1f}, with {cores:.2f} cores in use")


def releases():
    print(f"Milliseconds by which {RELEASES} releases are late, with four busy loops on half a core")
    in_new_namespace(release_lags)


# Deleting the largest bare pod can stall containerd for minutes, so that comes last.
PARTS = {"contention": contention, "releases": releases, "set_up": set_up}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
