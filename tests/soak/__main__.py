"""Runs on real pods under a seeded mix of faults, and then an audit of all that they left:

python -m tests.soak [MINUTES [SEED]]
"""

import itertools
import random
import sys
import time
from collections import Counter
from contextlib import suppress

from aos_operator.errors import SetupError
from aos_operator.host.home import Home
from tests.e2e.bench import Bench
from tests.e2e.node_tools import without_cpu_weight
from tests.kubectl import Kubectl, RefusedError, eventually
from tests.soak.audit import Audit
from tests.soak.campaign import MANIFESTS
from tests.soak.faults import FAULTS, NothingToHitError

FAULT_GAP = 10.0  # seconds, on average
LEAST_TRIALS_A_MINUTE = 25
LEAST_FAULTS_A_MINUTE = 2


def keep_busy(bench, audit, numbers):
    """One run of each kind is always under way."""
    runs = bench.kubectl.items("benchmarkruns")
    going = {it["metadata"]["labels"]["kind"] for it in runs if "completionTime" not in it["status"]}
    for kind in MANIFESTS.keys() - going:
        bench.kubectl.apply(MANIFESTS[kind](f"{kind}-{next(numbers)}"))
    audit.note_results()


def main(minutes="20", seed="0"):
    home, rng, numbers, dealt = Home.default(), random.Random(seed), itertools.count(), Counter()
    bench = Bench(Kubectl(home.kubectl, home.kubeconfig).new_namespace(), home)
    audit, end = Audit(bench), time.monotonic() + 60 * float(minutes)
    # At their full weight the pods starve kubectl, and a fault's target is gone before it is hit.
    with without_cpu_weight(home):
        while time.monotonic() < end:
            fault, pause, own = (
                rng.choices(list(FAULTS), FAULTS.values())[0],
                rng.uniform(0, 2 * FAULT_GAP),
                rng.random(),
            )
            # The last fault may have left the API server down, or taken this one's target.
            with suppress(RefusedError, NothingToHitError, SetupError):
                keep_busy(bench, audit, numbers)
                time.sleep(pause)
                fault(bench, audit, random.Random(own))
                dealt[fault.__name__] += 1

    def have_ended():
        with suppress(RefusedError):
            return all("completionTime" in it["status"] for it in bench.kubectl.items("benchmarkruns"))

    eventually(have_ended, "the last runs to end", limit=900)
    counts, complaints = audit.conclude()
    if counts["trials"] < (least := LEAST_TRIALS_A_MINUTE * float(minutes)):
        complaints.append(f"fewer than {least:g} trials finished")
    if dealt.total() < (least := LEAST_FAULTS_A_MINUTE * float(minutes)):
        complaints.append(f"fewer than {least:g} faults were injected")
    print(f"Faults: {dict(dealt)}", f"Audited: {dict(counts)}", *complaints, sep="\n")
    if complaints:
        return f"The soak failed. Its runs are left in namespace {bench.kubectl.namespace}."
    bench.kubectl("delete", "namespace", bench.kubectl.namespace, "--wait=false")
    print("Nothing was lost, doubled, misjudged or leaked.")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
