"""Trivial tasks on real pods, against bare pods and Harbor on the same node, in interleaved rounds.

Harbor is left out unless HARBOR names its program. The agent is the reference solution, which runs `true`.
Name `launches` or `lags` to run only that.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from math import nan
from pathlib import Path
from statistics import median, quantiles

from kubernetes.aio.config import new_client_from_config
from prometheus_client import CollectorRegistry

from aos_operator.controller.kube.client import Kube
from aos_operator.controller.kube.objects import PODS, key_of
from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.embedded.node.record import Record
from aos_operator.host.home import Home
from aos_operator.sdk.embedded import cluster_up
from aos_operator.stream.events import Admitted, Released, Scheduled, Started
from aos_operator.suites.task import DEFAULT_IMAGE
from tests.e2e.bench import Bench
from tests.kubectl import Kubectl, eventually
from tests.runs import run, task, workload
from tests.stand_ins.node import pod_events
from tests.task_folders import harbor_task

TASKS, ROUNDS = 40, 3
RELEASES, RELEASE_GAP = 400, 0.1
# Sixteen and those ahead must fit two cores.
SIZE = {"cpu": "50m", "memory": "64Mi"}
TRIVIAL = [task(f"t{number}", resources=SIZE) for number in range(TASKS)]


async def _bare_pods(bench, at_once):
    """Each is made, seen to have succeeded, and deleted."""
    container = {"name": "c", "image": DEFAULT_IMAGE, "command": ["true"], "resources": {"limits": SIZE}}
    spec = {"containers": [container], "restartPolicy": "Never", "automountServiceAccountToken": False}
    succeeded, numbers = defaultdict(asyncio.Event), iter(range(TASKS))
    async with await new_client_from_config(str(bench.home.kubeconfig)) as client:
        kube = Kube(client, OperatorMetrics(CollectorRegistry()))

        async def watch():
            async for event in pod_events(client, bench.kubectl.namespace):
                if event["object"]["status"]["phase"] == "Succeeded":
                    succeeded[key_of(event["object"])].set()

        async def work():
            for number in numbers:
                pod = {"metadata": {"namespace": bench.kubectl.namespace, "name": f"p{number}"}, "spec": spec}
                await kube.create(PODS, pod)
                await succeeded[key_of(pod)].wait()
                await kube.delete(PODS, key_of(pod))

        watching = asyncio.create_task(watch())
        async with asyncio.timeout(600):
            await asyncio.gather(*(work() for _ in range(at_once)))
        watching.cancel()


def bare(bench, at_once):
    asyncio.run(_bare_pods(bench, at_once))


def complete(bench, manifest):
    bench.kubectl.apply(manifest)
    done = ("wait", "--for=condition=Complete", "benchmarkrun/run", "--timeout=360s", "-o", "json")
    (row,) = json.loads(bench.kubectl(*done))["status"]["results"]
    assert row.get("streamScore", row.get("isolatedScore")) == 100, row


def isolated(bench, at_once):
    complete(bench, run(tasks=TRIVIAL, policies=[], parallelism=at_once))


def in_one_container(tasks, arrivals, policy):
    machine = {"sharing": "Container", "cpu": "1", "memory": "512Mi"}
    return run(
        tasks=tasks,
        machine=machine,
        workloads=[workload(arrivals)],
        policies=[policy],
        isolated={"enabled": False},
    )


def stream(bench, at_once):
    complete(bench, in_one_container(TRIVIAL, "Burst", {"kind": "Fixed", "slots": at_once}))


def harbor(bench, at_once):
    toml = f'[environment]\ndocker_image = "{DEFAULT_IMAGE}"\ncpus = 1\nmemory_mb = 128\nstorage_mb = 128\n'
    container = {"imagePullPolicy": "Never", "securityContext": {"privileged": False}}
    overrides = {"spec": {"containers": [container | {"resources": {"requests": {"cpu": SIZE["cpu"]}}}]}}
    settings = {
        "namespace": bench.kubectl.namespace,
        "kubeconfig": bench.home.kubeconfig,
        "pod_overrides": json.dumps(overrides),
    }
    with tempfile.TemporaryDirectory() as folder:
        harbor_task(
            Path(folder, "task"), toml, "true", "true", {"environment/Dockerfile": f"FROM {DEFAULT_IMAGE}\n"}
        )
        command = [os.environ["HARBOR"], "run", "-p", "task", "-a", "oracle", "-e", "ack", "-y", "-q"]
        command += ["-k", str(TASKS), "-n", str(at_once), *(f"--ek={k}={v}" for k, v in settings.items())]
        quiet = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HOME": folder}
        subprocess.run(
            command, cwd=folder, env=os.environ | quiet, check=True, capture_output=True, timeout=900
        )
        # It exits 0 even if its trials fail.
        rewards = [it.read_text().strip() for it in Path(folder).glob("jobs/*/*/verifier/reward.txt")]
        assert rewards == ["1"] * TASKS, rewards


def in_new_namespace(measure):
    home = Home.default()
    kubectl = Kubectl(home.kubectl, home.kubeconfig).new_namespace()
    kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
    try:
        return measure(Bench(kubectl, home))
    finally:
        # So that the next does not pay for this one's clearing up.
        kubectl("delete", "namespace", kubectl.namespace)


def cpu_seconds():
    """What the whole cluster has used, with this process and its children, which launch the pods."""
    cgroups, launcher = Record.read(Home.default()).cgroups, sum(os.times()[:4])
    if folder := next((it for name, it in cgroups.items() if "cpuacct" in name), None):
        return launcher + int(Path(folder, "cpuacct.usage").read_text()) / 1e9
    return launcher + int(Path(cgroups[""], "cpu.stat").read_text().split()[1]) / 1e6


def launch(runner, at_once, bench):
    """Returns the seconds until all tasks are done, and the CPU seconds for each until its pod is gone."""
    began, used = time.monotonic(), cpu_seconds()
    runner(bench, at_once)
    took = time.monotonic() - began
    eventually(lambda: not bench.kubectl.items("pods"), "the pods to be gone")
    return took, (cpu_seconds() - used) / TASKS


def launches():
    peers = [bare, isolated, *([harbor] if "HARBOR" in os.environ else [])]
    cases, rounds = [*((it, n) for n in (4, 16) for it in peers), (stream, 16)], defaultdict(list)
    for _ in range(ROUNDS):
        for case in cases:
            rounds[case].append(in_new_namespace(partial(launch, *case)))
    seconds = {case: median(took for took, _ in rounds[case]) for case in cases}
    print(f"{TASKS} trivial tasks: seconds in each round; the median over bare pods' and under Harbor's; CPU")
    for case in cases:
        runner, at_once = case
        each = " ".join(f"{took:5.1f}" for took, _ in rounds[case])
        ratios = seconds[case] / seconds[bare, at_once], seconds.get((harbor, at_once), nan) / seconds[case]
        cpu = median(used for _, used in rounds[case])
        print(
            f"  {runner.__name__:8} {at_once:2} at once  {each}  {ratios[0]:.2f} {ratios[1]:5.2f}"
            f"  {cpu:.2f} s a task"
        )


def release_lag(bench):
    seconds = 2 + RELEASES * RELEASE_GAP
    hog = task("hog", f"for _ in 1 2 3 4; do timeout {seconds:g} sh -c 'while :; do :; done' & done; wait")
    tasks = [task(f"t{number}") for number in range(RELEASES)]
    schedule = {"hog": "0s"} | {it["id"]: f"{2 + n * RELEASE_GAP:.1f}s" for n, it in enumerate(tasks)}
    complete(bench, in_one_container([hog, *tasks], schedule, {"kind": "Unbounded"}))
    due = {it.task: it.due for it in bench.events(Scheduled)}
    for kind in (Released, Admitted, Started):
        lags = [1000 * (it.at - due[it.task]) for it in bench.events(kind)]
        print(f"  {kind.__name__:8} median {median(lags):6.1f}  p99 {quantiles(lags, n=100)[98]:6.1f}")


def lags():
    """The proctor's CPU request is its weight against the sandbox."""
    print(
        f"Milliseconds behind schedule, over {RELEASES} tasks, with four busy loops on a machine of one core"
    )
    print("With the embedded cluster's values")
    in_new_namespace(release_lag)
    print("With the chart's defaults")
    try:
        in_new_namespace(lambda bench: (bench.reconfigure({}, "--reset-values"), release_lag(bench)))
    finally:
        cluster_up()


PARTS = {"launches": launches, "lags": lags}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
