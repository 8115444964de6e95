"""A handle on one BenchmarkRun, with which to follow, steer and fetch it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from aos_operator.api import resources
from aos_operator.api.endpoint import Budget
from aos_operator.api.schema import parse_spec
from aos_operator.api.status import Phase, RunStatus
from aos_operator.api.trial import TrialSpec, TrialStatus
from aos_operator.client.cluster import Cluster
from aos_operator.client.fetching import fetch_run
from aos_operator.client.store import open_store
from aos_operator.client.stored_runs import find_run
from aos_operator.client.watch import RunSnapshot, read_run, watch_run
from aos_operator.errors import AosError
from aos_operator.sdk.arguments import as_json, as_path


class WaitTimeoutError(AosError, TimeoutError):
    """The run did not stop in time. It is still running."""


class RunFailedError(AosError):
    """The run ended as Failed, so its measurement is incomplete. A low score is not a failure."""


@dataclass(frozen=True)
class RunEvent:
    """A change in a run. `trial` and `trial_status` are set for the two kinds that concern a trial."""

    kind: Literal["phase", "trial_started", "trial_finished"]
    status: RunStatus
    trial: TrialSpec | None = None
    trial_status: TrialStatus | None = None


class Run:
    """One BenchmarkRun. Get one from a Client. It never refers to a later run of the same name."""

    def __init__(self, cluster: Cluster, resource: Mapping[str, Any]) -> None:
        self.name: str = resource["metadata"]["name"]
        self.namespace: str = resource["metadata"]["namespace"]
        self.uid: str = resource["metadata"]["uid"]
        self.suite_digest: str | None = resource["spec"]["suite"].get("digest")
        self.cluster = cluster.in_namespace(self.namespace)

    def __repr__(self) -> str:
        return f"<Run {self.namespace}/{self.name}>"

    @property
    def status(self) -> RunStatus:
        """The current status, read from the cluster. Raises NotFoundError if the run was deleted."""
        return read_run(self.cluster, self.name, self.uid)[0]

    def wait(self, timeout: float | None = None) -> RunStatus:
        """Block until the run has succeeded, was cancelled or is suspended, and return its status.

        Raises RunFailedError if it failed, and WaitTimeoutError after `timeout` seconds.
        """
        for snapshot in self.watch(timeout):
            if snapshot.status.phase is Phase.FAILED:
                raise RunFailedError(f"run {self.name} failed: {snapshot.status.message}")
            if snapshot.has_stopped:
                return snapshot.status
        raise self._timed_out(timeout, snapshot.status)

    def watch(self, timeout: float | None = None) -> Iterator[RunSnapshot]:
        """Yield a snapshot about once a second, until the run stops or `timeout` seconds have passed."""
        return watch_run(self.cluster, self.name, self.uid, timeout)

    def events(self, timeout: float | None = None) -> Iterator[RunEvent]:
        """Yield each change until the run stops, starting with what has already happened.

        Raises WaitTimeoutError after `timeout` seconds.
        """
        phase, started, finished = None, set(), set()
        for snapshot in self.watch(timeout):
            status = snapshot.status
            # Announce a phase before its trials' events, except the last phase, which closes the sequence.
            if status.phase is not phase and not snapshot.has_stopped:
                yield RunEvent("phase", status)
            phase = status.phase
            for trial, trial_status in snapshot.trials:
                if trial not in started and trial_status.phase is not Phase.PENDING:
                    started.add(trial)
                    yield RunEvent("trial_started", status, trial, trial_status)
                if trial not in finished and trial_status.phase.is_final:
                    finished.add(trial)
                    yield RunEvent("trial_finished", status, trial, trial_status)
            if snapshot.has_stopped:
                yield RunEvent("phase", status)
                return
        raise self._timed_out(timeout, status)

    def suspend(self) -> None:
        """Start no more trials. The running ones finish."""
        self._patch_spec({"suspend": True})

    def resume(self) -> None:
        """Undo `suspend`. To resume a run whose budget is spent, raise the budget with `update`."""
        self._patch_spec({"suspend": False})

    def cancel(self) -> None:
        """Stop the running trials and end the run. The results of finished trials are stored."""
        self._patch_spec({"cancel": True})

    def update(
        self,
        *,
        parallelism: int | None = None,
        budget: dict[str, Any] | None = None,
        display_name: str | None = None,
        notes: str | None = None,
    ) -> None:
        """Change these fields of the spec. Of `budget`, only the given fields change, such as {"usd": 50}."""
        given = {"parallelism": parallelism, "budget": budget, "displayName": display_name, "notes": notes}
        changes = as_json(given, "the update")
        if budget is not None:
            parse_spec(Budget, changes["budget"], "spec.budget")
        self._patch_spec({field: value for field, value in changes.items() if value is not None})

    def delete(self) -> None:
        """Delete the run from the cluster. Its results stay in the store, where `load` finds them."""
        self.cluster.delete(resources.RUN, self.name, uid=self.uid)

    def fetch(
        self,
        to: str | PathLike[str] | None = None,
        *,
        journals_only: bool = False,
        with_secrets: bool = False,
    ) -> Path:
        """Copy the run's files into a folder, by default results/NAME, and return the folder.

        Settings become digests and printed credentials are masked, unless `with_secrets` is set.
        """
        folder = as_path(to or Path("results", self.name))
        with open_store(self.cluster) as store:
            archive = find_run(self.cluster, store, self.name, self.uid)
            fetch_run(archive, folder, journals_only=journals_only, with_secrets=with_secrets)
        return folder

    def _patch_spec(self, changes: Mapping[str, Any]) -> None:
        # With the uid, the API server rejects the patch if the name now belongs to another run.
        self.cluster.patch(resources.RUN, self.name, {"metadata": {"uid": self.uid}, "spec": changes})

    def _timed_out(self, timeout: float | None, status: RunStatus) -> WaitTimeoutError:
        reason = f": {status.message}" if status.message else ""
        return WaitTimeoutError(f"run {self.name} is still {status.phase} after {timeout:g} s{reason}")
