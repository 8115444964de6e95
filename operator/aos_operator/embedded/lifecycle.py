"""Starts and stops the embedded cluster, and loads images into it, for `aosctl cluster`.

Anything that changes the cluster needs root.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from aos_operator.chart import release
from aos_operator.embedded import dns, egress, gvisor, workers
from aos_operator.embedded import monitoring as prometheus
from aos_operator.embedded.image_records import record_node_images
from aos_operator.embedded.node import control
from aos_operator.embedded.node.capacity import Capacity
from aos_operator.errors import SetupError
from aos_operator.host import packages, privileges, tools
from aos_operator.host.commands import UMASK, Report, failure, locked, output_of, remove_tree
from aos_operator.host.home import Home
from aos_operator.host.store_folder import place_store
from aos_operator.images import archive, coredns, debian, names
from aos_operator.images import operator as operator_image
from aos_operator.images.containerd import ImageStore
from aos_operator.images.tasks import build as task_images
from aos_operator.images.tasks import jail
from aos_operator.images.tasks.jobs import Outcome, Request
from aos_operator.kube.errors import ClusterError
from aos_operator.store.layout import PROOFS
from aos_operator.suites.task import DESKTOP_IMAGE

# containerd and buildah need overlay mounts on AOS_HOME's file system, which these do not support.
UNSUPPORTED_FILE_SYSTEMS = ("overlayfs", "nfs", "fuseblk", "v9fs")
_EGRESS_NOTICE = (
    "Internet access is on: pods can reach public addresses, and the private ones that a run names.\n"
    "To turn it off, run: aosctl cluster up --no-internet"
)


def _silent(_: str) -> None:
    return


def is_up(home: Home) -> bool:
    return control.find(home) is not None


def up(
    home: Home,
    *,
    operator: bool = True,
    monitoring: bool = False,
    internet: bool | None = None,
    nodes: int | None = None,
    report: Report = _silent,
) -> None:
    """Install, build and start whatever is missing or out of date, and wait until it is ready.

    Where `internet` or `nodes` is None, a running cluster is left as it is, and a new one gets no egress or
    one node.
    """
    with _manage_lock(home, report):
        # Do this first, so that a later failure cannot leave egress on without telling the user.
        _disable_or_report_egress(home, internet, report)
        if nodes is not None:
            Capacity.of_host(home.root).check(nodes)
        _prepare_home(home)
        packages.install(home, report)
        with ThreadPoolExecutor() as builds:
            sandbox = builds.submit(debian.sandbox, home, report)
            resolver = builds.submit(coredns.build, home, report)
            built = builds.submit(operator_image.build, home, report) if operator else None
            tools.install(home, report)
            node = _ensure_node(home, operator, report)
            if internet:
                _enable_egress(node, report)
            _drop_outdated_proofs(home, has_internet=egress.is_enabled(node))
            monitoring = monitoring or prometheus.is_enabled(home)
            if monitoring:
                prometheus.start(node, report)
            gvisor.offer(node)
            images = node.image_store()
            images.publish(names.SANDBOX_IMAGE, sandbox.result())
            images.publish(names.PAUSE_IMAGE, debian.pause(home, sandbox.result()))
            images.publish(names.DNS_IMAGE, resolver.result())
            dns.apply(node, has_egress=egress.is_enabled(node))
        if built:
            images.publish(names.OPERATOR_IMAGE, built.result())
        images.prune_unnamed()
        workers.resize(node, nodes, report)
        if built:
            release.apply_crds(home)
            release.install(home, node.reader(), built.result().image_id, report)
            record_node_images(node, report)
        dns.wait_until_ready(node)
        if monitoring:
            prometheus.wait_until_ready(node)
            report(f"Prometheus is at {node.prometheus_url}")


def down(home: Home, *, report: Report = _silent) -> None:
    """Stop the cluster and discard its objects. The store, the programs and the images stay."""
    if not home.root.exists():
        return
    with _manage_lock(home, report):
        if is_up(home):
            report("Stopping the node")
        if home.node_record.exists():
            control.stop(home)
        if home.store.exists():
            place_store(home, report)


def load(home: Home, archives: Sequence[Path], *, report: Report = _silent) -> None:
    """Import image archives. All are checked before the first is imported."""
    contents = {path: archive.image_names(path) for path in archives}
    with image_store(home, report) as images:
        for path, image_names in contents.items():
            images.load(path.resolve(), image_names)
            report(f"Loaded {', '.join(image_names)}")
    if node := control.find(home):
        record_node_images(node, report)


def build_desktop_image(home: Home, report: Report = _silent) -> None:
    with image_store(home, report) as images:
        images.publish(DESKTOP_IMAGE, debian.desktop(home, report))
        home.desktop_inputs.write_text(debian.desktop_inputs())
    if node := control.find(home):
        record_node_images(node, report)


def is_desktop_image_current(home: Home) -> bool:
    """Whether the desktop image was last built from today's recipe. This needs no root."""
    return home.desktop_inputs.exists() and home.desktop_inputs.read_text() == debian.desktop_inputs()


def build_task_images(request: Request, home: Home, report: Report) -> list[Outcome]:
    """Build task images, and either push them or load them into the running cluster."""
    node = control.find(home) if privileges.is_root() else None
    if node is None:
        return task_images.build_all(request, None, report)
    if request.builder != "docker":
        packages.install_with_apt(home, jail.missing_packages, report)
    cluster = task_images.LocalCluster(
        home,
        node.image_store(),
        partial(image_store, home, report),
        partial(build_desktop_image, home, report),
    )
    outcomes = task_images.build_all(request, cluster, report)
    if not request.push:
        record_node_images(node, report)
    return outcomes


@contextmanager
def image_store(home: Home, report: Report = _silent) -> Iterator[ImageStore]:
    """Lock the running cluster, and yield its first node's images. Changes to them reach every node."""
    if not is_up(home):
        raise SetupError("The cluster is not up. Run `aosctl cluster up` first.")
    with _manage_lock(home, report):
        node = control.find(home)
        if node is None:
            raise SetupError("The cluster was taken down meanwhile. Run `aosctl cluster up` first.")
        images = node.image_store()
        yield images
        images.prune_unnamed()
        workers.spread_images(node)


@contextmanager
def _manage_lock(home: Home, report: Report) -> Iterator[None]:
    """Check for root, take the cluster's lock, and turn low-level errors into SetupError."""
    if reason := privileges.why_host_unsupported():
        raise SetupError(f"Real pods cannot run here: {reason}.")
    if not privileges.is_root():
        raise SetupError("Only root can manage the cluster. `aosctl cluster` calls sudo for you.")
    umask = os.umask(UMASK)
    try:
        home.root.mkdir(parents=True, exist_ok=True)
        with locked(home.root / "cluster.lock", report):
            yield
    except OSError as error:
        raise SetupError(f"{error}\nCheck that AOS_HOME ({home.root}) is a folder with free space.") from None
    except ClusterError as error:
        log = home.log("kube-apiserver")
        raise failure(f"The API server failed: {error}", log=log, fix="Run the command again.") from None
    finally:
        os.umask(umask)


def _prepare_home(home: Home) -> None:
    # These characters are separators in overlay mount options, image references and PATH.
    if set(str(home.root)) & set(",:"):
        raise SetupError(f"AOS_HOME ({home.root}) may not hold a comma or a colon. Name another folder.")
    file_system = output_of(["stat", "--file-system", "--format=%T", home.root]).strip()
    if file_system in UNSUPPORTED_FILE_SYSTEMS:
        raise SetupError(
            f"{home.root} is on {file_system}, which cannot hold containers.\n"
            "Set AOS_HOME to a folder on a local disk; in a container, on a volume."
        )
    home.logs.mkdir(exist_ok=True)
    home.logs.chmod(0o750)
    # Images hold setuid programs, which other users of the host must not reach.
    for folder in (home.images, home.containerd):
        folder.mkdir(mode=0o700, exist_ok=True)
    if caller := privileges.sudo_caller():
        os.chown(home.logs, -1, caller[1])


def _disable_or_report_egress(home: Home, internet: bool | None, report: Report) -> None:
    node = control.find(home)
    if internet or node is None or not egress.is_enabled(node):
        return
    if internet is None:
        report(_EGRESS_NOTICE)
    else:
        egress.disable(node)
        report("Turned off internet access")


def _enable_egress(node: control.Node, report: Report) -> None:
    egress.install(node, report)
    pods = f"/api/v1/pods?fieldSelector=metadata.namespace!%3D{dns.NAMESPACE}"
    has_older_pods = not egress.is_enabled(node) and node.reader().items(pods)
    egress.enable(node)
    report(_EGRESS_NOTICE)
    if has_older_pods:
        report("Pods created while it was off have no route to the internet. Delete those that need one.")


def _drop_outdated_proofs(home: Home, *, has_internet: bool) -> None:
    """A task's proof may depend on the internet, and the operator cannot see whether the node has it."""
    marker = home.store / "had-internet"  # It must last as long as the proofs do.
    if marker.exists() != has_internet:
        remove_tree(home.store / PROOFS)
        marker.touch() if has_internet else marker.unlink()


def _ensure_node(home: Home, operator: bool, report: Report) -> control.Node:
    def apply_crds_early() -> None:
        # The garbage collector takes up to 30 s to notice CRDs that are created after it starts. Errors are
        # ignored here: `up` applies the CRDs again and reports them, with the node running.
        if operator:
            with suppress(SetupError):
                release.apply_crds(home)

    if node := control.find(home):
        control.wait_until_ready(node)
    else:
        place_store(home, report)
        report("Starting the node")
        node = control.start(home, before_controllers=apply_crds_early)
    if caller := privileges.sudo_caller():
        os.chown(home.kubeconfig, *caller)
    return node
