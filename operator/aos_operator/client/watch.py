"""Watches a BenchmarkRun and its trials, and survives dropped connections."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from pydantic import ValidationError

from aos_operator.api import resources
from aos_operator.api.names import RUN_LABEL
from aos_operator.api.status import Phase, RunStatus
from aos_operator.api.trial import TrialSpec, TrialStatus
from aos_operator.client.cluster import Cluster
from aos_operator.client.retry import RETRY_SECONDS, Retrier
from aos_operator.kube.api_server import Object
from aos_operator.kube.errors import ClusterError, NotFoundError, UnreachableError
from aos_operator.stream.terms import PAUSE_CAUSES
from aos_operator.stream.text import one_line

VERSION_MISMATCH = "the run's status cannot be read; install the aos-operator version that the cluster runs"


class Trial(NamedTuple):
    spec: TrialSpec
    status: TrialStatus

    @property
    def is_paused(self) -> bool:
        """Whether the trial waits for more budget or credit."""
        return any(it.status == "True" and it.reason in PAUSE_CAUSES for it in self.status.conditions)

    def describe(self) -> str:
        """Name the trial and its state in one line."""
        spec, status, tasks = self.spec, self.status, self.status.tasks
        subject = f"alone: {spec.task}" if spec.task else f"stream: {spec.workload} under {spec.policy}"
        if status.score is not None:
            state = f"scored {status.score:g}"
        elif status.message or status.clock_origin is None:
            state = status.message or "starting its pod"
        else:
            state = f"{tasks.queued} waiting, {tasks.running} running, {tasks.finished}/{tasks.total} graded"
        return one_line(f"{subject}: {state}")


@dataclass(frozen=True)
class RunSnapshot:
    """A run and its trials at one moment."""

    status: RunStatus
    generation: int  # of the run's spec
    trials: list[Trial]
    outage: str = ""  # Set while the cluster is unreachable. The other fields are then stale.

    @property
    def has_stopped(self) -> bool:
        """Whether the run has ended, or is suspended and its results cannot change until its spec does."""
        status = self.status
        if status.phase is not Phase.SUSPENDED:
            return status.phase.is_final
        # A suspended run starts no trials, but the running ones finish, unless they are paused.
        running = status.progress.trials_running if status.progress else 0
        is_idle = running <= sum(trial.is_paused for trial in self.trials)
        return is_idle and status.observed_generation == self.generation


def read_run(cluster: Cluster, name: str, uid: str) -> tuple[RunStatus, int]:
    """Return the run's status and generation. A newer run of the same name counts as a deletion."""
    run = cluster.get(resources.RUN, name)
    if run is None or run["metadata"]["uid"] != uid:
        raise NotFoundError(f"run {name} was deleted")
    try:
        return RunStatus.model_validate(run.get("status", {})), run["metadata"]["generation"]
    except ValidationError as error:
        raise ClusterError(VERSION_MISMATCH) from error


def watch_run(cluster: Cluster, name: str, uid: str, timeout: float | None) -> Iterator[RunSnapshot]:
    """Yield a snapshot about once a second, until the run stops or `timeout` seconds have passed."""
    started_at, watcher, retrier = time.monotonic(), _RunWatcher(cluster, name, uid), Retrier()
    snapshot = watcher.poll()
    yield snapshot
    while not snapshot.has_stopped and (timeout is None or time.monotonic() - started_at < timeout):
        try:
            snapshot = watcher.poll()  # This blocks for a second, while it watches the trials.
            retrier.reset()
        except UnreachableError as error:
            retrier.wait_or_raise(error)
            snapshot = replace(snapshot, outage=str(error))
        yield snapshot


class ObjectWatcher:
    """Lists objects once and then applies watch events, because there can be thousands."""

    def __init__(self, cluster: Cluster, resource: resources.Resource, selector: str) -> None:
        self._cluster = cluster
        self._resource = resource
        self._selector = selector
        self._version: str | None = None  # None means that the objects must be listed again.
        self._objects: dict[str, Object] = {}

    def poll(self) -> Mapping[str, Object]:
        """Return the objects by name. Each call but the first watches them for a second."""
        if self._version is None:
            return self.list_again()
        for event in self._cluster.watch_events(self._resource, self._selector, self._version):
            if event["type"] == "ERROR":  # The resourceVersion has expired.
                self._version = None
                time.sleep(RETRY_SECONDS)
                return self.list_again()
            metadata = event["object"]["metadata"]
            self._version = metadata["resourceVersion"]
            if event["type"] == "DELETED":
                self._objects.pop(metadata["name"], None)
            elif event["type"] != "BOOKMARK":
                self._objects[metadata["name"]] = event["object"]
        return self._objects

    def list_again(self) -> Mapping[str, Object]:
        items, self._version = self._cluster.list_with_version(self._resource, self._selector)
        self._objects = {it["metadata"]["name"]: it for it in items}
        return self._objects


class _RunWatcher:
    def __init__(self, cluster: Cluster, name: str, uid: str) -> None:
        self._cluster = cluster
        self._name = name
        self._uid = uid
        self._watcher = ObjectWatcher(cluster, resources.TRIAL, f"{RUN_LABEL}={name}")
        self._parsed: dict[str, Trial] = {}  # by resourceVersion

    def poll(self) -> RunSnapshot:
        objects = self._watcher.poll()
        status, generation = read_run(self._cluster, self._name, self._uid)
        # The last snapshot lists the trials again, so that they are no older than the final status.
        if status.phase.is_final:
            objects = self._watcher.list_again()
        # Skip the trials of a deleted run of the same name, which may still await garbage collection.
        own = {
            it["metadata"]["resourceVersion"]: it
            for it in objects.values()
            if any(owner["uid"] == self._uid for owner in it["metadata"].get("ownerReferences", []))
        }
        self._parsed = {version: self._parsed.get(version) or _parse(it) for version, it in own.items()}
        return RunSnapshot(status, generation, list(self._parsed.values()))


def _parse(trial: Object) -> Trial:
    try:
        return Trial(
            TrialSpec.model_validate(trial["spec"]), TrialStatus.model_validate(trial.get("status", {}))
        )
    except ValidationError as error:
        raise ClusterError(VERSION_MISMATCH) from error
