"""One null experiment: the same tasks alone and in a sparse stream, while the infrastructure fails.

Nothing in such a stream can cost the agent a point, so any delta is the harness's own.
"""

import json
import re
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from aos_operator.api.image_names import qualified
from aos_operator.embedded.node import control
from aos_operator.images.names import SANDBOX_IMAGE
from aos_operator.stream import events as e
from aos_operator.stream import journal
from aos_operator.stream.record import TrialRecord
from tests.e2e.bench import most_at_once, selector
from tests.e2e.nodes import FIRST, ctr_images
from tests.kubectl import RefusedError
from tests.null.design import design_for, manifest_for
from tests.stand_ins import server_pod

MAX_SECONDS = 1500
MIN_SCORED_SHARE = 0.95


class Findings(NamedTuple):
    result: dict  # the run's one row
    faults: Counter  # what really happened, by kind
    complaints: list


def conduct(bench, sharing, seed, scale, watch=lambda record: None):
    """`watch` is called often with the record of each try that is under way."""
    design = design_for(seed, scale)
    files = {"model.py": Path(__file__).with_name("model.py").read_text()}
    variables = {"PLAN": json.dumps(design.plan), "SLOW_SECONDS": str(scale.timeout_seconds / 2)}
    env = [{"name": name, "value": value} for name, value in variables.items()]
    origin = server_pod.start(bench.kubectl, files, ["/model/model.py"], "null-key", env, node=FIRST)
    # Nothing listens at this name, so a pull fails without leaving the node until the image is there.
    image = f"localhost:1/{bench.kubectl.namespace}:1"
    faults = FaultInjector(bench, design, image)
    with announcing_pods(bench):
        bench.kubectl.apply(
            manifest_for(design, seed, scale, sharing, origin, image, bench.kubectl.namespace)
        )
        try:
            faults.run(watch)
        finally:
            faults.ctr("delete", image)
    return audit(bench, design, faults)


@contextmanager
def announcing_pods(bench):
    """Tells the model each pod's address, and whether it runs a task alone or in which try of the stream."""
    fields = "{.status.podIP} {.metadata.name} {.metadata.labels['aos-operator\\.dev/setting']}{'\\n'}"
    watch = bench.kubectl.command("get", "pods", "--watch", "-l", selector(), f"-o=jsonpath={fields}")
    model = f"/api/v1/namespaces/{bench.kubectl.namespace}/pods/{server_pod.NAME}:{server_pod.PORT}/proxy"

    def announce(lines):
        told = set()  # A pre-warmed pod that is given up comes back with the same name and a new address.
        for words in map(str.split, lines):
            if len(words) == 3 and tuple(words) not in told:
                address, pod, setting = words
                told.add(tuple(words))
                place = "alone" if setting == "isolated" else re.search("-[0-9a-f]{10}-([0-9]+)", pod)[1]
                bench.kubectl(
                    "create", "--raw", f"{model}/pods", "-f", "-", stdin=json.dumps({address: place})
                )

    with subprocess.Popen(watch, stdout=subprocess.PIPE, text=True) as process, ThreadPoolExecutor() as pool:
        announced = pool.submit(announce, process.stdout)
        try:
            yield
        finally:
            process.terminate()
        announced.result()


class FaultInjector:
    """Follows the run's journals in the store, and deals each fault of the design once.

    The image is missing until a pull has failed, and a Quota stream loses its last task's pre-warmed pod.
    """

    def __init__(self, bench, design, image):
        self.bench, self.design, self.image = bench, design, image
        self.folder = None
        self.records = {}  # by journal
        self.dealt = set()
        self.pull_errors = 0

    def ctr(self, *arguments):
        for node in control.find_all(self.bench.home):
            ctr_images(self.bench.home, node.layout.name, *arguments)

    def run(self, watch):
        self.folder = self.bench.home.store / self.bench.store_keys().folder
        began = time.monotonic()
        while not self.pull_errors and time.monotonic() < began + 120:
            time.sleep(2)
            self.pull_errors = self.bench.kubectl("get", "events").count("Failed to pull image")
        self.ctr("tag", qualified(SANDBOX_IMAGE), self.image)
        # The stored run gets its totals when it ends.
        while not (self.folder / "totals.json").exists():
            assert time.monotonic() < began + MAX_SECONDS, "the run did not end"
            for record in self.read_journals():
                watch(record)
                # A pod can be gone by the time that its entry is read.
                with suppress(RefusedError):
                    self.deal(record)
            time.sleep(0.2)

    def read_journals(self):
        """Yields the records of the tries that are under way."""
        for path in self.folder.glob("trials/*/*/journal.jsonl"):
            is_over = path in self.records and self.records[path].ending
            if not is_over and (events := journal.decode(path.read_bytes())):
                self.records[path] = record = TrialRecord.of(events)
                if not record.ending:
                    yield record

    def deal(self, record):
        header, design = record.header, self.design
        for name, pod in list(record.pods.items()):
            is_victim = name.endswith(f"-{len(design.plan) - 1}") and header.policy and pod.is_prepared
            if is_victim and not pod.agent_has_run and self.is_new("pre-warmed"):
                self.delete(name)
        victims = [design.deleted_in_stream] if header.policy else design.deleted_alone
        for task in record.tasks.values():
            if (
                task.id in victims
                and task.pod
                and task.ended is None
                and self.is_new(header.setting, task.id)
            ):
                self.delete(self.sandbox_pod(task.pod))

    def sandbox_pod(self, proctor_pod):
        """A Pod machine has two pods, and loses each in turn."""
        names = [it["metadata"]["name"] for it in self.bench.kubectl.items("pods")]
        machines = [it for it in names if it.startswith(f"{proctor_pod}-machine-")]
        return machines[0] if machines and len(self.dealt) % 2 else proctor_pod

    def is_new(self, *fault):
        is_new = fault not in self.dealt
        self.dealt.add(fault)
        return is_new

    def delete(self, pod):
        self.bench.kubectl.delete_pod(pod)


def audit(bench, design, injector):
    (row,) = bench.succeeded()["results"]
    list(injector.read_journals())
    records = list(injector.records.values())
    final = [it for it in records if isinstance(it.ending, e.Finished)]
    (stream,) = (it for it in final if it.header.policy)
    alone = {name: task for it in final if it is not stream for name, task in it.tasks.items()}

    complaints = [
        f"task {name} earns {reward} but got {task.credit} {where}: {task.message}"
        for name, reward in design.rewards.items()
        for where, task in (("alone", alone.get(name)), ("in the stream", stream.tasks[name]))
        if task and task.credit not in (None, reward)
    ]
    if row["delta"] != 0:
        complaints.append(f"the delta is {row['delta']}")
    if row["scored"] < MIN_SCORED_SHARE * len(design.rewards):
        complaints.append(f"only {row['scored']} of {len(design.rewards)} pairs are scored")
    if most_at_once([(it.started, it.ended) for it in stream.tasks.values() if it.started is not None]) > 1:
        complaints.append("tasks overlapped")

    faults = Counter({"image pull": injector.pull_errors})
    for record in records:
        where = "in a stream" if record.header.policy else "alone"
        faults[f"outage {where}"] += len(record.outages.errors)
        reasons = [getattr(it, "reason", "") for it in (*record.exclusions, record.ending)]
        faults[f"pod deleted {where}"] += "PodDeleted" in reasons
        faults["pre-warmed pod replaced"] += sum(
            bool(pod.failure) for task in record.tasks.values() for pod in task.discarded_pods
        )
    required = (
        "image pull",
        "outage alone",
        "outage in a stream",
        "pod deleted alone",
        "pod deleted in a stream",
    )
    complaints += [f"no fault of the kind {kind!r} happened" for kind in required if not faults[kind]]
    return Findings(row, +faults, complaints)
