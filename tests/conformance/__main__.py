"""Runs small Harbor tasks through Harbor and through us on the embedded cluster, and compares rewards.

Each task states what Harbor's Docker back end gives, by its source. HARBOR names Harbor's program.
"""

import argparse
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from aos_operator.host.home import Home
from aos_operator.host.privileges import why_unavailable
from tests.conformance import harbor_side, our_side
from tests.conformance.cases import CASES
from tests.conformance.comparison import HARBOR, OURS, compare, table
from tests.e2e.bench import Bench
from tests.kubectl import Kubectl

SIDES = {HARBOR: harbor_side.run_cases, OURS: our_side.run_cases}


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.conformance", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="GLOB", help="only the tasks with such a name")
    parser.add_argument("--side", choices=SIDES, help="only this side")
    parser.add_argument("--at-once", type=int, default=3, metavar="N", help="tasks at a time (default: 3)")
    parser.add_argument(
        "--keep", action="store_true", help="keep the tasks, Harbor's logs and the namespaces"
    )
    options = parser.parse_args()
    for pattern in options.patterns:
        if not any(fnmatch(it.name, pattern) for it in CASES):
            parser.error(f"no task's name matches {pattern}")
    return options


def run_side(side, cases, options):
    home = Home.default()
    kubectl = Kubectl(home.kubectl, home.kubeconfig).new_namespace()
    print(f"Running {len(cases)} tasks on {side}, in namespace {kubectl.namespace}", flush=True)
    try:
        kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
        if options.keep:
            folder = Path(tempfile.mkdtemp(prefix="conformance-"))
            print(f"Its files are kept in {folder}", flush=True)
            return SIDES[side](cases, Bench(kubectl, home), folder, options.at_once)
        with tempfile.TemporaryDirectory() as name:
            return SIDES[side](cases, Bench(kubectl, home), Path(name), options.at_once)
    finally:
        if not options.keep:
            kubectl("delete", "benchmarkruns", "--all", "--wait=false")
            kubectl("delete", "namespace", kubectl.namespace, "--wait=false")


def main():
    options = parse_arguments()
    if reason := why_unavailable():
        return f"error: real pods cannot run here: {reason}"
    cases = [case for case in CASES if any(fnmatch(case.name, it) for it in options.patterns or ["*"])]
    sides = [options.side] if options.side else SIDES
    rows = compare(cases, {side: run_side(side, cases, options) for side in sides})
    print(table(rows))
    return 1 if any(any(row.complaints()) for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
