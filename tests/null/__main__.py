"""The null experiment on each machine, with one of two nodes drained: python -m tests.null [SEED...]"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aos_operator.host.home import Home
from aos_operator.stream.terms import Sharing
from tests.e2e.bench import Bench
from tests.e2e.nodes import several_nodes
from tests.kubectl import Kubectl
from tests.null.design import FULL
from tests.null.drain import Drain
from tests.null.experiment import conduct


def passes(home, seed, drain, sharing):
    bench = Bench(Kubectl(home.kubectl, home.kubeconfig).new_namespace(), home)
    row, faults, complaints = conduct(bench, sharing, seed, FULL, drain.notice)
    faults["pod evicted by the drain"] = drain.evictions(bench.kubectl.namespace)
    if not drain.has_happened:
        complaints.append("the second node was not drained")
    scores = f"alone {row['isolatedScore']}, stream {row['streamScore']}, delta {row['delta']}"
    lines = [f"Seed {seed}, {sharing}: {scores}, {row['scored']} of {FULL.tasks} pairs scored"]
    lines += [
        "faults: " + ", ".join(f"{kind} {count}" for kind, count in sorted(faults.items())),
        *complaints,
    ]
    if complaints:
        lines.append(f"FAILED. The run is left in namespace {bench.kubectl.namespace}.")
    else:
        bench.kubectl("delete", "namespace", bench.kubectl.namespace, "--wait=false")
    print(*lines, sep="\n  ", flush=True)
    return not complaints


def main(seeds):
    print("The agent and the model are scripted stand-ins.", flush=True)
    home, results = Home.default(), []
    with several_nodes(home):
        for seed in seeds:
            with Drain(home).waiting() as drain, ThreadPoolExecutor() as pool:
                results += pool.map(partial(passes, home, seed, drain), Sharing)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main([int(it) for it in sys.argv[1:]] or [0]))
