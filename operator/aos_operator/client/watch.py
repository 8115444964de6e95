"""Follows a run, through dropped connections."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pydantic import ValidationError

from aos_operator.api import resources
from aos_operator.api.names import RUN_LABEL
from aos_operator.api.status import Phase, RunStatus
from aos_operator.api.trial import TrialSpec, TrialStatus
from aos_operator.client.cluster import Cluster
from aos_operator.kube.api_server import Object
from aos_operator.kube.errors import ClientError, NotFoundError, UnreachableError

OUTAGE_LIMIT = 600
PAUSE = 1.0

Trial = tuple[TrialSpec, TrialStatus]


@dataclass(frozen=True)
class RunSnapshot:
    run: Object
    status: RunStatus
    trials: list[Trial]
    scope: str  # of its cluster
    outage: str = ""  # why the rest is not current

    @property
    def name(self) -> str:
        return str(self.run["metadata"]["name"])

    @property
    def has_stopped(self) -> bool:
        """It has ended, or it does nothing more until its budget is raised."""
        is_current = self.status.observed_generation == self.run["metadata"]["generation"]
        return self.status.phase.is_final or (self.status.phase is Phase.SUSPENDED and is_current)


def follow(cluster: Cluster, name: str, timeout: float | None = None) -> Iterator[RunSnapshot]:
    """A state about every second, until the run has stopped or the time is up."""
    began = answered = time.monotonic()
    watch = _Watch(cluster, name)
    state = watch.look()
    yield state
    while not state.has_stopped and (timeout is None or time.monotonic() - began < timeout):
        try:
            state, answered = watch.look(), time.monotonic()
        except UnreachableError as error:
            if time.monotonic() - answered > OUTAGE_LIMIT:
                raise UnreachableError(f"gave up after {OUTAGE_LIMIT} s: {error}") from error
            state = replace(state, outage=str(error))
            time.sleep(PAUSE)
        yield state


class _Watch:
    """Only changes cross the network, since a run can have thousands of trials."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster = cluster
        self._name = name
        self._labels = f"{RUN_LABEL}={name}"
        self._uid: str | None = None
        self._version: str | None = None
        self._trials: dict[str, Trial] = {}

    def look(self) -> RunSnapshot:
        try:
            self._take_changes()
            run = self._run()
            status = RunStatus.model_validate(run.get("status", {}))
            if self._version is None or status.phase.is_final:
                items, self._version = self._cluster.snapshot(resources.TRIAL, self._labels)
                self._trials = {}
                for item in items:
                    self._put(item)
        except ValidationError as error:
            raise ClientError(
                "the run's status cannot be read; use aosctl of the operator's version"
            ) from error
        return RunSnapshot(run, status, list(self._trials.values()), self._cluster.scope)

    def _run(self) -> Object:
        run = self._cluster.get(resources.RUN, self._name)
        if self._uid is None:
            if run is None:
                raise NotFoundError(f"there is no run {self._name!r} in namespace {self._cluster.namespace}")
            self._uid = run["metadata"]["uid"]
        if run is None or run["metadata"]["uid"] != self._uid:
            raise NotFoundError(f"run {self._name} was deleted")
        return run

    def _take_changes(self) -> None:
        if self._version is None:
            return
        for event in self._cluster.changes(resources.TRIAL, self._labels, self._version):
            if event["type"] == "ERROR":  # the version is too old
                self._version = None
                time.sleep(PAUSE)
                return
            self._version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] == "DELETED":
                self._trials.pop(event["object"]["metadata"]["name"], None)
            elif event["type"] != "BOOKMARK":
                self._put(event["object"])

    def _put(self, trial: Object) -> None:
        # Those of an earlier run of the same name may not have been collected yet.
        if any(owner["uid"] == self._uid for owner in trial["metadata"].get("ownerReferences", [])):
            self._trials[trial["metadata"]["name"]] = (
                TrialSpec.model_validate(trial["spec"]),
                TrialStatus.model_validate(trial.get("status", {})),
            )
