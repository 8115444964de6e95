"""The steps of an installation. All that can be refused is refused before anything is built."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from aos_operator.chart import readiness, release, rollout
from aos_operator.chart.helm import RELEASE, Helm
from aos_operator.errors import ClusterError
from aos_operator.host import sources, tools
from aos_operator.host.commands import Report, users_path
from aos_operator.host.home import Home, user_cache
from aos_operator.images import layout
from aos_operator.install import delivery, operators, preflight, target, values
from aos_operator.install import images as choices
from aos_operator.install.delivery import Delivery, loader_for
from aos_operator.install.images import ImagePlan, Values
from aos_operator.install.root_steps import RootStep, Supply
from aos_operator.install.target import TargetCluster
from aos_operator.kube.api_server import Object
from aos_operator.kube.errors import ForbiddenError, NotFoundError

READY_SECONDS = 300
# The nodes of a cluster are alike enough for these to tell.
_MOST_NODES = 500
_AGAIN = (
    "Once that is mended, run `aosctl install` again. It keeps these values unless you add --reset-values."
)
_NO_SANDBOX = (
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


@dataclass(frozen=True)
class InstallResult:
    namespace: str
    watched: Sequence[str]
    helm: Path


@dataclass(frozen=True)
class Installer:
    site: TargetCluster
    request: InstallRequest
    as_root: Callable[[RootStep], None]
    report: Report

    def install(self) -> InstallResult:
        try:
            with tempfile.TemporaryDirectory() as folder:
                return self._install(Path(folder))
        except OSError as error:
            raise ClusterError(f"{error}\nCheck TMPDIR and XDG_CACHE_HOME for rights and space.") from None

    def _install(self, folder: Path) -> InstallResult:
        site, request = self.site, self.request
        given = values.user_options(request.files, request.settings, folder)
        site.reader.api.call("GET", "/version")
        present = operators.find_operators(site.reader, request.namespace) or []
        namespace = preflight.choose_namespace(request.namespace, present)
        program = tools.find_helm(Home.default(), user_cache(), self.report)
        helm = Helm(program, users_path() | site.helm_environment, namespace)

        earlier = helm.earlier_values()
        kept = {} if request.reset_values else earlier
        options = [f"--values={release.embedded_values()}"] if site.is_embedded else []
        options += [values.file_option(kept, folder / "earlier.json"), *given]
        nodes = self._listed(f"/api/v1/nodes?limit={_MOST_NODES}")
        local = (
            target.Embedded() if site.is_embedded else target.detect_local_cluster(site.access.context, nodes)
        )
        choice = choices.plan_images(
            values.merge_values(helm, given, folder), kept, request.registry, can_load=local is not None
        )
        is_new = self._is_missing(f"/api/v1/namespaces/{namespace}")
        self._rehearse(helm, options, is_new=is_new, has_earlier=bool(kept))
        defaults = f"--values={sources.project_file('helm/values.yaml')}"
        effective = values.merge_values(helm, [defaults, *options], folder)
        watched = effective.get("namespaces") or []
        preflight.check_no_overlap(present, watched)
        self._check_namespaces([name for name in watched if name != namespace])
        self._check_storage(effective["store"], namespace)

        self.report(f"Installing into namespace {namespace} of {site.access.context or site.reader.api.url}")
        images = self._deliver(choice, local, nodes or [], effective)
        if site.is_embedded:
            in_use = list(choices.images_in(earlier).values())
            self.as_root(Supply({} if choice.registry else images, namespace, in_use))
        options.append(values.file_option(choices.values_for(images), folder / "images.json"))
        failing = self._failing_pods(namespace)
        self.report("Applying the chart")
        helm.upgrade(options, create_namespace=is_new)
        # Or the kubelet's back-off would hide for minutes that the cause has been mended.
        for name in failing:
            with suppress(NotFoundError, ForbiddenError):
                site.reader.api.call("DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}")
        if effective.get("replicas") != 0:
            rollout.wait(
                site.reader,
                namespace,
                RELEASE,
                limit=request.ready_seconds,
                report=self.report,
                again=_AGAIN,
                context=site.option(),
            )
        return InstallResult(namespace, watched, program)

    def _rehearse(self, helm: Helm, options: Sequence[str], *, is_new: bool, has_earlier: bool) -> None:
        try:
            helm.upgrade(options, create_namespace=is_new, dry_run=True)
        except ClusterError as error:
            if not any(words in str(error) for words in ("of the schema", "execution error")):
                raise
            hint = "\nValues given earlier count too, unless you add --reset-values." if has_earlier else ""
            raise values.InvalidValuesError(f"{error}{hint}") from None

    def _check_namespaces(self, watched: Sequence[str]) -> None:
        for name in watched:
            if self._is_missing(f"/api/v1/namespaces/{name}"):
                raise ClusterError(
                    f"The value `namespaces` lists {name}, which does not exist.\n"
                    f"Run: kubectl create namespace {name}{self.site.option()}"
                )

    def _check_storage(self, store: Values, namespace: str) -> None:
        claims = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
        if store.get("s3", {}).get("bucket"):
            return
        if claim := store.get("existingClaim"):
            if self._is_missing(f"{claims}/{claim}"):
                raise ClusterError(
                    f"There is no claim {claim} in {namespace}. Create it, or correct store.existingClaim."
                )
        elif not self.site.is_embedded and self._is_missing(f"{claims}/{RELEASE}-store"):
            classes = self._listed("/apis/storage.k8s.io/v1/storageclasses")
            volumes = self._listed("/api/v1/persistentvolumes")
            if classes is not None and volumes is not None:
                preflight.check_storage_class(store.get("storageClassName") or "", classes, volumes)

    def _deliver(
        self, choice: ImagePlan, local: target.LocalCluster | None, nodes: Sequence[Object], effective: Values
    ) -> dict[str, str]:
        """Returns the images' names, by role. The embedded cluster gets its own with its store."""
        if choice.lacks_sandbox:
            self.report(_NO_SANDBOX)
        if not choice.roles:
            return {}
        if not (architecture := target.node_architecture(nodes, effective.get("nodeSelector") or {})):
            architecture = layout.architecture()
            self.report(f"No node shows its architecture, so the images are for this host's {architecture}")
        images = {
            role: choice.name(role, choices.context_digest(role), architecture) for role in choice.roles
        }
        loader = None
        if not choice.registry:
            if not isinstance(local, target.Kind | target.Minikube):
                return images
            loader = loader_for(local)
        engine = delivery.choose_engine(self.request.builder, architecture)
        Delivery(
            images, architecture, engine, loader, user_cache() / "install", self.as_root, self.report
        ).carry_out()
        return images

    def _failing_pods(self, namespace: str) -> list[str]:
        reader, names = self.site.reader, (RELEASE, rollout.canary_of(RELEASE))
        pods = (
            pod for name in names for pod in rollout.pods(reader, rollout.deployment(reader, namespace, name))
        )
        return [pod["metadata"]["name"] for pod in pods if readiness.is_failing(pod)]

    def _listed(self, path: str) -> list[Object] | None:
        """None if the caller may not look."""
        try:
            return self.site.reader.items(path)
        except ForbiddenError:
            return None

    def _is_missing(self, path: str) -> bool:
        try:
            return not self.site.reader.get(path)
        except ForbiddenError:
            return False
