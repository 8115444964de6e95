"""How long a task of a Quota stream waits between its admission and its agent's start.

The agent is the reference stand-in with a 10 s set-up, and tasks arrive 5 s apart. The baseline is the
start-up of the same pods, which each task would wait for without pre-warming.
"""

import sys

import numpy as np

from aos_operator.host.home import Home
from aos_operator.stream.events import Prepared
from tests.e2e.bench import Bench, most_at_once
from tests.kubectl import Kubectl
from tests.runs import marker_task, run, workload

GAP_SECONDS = 5


def main(count=100):
    home, tasks = Home.default(), [f"t{number}" for number in range(int(count))]
    bench = Bench(Kubectl(home.kubectl, home.kubeconfig).new_namespace(), home)
    due = {task: f"{GAP_SECONDS * place}s" for place, task in enumerate(tasks)}
    manifest = run(
        tasks=[marker_task(task, work="sleep 7") for task in tasks],
        agent={"kind": "reference", "setup": "sleep 10"},
        machine={"cpu": "200m", "memory": "128Mi"},
        workloads=[workload(due, limit="1h")],
        policies=[{"kind": "Unbounded"}],
        isolated={"enabled": False},
    )
    bench.kubectl.apply(manifest)
    bench.kubectl("wait", "--for=condition=Complete", "benchmarkrun/run", "--timeout=1h", timeout=3700)
    arrivals = bench.arrivals().values()
    waits = [it["startedSeconds"] - it["admittedSeconds"] for it in arrivals]
    start_ups = [it.start_up for it in bench.events(Prepared)]
    for name, values in (("Admission to the agent's start", waits), ("A pod's start-up", start_ups)):
        p50, p99 = 1000 * np.percentile(values, [50, 99])
        print(f"{name}: p50 {p50:.0f} ms, p99 {p99:.0f} ms, of {len(values)}")
    at_once = most_at_once([(it["admittedSeconds"], it["finishedSeconds"]) for it in arrivals])
    print(f"At most {at_once} tasks were admitted at once, on a machine that holds 2")
    bench.kubectl("delete", "namespace", bench.kubectl.namespace, "--wait=false")


if __name__ == "__main__":
    main(*sys.argv[1:])
