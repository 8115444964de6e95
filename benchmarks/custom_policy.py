"""What one decision of a Custom policy adds: the time from the queue's question to the admission.

With no argument it uses a real queue and runner over loopback. `pods` measures real streams on the embedded
cluster. The policy does next to nothing, since its own thinking is not the harness's cost.
"""

import asyncio
import socket
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import numpy as np
from msgspec.structs import replace

from aos_operator.planning.manifests import validate_manifest
from aos_operator.protocol import policy_runner
from aos_operator.protocol.messages import PolicyAccess
from aos_operator.protocol.policy import Program, runner_arguments
from aos_operator.protocol.policy_link import PolicyLink
from aos_operator.sdk.embedded import cluster_up
from aos_operator.stream.events import Admitted, Ended, Scheduled, Vacated
from aos_operator.stream.policies.custom import Custom
from aos_operator.stream.policies.policy import PolicyContext
from aos_operator.stream.queue import Queue
from aos_operator.stream.terms import Outcome, Sharing, Size
from benchmarks.sandbox import in_new_namespace
from tests.runs import run, task, workload

DECISIONS = 2000
GREEDY = "def pick(view):\n    return view.waiting[-1].id"
ONE_AT_A_TIME = """
def pick(view):
    if not view.running:
        return view.waiting[0].id
"""


def report(name, seconds):
    p50, p99, most = 1000 * np.percentile(seconds, [50, 99, 100])
    print(f"{name}: p50 {p50:.2f} ms, p99 {p99:.2f} ms, longest {most:.1f} ms, of {len(seconds):,}")


async def decide_over_loopback(port, waiting, running, characters):
    """Each decision follows one task's arrival and another's end. The first is told of all that wait."""
    model = validate_manifest(run()).tasks["a"]
    steps = (replace(model.steps[0], instruction="x" * characters),)
    policy = Custom(PolicyContext(Size(4000, 2**33), Sharing.CONTAINER, 1e6))
    queue, answered, seconds = Queue(policy, policy.context.machine, 1e6), asyncio.Event(), []
    for number in range(waiting + running + DECISIONS):
        queue.apply(Scheduled(at=0, task=f"t{number}", due=max(0, number - waiting - running)))
    access = PolicyAccess("127.0.0.1", port, "token", Program("greedy", GREEDY, {}, ""))
    with closing(PolicyLink(access, policy, lambda it: replace(model, id=it, steps=steps))) as link:
        await link.open()
        asking = asyncio.create_task(link.run(answered.set))
        queue.advance(0)
        for now in range(DECISIONS):
            started = time.perf_counter()
            await answered.wait()
            answered.clear()
            if len(active := queue.active) > running:
                queue.apply(Ended(at=now, task=active[0], outcome=Outcome.COMPLETED, message=""))
            assert isinstance(queue.advance(now)[-1], Admitted)  # which also poses the next question
            seconds.append(time.perf_counter() - started)
        asking.cancel()
    return seconds


def over_loopback():
    for waiting, running, characters in ((10, 4, 500), (1000, 50, 32_000), (5000, 200, 32_000)):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [sys.executable, *runner_arguments(), str(port)]
        with subprocess.Popen(command, env={policy_runner.TOKEN_VARIABLE: "token"}) as runner:
            try:
                seconds = asyncio.run(decide_over_loopback(port, waiting, running, characters))
            finally:
                runner.terminate()
        report(f"{waiting:,} waiting with {characters:,} characters each, {running} running", seconds)


def on_pods(bench, sharing, count):
    manifest = run(
        tasks=[task(f"t{number}", instruction="x" * 500) for number in range(count)],
        machine={"sharing": sharing, "cpu": "100m" if sharing == "Quota" else "500m", "memory": "256Mi"},
        workloads=[workload(limit="1h")],
        policies=[{"kind": "Custom", "source": ONE_AT_A_TIME}],
        isolated={"enabled": False},
    )
    bench.run(manifest)
    # The policy is asked when the machine is free again, and this counts from that moment.
    freed, admitted = bench.events(Vacated if sharing == "Quota" else Ended), bench.events(Admitted)[1:]
    report(f"{sharing}, on pods", [it.at - last.at for last, it in zip(freed, admitted, strict=False)])


def with_the_charts_defaults():
    """The embedded cluster's own values give a proctor and a policy a fifth of the CPU weight."""
    try:
        in_new_namespace(lambda bench: bench.reconfigure({}, "--reset-values"))
        for sharing, count in (("Container", 300), ("Quota", 30)):
            in_new_namespace(partial(on_pods, sharing=sharing, count=count))
    finally:
        cluster_up()


if __name__ == "__main__":
    with_the_charts_defaults() if sys.argv[1:2] == ["pods"] else over_loopback()
