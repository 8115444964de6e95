"""The null experiment on each kind of machine: python -m tests.null [SEED...]"""

import sys
from concurrent.futures import ThreadPoolExecutor

from aos_operator.host.home import Home
from aos_operator.stream.terms import Sharing
from tests.e2e.bench import Bench
from tests.kubectl import Kubectl
from tests.null.design import FULL
from tests.null.experiment import conduct


def passes(sharing, seed):
    home = Home.default()
    bench = Bench(Kubectl(home.kubectl, home.kubeconfig).new_namespace(), home)
    row, faults, complaints = conduct(bench, sharing, seed, FULL)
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
    with ThreadPoolExecutor() as pool:
        results = [ok for seed in seeds for ok in pool.map(passes, Sharing, [seed] * len(Sharing))]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main([int(it) for it in sys.argv[1:]] or [0]))
