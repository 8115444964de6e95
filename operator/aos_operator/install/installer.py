"""Runs the steps of `aosctl install`. Every check comes before anything is built or changed."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from aos_operator.chart import readiness, release, rollout
from aos_operator.chart.helm import RELEASE, Helm
from aos_operator.errors import SetupError
from aos_operator.host import sources, tools
from aos_operator.host.commands import Report, user_path_env
from aos_operator.host.home import Home, user_cache
from aos_operator.install import (
    delivery,
    enforcement,
    operators,
    own_addresses,
    preflight,
    store_volume,
    target,
    values,
)
from aos_operator.install import images as install_images
from aos_operator.install.delivery import Delivery, loader_for
from aos_operator.install.images import ImagePlan, Values
from aos_operator.install.root_steps import RootStep, SupplyEmbeddedCluster
from aos_operator.install.target import TargetCluster
from aos_operator.kube.api_server import Object
from aos_operator.kube.errors import ClusterError, ForbiddenError, NotFoundError
from aos_operator.planning import cluster_ranges
from aos_operator.registry.architecture import own_architecture

READY_SECONDS = 300
# This many nodes are enough to detect the cluster's type and architecture.
_MAX_NODES = 500
_OWN_CLAIM = f"{RELEASE}-store"
_RETRY_ADVICE = (
    "Once that is fixed, run `aosctl install` again. It keeps these values unless you add --reset-values."
)
_NO_SANDBOX_WARNING = (
    "warning: this cluster has no default sandbox image, so the starter suite and tasks that name no image"
    " cannot run. Add --registry, or set sandbox.defaultImage."
)


@dataclass(frozen=True)
class InstallRequest:
    namespace: str | None = None
    registry: str | None = None
    files: Sequence[Path] = ()
    settings: Sequence[str] = ()
    reset_values: bool = False
    builder: str | None = None
    ready_seconds: float = READY_SECONDS
    desktop: bool = False


@dataclass(frozen=True)
class InstallResult:
    namespace: str
    watched: Sequence[str]  # empty means every namespace
    helm: Path


@dataclass(frozen=True)
class Installer:
    """Installs or upgrades the release. `as_root` runs a step that needs root, through sudo if necessary."""

    cluster: TargetCluster
    request: InstallRequest
    as_root: Callable[[RootStep], None]
    report: Report

    def install(self) -> InstallResult:
        try:
            with tempfile.TemporaryDirectory() as folder:
                return self._install(Path(folder))
        except OSError as error:
            raise SetupError(
                f"{error}\nCheck TMPDIR and XDG_CACHE_HOME for permissions and free space."
            ) from None

    def _install(self, folder: Path) -> InstallResult:
        cluster, request = self.cluster, self.request

        # Work out the values and the images, and check them against the cluster.
        given = values.user_options(request.files, request.settings, folder)
        cluster.reader.api.call("GET", "/version")
        installed = operators.find_operators(cluster.reader, request.namespace) or []
        namespace = preflight.choose_namespace(request.namespace, installed)
        helm_path = tools.find_helm(Home.default(), user_cache(), self.report)
        helm = Helm(helm_path, user_path_env() | cluster.helm_environment, namespace)

        earlier = helm.current_values()
        reused = {} if request.reset_values else earlier
        options = [f"--values={release.embedded_values()}"] if cluster.is_embedded else []
        options += [values.file_option(reused, folder / "earlier.json"), *given]
        nodes = self._list_if_allowed(f"/api/v1/nodes?limit={_MAX_NODES}")
        local = (
            target.Embedded()
            if cluster.is_embedded
            else target.detect_local_cluster(cluster.access.context, nodes)
        )
        image_plan = install_images.plan_images(
            values.merge_values(helm, given, folder),
            reused,
            request.registry,
            can_load=local is not None,
            desktop=request.desktop,
        )
        is_new = self._is_missing(f"/api/v1/namespaces/{namespace}")
        released = self._released_volume(namespace)
        # The chart refuses to make a claim while its volume is released, which is put right below.
        unclaimed = [f"--set=store.existingClaim={_OWN_CLAIM}"] if released else []
        self._dry_run(helm, [*options, *unclaimed], is_new=is_new, has_earlier=bool(reused))
        defaults = f"--values={sources.project_file('helm/values.yaml')}"
        effective = values.merge_values(helm, [defaults, *options], folder)
        watched = effective.get("namespaces") or []
        preflight.check_no_overlap(installed, watched)
        self._check_namespaces([name for name in watched if name != namespace])
        if watched:
            options += self._cluster_ranges_options(folder)
        store = effective["store"]
        claim = None if store.get("s3", {}).get("bucket") else store.get("existingClaim") or _OWN_CLAIM
        released = released if claim == _OWN_CLAIM else None
        if not released:
            self._check_storage(store, namespace)

        # Everything from here on changes something.
        self.report(
            f"Installing into namespace {namespace} of {cluster.access.context or cluster.reader.api.url}"
        )
        images = self._deliver_images(image_plan, local, nodes or [], effective)
        if cluster.is_embedded:
            in_use = list(install_images.images_in(earlier).values())
            self.as_root(SupplyEmbeddedCluster({} if image_plan.registry else images, namespace, in_use))
        options.append(values.file_option(install_images.values_for(images), folder / "images.json"))
        failing = self._failing_pods(namespace)
        if released:
            self.report(f"Using the volume {released}, which holds an earlier installation's results")
            store_volume.free_for_next_claim(cluster.reader, released)
        self.report("Applying the chart")
        helm.upgrade(options, create_namespace=is_new)
        # Delete pods that were already failing, or the kubelet's back-off would delay a fix by minutes.
        for name in failing:
            with suppress(NotFoundError, ForbiddenError):
                cluster.reader.api.call("DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}")
        try:
            if effective.get("replicas") != 0:
                rollout.wait(
                    cluster.reader,
                    namespace,
                    RELEASE,
                    timeout=request.ready_seconds,
                    report=self.report,
                    retry_advice=_RETRY_ADVICE,
                    context=cluster.option(),
                )
            if not cluster.is_embedded:
                self._warn_if_open(nodes or [], may_opt_out=not effective["network"]["requireEnforcement"])
        finally:
            if claim:
                self._retain_volume(namespace, claim)
        return InstallResult(namespace, watched, helm_path)

    def _cluster_ranges_options(self, folder: Path) -> list[str]:
        try:
            ranges = cluster_ranges.cover(own_addresses.read(self.cluster.reader))
        except ForbiddenError as error:
            self.report(f"warning: agents can reach any node or API server with a public address: {error}")
            return []
        return [values.file_option({"network": {"clusterRanges": ranges}}, folder / "ranges.json")]

    def _warn_if_open(self, nodes: Sequence[Object], *, may_opt_out: bool) -> None:
        daemon_sets = self._list_if_allowed(enforcement.DAEMON_SETS)
        if daemon_sets is not None and not enforcement.has_known_plugin(daemon_sets, nodes):
            fix = enforcement.how_to_enforce(nodes, may_opt_out=may_opt_out)
            self.report(f"warning: {enforcement.NO_PLUGIN}\n{fix}")

    def _dry_run(self, helm: Helm, options: Sequence[str], *, is_new: bool, has_earlier: bool) -> None:
        """Has Helm validate the values, and raises InvalidValuesError if the chart rejects them."""
        try:
            helm.upgrade(options, create_namespace=is_new, dry_run=True)
        except SetupError as error:
            if not any(words in str(error) for words in ("of the schema", "execution error")):
                raise
            hint = (
                "\nThe earlier installation's values also apply, unless you add --reset-values."
                if has_earlier
                else ""
            )
            raise values.InvalidValuesError(f"{error}{hint}") from None

    def _check_namespaces(self, watched: Sequence[str]) -> None:
        for name in watched:
            if self._is_missing(f"/api/v1/namespaces/{name}"):
                raise SetupError(
                    f"The value `namespaces` lists {name}, which does not exist.\n"
                    f"Run: kubectl create namespace {name}{self.cluster.option()}"
                )

    def _released_volume(self, namespace: str) -> str | None:
        if not self._is_missing(_claim_path(namespace, _OWN_CLAIM)):
            return None
        volumes = self._list_if_allowed(store_volume.VOLUMES) or []
        return store_volume.find_released(volumes, namespace, _OWN_CLAIM)

    def _retain_volume(self, namespace: str, claim: str) -> None:
        """The chart sees to a new volume of the default class. This covers an older one, and any class."""
        reader = self.cluster.reader
        try:
            if volume := store_volume.find_doomed(reader, reader.get(_claim_path(namespace, claim))):
                store_volume.retain(reader, volume)
                self.report(f"Set the volume {volume} to Retain, so that results outlive the namespace")
        except ClusterError as error:
            self.report(f"warning: deleting namespace {namespace} may destroy the results: {error}")

    def _check_storage(self, store: Values, namespace: str) -> None:
        if store.get("s3", {}).get("bucket"):
            return
        if claim := store.get("existingClaim"):
            if self._is_missing(_claim_path(namespace, claim)):
                raise SetupError(
                    f"There is no claim {claim} in {namespace}. Create it, or correct store.existingClaim."
                )
        elif not self.cluster.is_embedded and self._is_missing(_claim_path(namespace, _OWN_CLAIM)):
            classes = self._list_if_allowed("/apis/storage.k8s.io/v1/storageclasses")
            volumes = self._list_if_allowed(store_volume.VOLUMES)
            if classes is not None and volumes is not None:
                preflight.check_storage_class(store.get("storageClassName") or "", classes, volumes)

    def _deliver_images(
        self,
        image_plan: ImagePlan,
        local: target.LocalCluster | None,
        nodes: Sequence[Object],
        effective: Values,
    ) -> dict[str, str]:
        """Builds and delivers the planned images, and returns their names by role.

        The embedded cluster's images are only named here. SupplyEmbeddedCluster builds and imports them.
        """
        if image_plan.lacks_sandbox:
            self.report(_NO_SANDBOX_WARNING)
        if not image_plan.roles:
            return {}
        if not (architecture := target.node_architecture(nodes, effective.get("nodeSelector") or {})):
            architecture = own_architecture()
            self.report(f"No node shows its architecture, so the images are for this host's {architecture}")
        images = {
            role: image_plan.name(role, install_images.context_digest(role), architecture)
            for role in image_plan.roles
        }
        loader = None
        if not image_plan.registry:
            if not isinstance(local, target.Kind | target.Minikube):
                return images
            loader = loader_for(local)
        engine = delivery.choose_engine(self.request.builder, architecture)
        Delivery(
            images, architecture, engine, loader, user_cache() / "install", self.as_root, self.report
        ).run()
        return images

    def _failing_pods(self, namespace: str) -> list[str]:
        reader, names = self.cluster.reader, (RELEASE, rollout.canary_name(RELEASE))
        pods = (
            pod
            for name in names
            for pod in rollout.list_pods(reader, rollout.get_deployment(reader, namespace, name))
        )
        return [pod["metadata"]["name"] for pod in pods if readiness.is_failing(pod)]

    def _list_if_allowed(self, path: str) -> list[Object] | None:
        """Lists objects, or returns None if the user lacks permission."""
        try:
            return self.cluster.reader.items(path)
        except ForbiddenError:
            return None

    def _is_missing(self, path: str) -> bool:
        """Whether an object is known not to exist. Without permission to check, assume that it exists."""
        try:
            return not self.cluster.reader.get(path)
        except ForbiddenError:
            return False


def _claim_path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
