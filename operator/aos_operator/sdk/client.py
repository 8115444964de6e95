"""The entry point for work on a cluster: submitting runs, finding them, and managing the store."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from typing import NamedTuple

from aos_operator.api import resources
from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.client.cluster import Cluster
from aos_operator.client.operator_pod import require_operator
from aos_operator.client.store import UploadProgress, open_store
from aos_operator.client.stored_runs import find_prunable, find_run, remove_runs
from aos_operator.embedded.lifecycle import is_up
from aos_operator.errors import AosWarning, SetupError
from aos_operator.host.home import Home
from aos_operator.kube.api_server import ApiServer
from aos_operator.kube.errors import ClusterError, NotFoundError, RejectedError
from aos_operator.kube.kubeconfig import find_access, read_access
from aos_operator.planning.plan import RunPlan
from aos_operator.report.loading import load_run
from aos_operator.sdk.arguments import as_base, as_list, as_path
from aos_operator.sdk.campaign import CampaignSnapshot, watch_campaign
from aos_operator.sdk.image_records import find_suite, record_images, record_run_images
from aos_operator.sdk.manifests import RunManifests, check_run_name, group_manifests
from aos_operator.sdk.missing_images import build_missing, built_tasks, supply_desktop
from aos_operator.sdk.policy_files import NO_EDITS, Params, PolicyEdits, PolicyFiles, read_edits
from aos_operator.sdk.reruns import regrade_manifests, retry_manifests, stored_manifests
from aos_operator.sdk.run import Run
from aos_operator.sdk.suites import SuiteFolder, SuiteSource, read_suite
from aos_operator.sdk.validation import RunSource, validate_with_suite
from aos_operator.store.pruning import RunEntry
from aos_operator.suites.support import SuiteSupport, assess_support


class PrunePlan(NamedTuple):
    """What `Client.prune` would remove."""

    runs: list[tuple[RunEntry, int]]  # each with its size in bytes
    unused_suite_bytes: int | None  # None to leave the suites alone
    proof_bytes: int | None = None  # None to leave the proofs alone

    @property
    def total_bytes(self) -> int:
        return sum(size for _, size in self.runs) + (self.unused_suite_bytes or 0) + (self.proof_bytes or 0)


class Client:
    """A connection to one namespace of a cluster. It reads the kubeconfig on first use, as kubectl would.

    With no `namespace`, a run goes to the one that its manifest names, or else to that of the context.
    """

    def __init__(
        self,
        namespace: str | None = None,
        context: str | None = None,
        *,
        kubeconfig: str | PathLike[str] | None = None,
    ) -> None:
        self._namespace = namespace
        self._context = context
        self._kubeconfig = kubeconfig

    @cached_property
    def cluster(self) -> Cluster:
        if self._kubeconfig:
            access = read_access(str(as_path(self._kubeconfig)), self._context)
        else:
            access = find_access(self._context, embedded=Home.default().kubeconfig)
        return Cluster(ApiServer(access.configuration), self._namespace or access.namespace, self._context)

    def cluster_for(self, manifest_namespace: str | None) -> Cluster:
        """Choose the namespace: this client's, or else the manifest's, or else the context's."""
        return self.cluster.in_namespace(self._namespace or manifest_namespace or self.cluster.namespace)

    def submit(
        self,
        run: RunSource,
        *,
        suite: SuiteSource | None = None,
        policy: PolicyFiles = None,
        params: Params = None,
        name: str | None = None,
        base: str | PathLike[str] | None = None,
        on_upload: UploadProgress | None = None,
    ) -> Run:
        """Validate a run and start it, without waiting for it.

        `run` is a file's path, a manifest as a dict, or a RunSpec. `suite` is a folder or a file to upload
        and use in place of the source in `spec.suite`. `name` replaces the manifest's name. `policy` and
        `params` are as for `validate`.

        On the embedded cluster, this first builds the missing images, on `base` if it is given. If a build
        fails, it raises SetupError.
        """
        check_run_name(name)
        if (base := as_base(base)) and not suite:
            raise InvalidInputError([Problem("--base", "is for the Dockerfiles in a folder; add --suite")])
        folder = read_suite(suite) if suite else None
        manifests = self._read(run, folder, name, read_edits(policy, params))
        return _create(self._target(manifests), manifests, folder, on_upload, base)

    def get_run(self, name: str) -> Run:
        """Find a run that is on the cluster. Raises NotFoundError."""
        if (resource := self.cluster.get(resources.RUN, name)) is None:
            raise NotFoundError(f"there is no run {name!r} in namespace {self.cluster.namespace}")
        return Run(self.cluster, resource)

    def list_runs(self, campaign: str | None = None) -> list[Run]:
        """List the runs that are on the cluster, or only those with this campaign label."""
        selector = f"{CAMPAIGN_LABEL}={campaign}" if campaign else ""
        return [Run(self.cluster, resource) for resource in self.cluster.list(resources.RUN, selector)]

    def watch_campaign(self, campaign: str, timeout: float | None = None) -> Iterator[CampaignSnapshot]:
        """Yield a campaign's progress, spending and scores about once a second, until it stops.

        It has stopped when each of its runs has ended or is suspended. Raises NotFoundError if it has none.
        """
        return watch_campaign(self.cluster, campaign, timeout)

    def retry(self, earlier: str, *, file: RunSource | None = None, name: str | None = None) -> Run | None:
        """Start a run that keeps the results of run `earlier`, and does only the work that has none.

        `file` is a corrected version of the earlier run. Returns None if there is nothing to retry.
        """
        check_run_name(name)
        edited = self._read(file, None) if file else None
        cluster = self._target(edited)
        with open_store(cluster) as store:
            loaded = load_run(find_run(cluster, store, earlier))
        manifests = retry_manifests(edited or stored_manifests(loaded.stored, None), loaded, name)
        return _create(cluster, manifests) if manifests else None

    def regrade(
        self,
        earlier: str,
        *,
        file: RunSource | None = None,
        suite: SuiteSource | None = None,
        name: str | None = None,
        on_upload: UploadProgress | None = None,
    ) -> Run:
        """Start a run that grades the stored artifacts of run `earlier` again, with no agent.

        `file` and `suite` bring new tests or grading settings.
        """
        check_run_name(name)
        folder = read_suite(suite) if suite else None
        edited = self._read(file, folder) if file else None
        cluster = self._target(edited)
        with open_store(cluster) as store:
            stored = find_run(cluster, store, earlier).stored
        base = edited or stored_manifests(stored, folder.suite if folder else None)
        return _create(cluster, regrade_manifests(base, stored, name), folder, on_upload)

    def push_suite(self, suite: SuiteSource, *, on_upload: UploadProgress | None = None) -> str:
        """Upload a folder or a file to the cluster's store, and return the value for `spec.suite.digest`."""
        folder, hint = read_suite(suite), "`aosctl suite check` says why"
        if not folder.suite.tasks:
            raise InvalidInputError([Problem("", f"none of the tasks in {folder.path} can run; {hint}")])
        if refused := len(folder.suite.unsupported_tasks):
            message = f"{refused:,} of the tasks cannot run, and a run must leave them out; {hint}"
            warnings.warn(message, AosWarning, stacklevel=2)
        with open_store(self.cluster) as store:
            digest = store.push(folder.suite, folder.contents, on_upload)
        named = (it.image for task in folder.suite.tasks for it in task.environments if it.image)
        record_images(self.cluster, named)
        return digest

    def check_suite(self, suite: SuiteSource, gpus: int = 0) -> SuiteSupport:
        """List each task and workload as supported or refused. `gpus` is the most that a node has.

        This works without a cluster. The embedded one, if it is this client's, says what is built.
        """
        folder, built = read_suite(suite), set[str]()
        # Look for the node first, because reading a kubeconfig may start a login.
        if folder.contents.build_folders and is_up(Home.default()):
            with suppress(ClusterError, SetupError):
                built = built_tasks(self.cluster, folder)
        return assess_support(folder.suite, gpus, built)

    def plan_prune(
        self,
        names: Sequence[str] = (),
        *,
        older_than_days: int | None = None,
        suites: bool = False,
        proofs: bool = False,
    ) -> PrunePlan:
        """Select deleted runs by name and age, the unused `suites`, and the namespace's `proofs`.

        This removes nothing.
        """
        with open_store(self.cluster) as store:
            runs = find_prunable(self.cluster, store, as_list(names), older_than_days)
            return PrunePlan(
                runs,
                store.remove_unused_suites(dry_run=True) if suites else None,
                store.remove_proofs(self.cluster.namespace, dry_run=True) if proofs else None,
            )

    def prune(self, plan: PrunePlan) -> int:
        """Remove what `plan_prune` selected from the store, permanently. Return the bytes freed."""
        with open_store(self.cluster) as store:
            remove_runs(self.cluster, store, [entry for entry, _ in plan.runs])
            suite_bytes = 0 if plan.unused_suite_bytes is None else store.remove_unused_suites(dry_run=False)
            if plan.proof_bytes is not None:
                store.remove_proofs(self.cluster.namespace, dry_run=False)
        return plan._replace(unused_suite_bytes=suite_bytes).total_bytes

    def _read(
        self,
        run: RunSource,
        suite: SuiteFolder | None,
        name: str | None = None,
        edits: PolicyEdits = NO_EDITS,
    ) -> RunManifests:
        validation = validate_with_suite(run, suite.suite if suite else None, edits)
        validation.warn()
        return group_manifests(validation.manifests, validation.source, name, self._namespace)

    def _target(self, manifests: RunManifests | None) -> Cluster:
        return self.cluster_for(manifests.run["metadata"].get("namespace") if manifests else None)


def _create(
    cluster: Cluster,
    manifests: RunManifests,
    suite: SuiteFolder | None = None,
    on_upload: UploadProgress | None = None,
    base: str | None = None,
) -> Run:
    """Create the BenchmarkRun last, so that its suite, records, Secrets and arrivals exist when it starts."""
    if (name := manifests.run["metadata"].get("name")) and cluster.get(resources.RUN, name):
        target = f"{name} {cluster.cli_options}"
        raise RejectedError(
            f"run {name} exists; start another with --name, follow it with `aosctl watch {target}`,"
            f" or remove it with `kubectl delete benchmarkrun {target}`"
        )
    require_operator(cluster)
    spec = parse_spec(RunSpec, manifests.run["spec"])
    tasks = suite.suite if suite else find_suite(cluster, spec)
    if tasks:
        supply_desktop(cluster, RunPlan(spec, tasks).images)
    build_missing(cluster, [spec], suite, base)
    if suite:
        with open_store(cluster) as store:
            store.push(suite.suite, suite.contents, on_upload)
    record_run_images(cluster, spec, tasks)
    for manifest in manifests.others:
        cluster.apply(manifest)
    if manifests.arrivals:
        # Find out now whether the run is rejected, so that its arrivals are not left behind.
        cluster.create(manifests.run, dry_run=True)
    for manifest in manifests.arrivals:
        cluster.apply(manifest)
    return Run(cluster, cluster.create(manifests.run))
