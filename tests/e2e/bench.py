"""What a user can see of a run: its resources, its metrics, and what the store kept."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from aos_operator.api.model import GROUP
from aos_operator.host.commands import output_of
from aos_operator.store.layout import RunKeys
from aos_operator.stream import journal
from tests.kubectl import eventually
from tests.runs import ROOT

OPERATOR_NAMESPACE = "aos-system"
OPERATOR = "deployment/aos-operator"


def selector(run="run", **labels):
    return ",".join(f"{GROUP}/{name}={value}" for name, value in {"run": run, **labels}.items())


def most_at_once(intervals):
    steps = sorted([(start, 1) for start, _ in intervals] + [(end, -1) for _, end in intervals])
    return max(sum(change for _, change in steps[: index + 1]) for index in range(len(steps)))


class Bench:
    def __init__(self, kubectl, home):
        self.kubectl = kubectl
        self.system = kubectl.within(OPERATOR_NAMESPACE)
        self.home = home

    def run(self, manifest):
        self.kubectl.apply(manifest)
        return self.succeeded(manifest["metadata"]["name"])

    def aosctl(self, *arguments):
        return subprocess.run(**self._aosctl(arguments), capture_output=True, timeout=600)

    @contextmanager
    def started_aosctl(self, *arguments, kubeconfig=None, stderr=None):
        with subprocess.Popen(
            **self._aosctl(arguments, kubeconfig), stdout=subprocess.PIPE, stderr=stderr
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    def _aosctl(self, arguments, kubeconfig=None):
        command = [
            Path(sys.executable).with_name("aosctl"),
            *map(str, arguments),
            "-n",
            self.kubectl.namespace,
        ]
        return {
            "args": command,
            "env": os.environ | {"KUBECONFIG": str(kubeconfig or self.home.kubeconfig)},
            "text": True,
        }

    def reconfigure(self, values, *options):
        """Upgrades the chart with these values. `cluster_up()` restores the usual ones."""
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(values, file)
            file.flush()
            where = [f"--kubeconfig={self.home.kubeconfig}", f"--namespace={OPERATOR_NAMESPACE}"]
            upgrade = ["upgrade", "aos-operator", ROOT / "helm", "--force-conflicts", f"--values={file.name}"]
            output_of([self.home.helm, *where, *upgrade, *options], timeout=180)
        self.system("rollout", "status", OPERATOR, "--timeout=120s")

    def run_suite(self, manifest, folder):
        """As `aosctl run FILE --suite DIR`."""
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            json.dump(manifest, file)
            file.flush()
            done = self.aosctl("run", file.name, "--suite", folder, "--output", "json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["status"]

    def change(self, name="run", **spec):
        self.kubectl("patch", "benchmarkrun", name, "--type=merge", "-p", json.dumps({"spec": spec}))

    def ended(self, name="run"):
        def look():
            status = self.status(name)
            return status if status["phase"] in ("Succeeded", "Failed") else None

        return eventually(look, f"run {name} to end", limit=360)

    def succeeded(self, name="run"):
        status = self.ended(name)
        assert status["phase"] == "Succeeded", status["message"]
        return status

    def status(self, name="run"):
        return self.kubectl.get("benchmarkrun", name)["status"]

    def condition(self, kind, run="run"):
        (found,) = (it for it in self.status(run)["conditions"] if it["type"] == kind)
        return found

    def arrivals(self, run="run", **labels):
        """Status by task id. The labels must narrow it to one trial per task."""
        items = self.kubectl.items("taskarrivals", "-l", selector(run, **labels))
        by_task = {item["spec"]["task"]: item["status"] for item in items}
        assert len(by_task) == len(items)
        return by_task

    def outcomes(self, run="run", **labels):
        return {task: (it["outcome"], it.get("reward")) for task, it in self.arrivals(run, **labels).items()}

    def await_phase(self, task, phase, **labels):
        eventually(
            lambda: self.arrivals(**labels).get(task, {}).get("phase") == phase, f"{task} to be {phase}"
        )

    def trial(self, run="run", **labels):
        (trial,) = self.kubectl.items("benchmarktrials", "-l", selector(run, **labels))
        return trial

    def pod_name(self, **labels):
        (pod,) = self.kubectl.items("pods", "-l", selector(**labels))
        return pod["metadata"]["name"]

    def open_gate(self, **labels):
        """Lets an agent that runs WAIT_AT_GATE go on."""
        self.kubectl("exec", self.pod_name(**labels), "--", "touch", "/tmp/gate")

    def store_keys(self, run="run"):
        return RunKeys(self.kubectl.namespace, run, self.kubectl.get("benchmarkrun", run)["metadata"]["uid"])

    def events(self, kind, run="run", retry=None, **labels):
        trial = self.trial(run, **labels)
        key = self.store_keys(run).journal(
            trial["metadata"]["name"], trial["status"]["retry"] if retry is None else retry
        )
        return [
            event for event in journal.decode((self.home.store / key).read_bytes()) if isinstance(event, kind)
        ]

    def output(self, of_task, source="agent", run="run", **labels):
        trial = self.trial(run, **labels)
        key = self.store_keys(run).output(
            trial["metadata"]["name"], trial["status"]["retry"], of_task, source
        )
        return (self.home.store / key).read_bytes()

    def exposition(self):
        path = f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/services/aos-operator-metrics:metrics/proxy/metrics"
        return self.kubectl("get", "--raw", path)

    def metrics(self):
        """This namespace's samples."""
        families = text_string_to_metric_families(self.exposition())
        samples = (sample for family in families for sample in family.samples)
        return [sample for sample in samples if sample.labels.get("namespace") == self.kubectl.namespace]

    def metric(self, name, **labels):
        values = [
            it.value for it in self.metrics() if it.name == name and labels.items() <= it.labels.items()
        ]
        return sum(values) if values else None

    @contextmanager
    def watching_pods(self):
        """Gives a list that, after the block, holds each set of pods that existed together."""
        command = self.kubectl.command("get", "pods", "--watch", "--output-watch-events", "-o", "json")
        snapshots = []
        with tempfile.TemporaryFile("w+") as log:
            with subprocess.Popen(command, stdout=log) as watch:
                try:
                    yield snapshots
                finally:
                    watch.terminate()
            log.seek(0)
            pods = {}
            for event in map(json.loads, log):
                name = event["object"]["metadata"]["name"]
                if event["type"] == "DELETED":
                    del pods[name]
                else:
                    pods[name] = event["object"]
                snapshots.append(list(pods.values()))


WAIT_AT_GATE = "until [ -e /tmp/gate ]; do sleep 0.2; done"
