"""Starts, finds and stops the embedded node. This runs on the host; supervisor.py runs inside the node."""

import os
import select
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path
from typing import Self

from kubernetes.client import Configuration

from aos_operator.embedded import addresses
from aos_operator.embedded.enforcer import service as enforcer
from aos_operator.embedded.node import configs, network, prometheus
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.embedded.node.record import MAX_NAME_LENGTH, Process, Record
from aos_operator.errors import SetupError
from aos_operator.host import cgroups, packages
from aos_operator.host.commands import SYSTEM_PATH, UMASK, failure, output_of, remove_tree, wait_until
from aos_operator.host.home import Home
from aos_operator.images.containerd import ImageStore
from aos_operator.kube.api_server import ApiReader, ApiServer
from aos_operator.kube.errors import ClusterError

# A start takes seconds. This allows for a small machine that is also building images.
START_TIMEOUT_SECONDS = 180
_START_FIX = "Fix the cause, then run `aosctl cluster down` and `aosctl cluster up`."

_RESPONSE_TIMEOUT_SECONDS = 5
# The supervisor restarts an API server that dies, and that takes a few seconds.
_READ_RETRIES = 7
_DOWN_TAINTS = frozenset({"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"})


class SupervisorLaunch:
    """The host's side of the start-up protocol, which supervisor.py describes."""

    def __init__(self, layout: NodeLayout, launcher: tuple[str, ...]) -> None:
        self.started: tuple[str, ...] = ()
        self._log = layout.log("node")
        module = f"{__package__}.supervisor"
        inherited = {
            name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ
        }
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*launcher, sys.executable, "-B", "-P", "-m", module, layout.home.root, str(layout.number)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                cwd="/",
                env={"PATH": SYSTEM_PATH, **inherited},
                umask=UMASK,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pipe in (self._process.stdin, self._process.stdout):
            if pipe:
                pipe.close()
        # This process is only the supervisor's parent, which has already exited unless the start failed.
        self._process.kill()
        self._process.wait(timeout=30)

    def supervisor(self) -> Process:
        if found := Process.find(int(self._receive())):
            return found
        raise self._failure()

    def start(self, *components: str) -> None:
        self._send(" ".join(components))
        self._receive()
        self.started += components

    def finish(self) -> None:
        self._send("")

    def _send(self, line: str) -> None:
        assert self._process.stdin
        try:
            self._process.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            raise self._failure() from None

    def _receive(self) -> bytes:
        pipe = self._process.stdout
        assert pipe
        if select.select([pipe], [], [], START_TIMEOUT_SECONDS)[0] and (line := pipe.readline()):
            return line
        raise self._failure()

    def _failure(self) -> SetupError:
        return failure("The node could not be set up.", log=self._log, fix=_START_FIX)


@dataclass(frozen=True)
class Node:
    """A handle on a running node."""

    home: Home
    endpoints: addresses.Endpoints
    supervisor: Process
    number: int = 1

    @property
    def layout(self) -> NodeLayout:
        return NodeLayout(self.home, self.number)

    @property
    def containerd_socket(self) -> Path:
        return Path(f"/proc/{self.supervisor.pid}/root{configs.CONTAINERD_SOCKET}")

    @property
    def prometheus_url(self) -> str:
        """Prometheus's URL. It responds only if the cluster was started with monitoring."""
        return self.endpoints.prometheus_url

    def image_store(self) -> ImageStore:
        return ImageStore(self.layout.containerd, self.containerd_socket, self.layout.folder)

    def reader(self) -> ApiReader:
        """Return a reader of the cluster's objects that waits out a short outage of the API server."""
        return ApiReader(connect_as_admin(self.home, self.endpoints), _READ_RETRIES)

    def is_api_ready(self) -> bool:
        return is_api_ready(connect_as_admin(self.home, self.endpoints))

    def run(self, *command: str | Path) -> str:
        """Run a command in the node's network and mount namespaces, and return its output."""
        return output_of(["nsenter", f"--target={self.supervisor.pid}", "--net", "--mount", *command])

    def component_pid(self, name: str) -> int | None:
        """Return the PID on the host of a component such as kube-apiserver, or None if it is not running."""
        return self.supervisor.children().get(name[:MAX_NAME_LENGTH])


def connect_as_admin(home: Home, endpoints: addresses.Endpoints) -> ApiServer:
    configuration = Configuration(host=endpoints.api_url)
    configuration.ssl_ca_cert = str(home.pki / "ca.crt")
    configuration.cert_file = str(home.pki / "admin.pem")
    configuration.proxy = None  # The API server is on this machine, where no proxy can reach it.
    return ApiServer(configuration, _RESPONSE_TIMEOUT_SECONDS)


def is_api_ready(api: ApiServer) -> bool:
    try:
        status, _ = api.exchange("GET", "/readyz", None, {})
    except ClusterError:
        return False
    return status == HTTPStatus.OK


def find(home: Home) -> Node | None:
    """Return the first node, which has the control plane."""
    return next(iter(find_all(home)), None)


def find_all(home: Home) -> list[Node]:
    """Return the running nodes, in order. None outlives the first."""
    record = Record.read(home)
    if not (record and record.supervisor and record.supervisor.is_alive()):
        return []
    supervisors = enumerate((record.supervisor, *record.workers), start=1)
    return [Node(home, record.endpoints, each, number) for number, each in supervisors if each.is_alive()]


def start(home: Home, *, before_controllers: Callable[[], None]) -> Node:
    """Clean up after any earlier node, start one with no objects, and wait until it is ready."""
    stop(home)
    try:
        return _start(home, before_controllers)
    except BaseException:
        with suppress(SetupError, OSError):
            stop(home)
        raise


def stop(home: Home) -> None:
    record = Record.read(home)
    if record and record.supervisor:
        end(record.supervisor)
    # Without the node's interface, a client of this kubeconfig would use the host's default route.
    home.kubeconfig.unlink(missing_ok=True)
    network.disconnect(home.tag)
    for folder in record.cgroups.values() if record else ():
        cgroups.remove(Path(folder))
    remove_tree(home.node)
    home.node_record.unlink(missing_ok=True)


def end(supervisor: Process) -> None:
    # Killing PID 1 makes the kernel end the namespace's other processes first, and with them its mounts.
    supervisor.kill()
    if not wait_until(lambda: not supervisor.is_alive(), timeout=120):
        raise SetupError(f"Process {supervisor.pid} outlived SIGKILL. Look for a stuck disk in `dmesg`.")


def wait_until_ready(node: Node, *, watching: tuple[str, ...] = ()) -> None:
    """Wait until pods can run. Fails at once if a component in `watching` exits."""
    reader = ApiReader(connect_as_admin(node.home, node.endpoints))

    def is_schedulable() -> bool:
        found = reader.get(f"/api/v1/nodes/{node.layout.name}")
        conditions = {each["type"]: each["status"] for each in found.get("status", {}).get("conditions", [])}
        taints = [taint["key"] for taint in found.get("spec", {}).get("taints", [])]
        if conditions.get("DiskPressure") == "True":
            raise SetupError(f"The disk of {node.home.root} is full. Free some space, then try again.")
        return conditions.get("Ready") == "True" and _DOWN_TAINTS.isdisjoint(taints)

    def has_default_account() -> bool:
        default = "/api/v1/namespaces/default"
        needed = ("serviceaccounts/default", "configmaps/kube-root-ca.crt")
        return all(reader.get(f"{default}/{name}") for name in needed)

    def routes_services() -> bool:
        return str(addresses.API_SERVICE_ADDRESS) in node.run("/run/bin/iptables-save", "-t", "nat")

    wait_for(node, "kube-apiserver", node.is_api_ready, watching)
    wait_for(node, "kube-controller-manager", has_default_account, watching)
    wait_for(node, "kubelet", is_schedulable, watching)
    wait_for(node, "kube-proxy", routes_services, watching)


def _start(home: Home, before_controllers: Callable[[], None]) -> Node:
    subnet = addresses.node_subnet(os.environ.get("AOS_NODE_SUBNET"))
    network.check_free(subnet)
    placement = cgroups.choose_placement(
        home.tag,
        cgroups.own_hierarchies(),
        has_systemd=Path("/run/systemd/system").is_dir(),
        delegated=cgroups.delegated_controllers,
    )
    record = Record(str(subnet[2]), {name: str(folder) for name, folder in placement.folders.items()})
    record.write(home)
    write_settings(NodeLayout(home), record.endpoints, nodes=1, has_egress=False)

    with SupervisorLaunch(NodeLayout(home), placement.launcher) as launch:
        supervisor = launch.supervisor()
        replace(record, supervisor=supervisor).write(home)
        node = Node(home, record.endpoints, supervisor)
        try:
            network.connect(home.tag, subnet, supervisor.pid)
        except SetupError:
            _check_alive(node, ())
            raise
        # Start in stages, because a component that finds no API server backs off for seconds.
        launch.start("etcd", "containerd", "kube-apiserver")
        wait_for(node, "kube-apiserver", node.is_api_ready, launch.started)
        launch.start(enforcer.NAME, "kubelet", "kube-scheduler")
        before_controllers()
        launch.start("kube-controller-manager", "kube-proxy")
        wait_until_ready(node, watching=launch.started)
        launch.finish()
    return node


def write_settings(
    layout: NodeLayout, endpoints: addresses.Endpoints, *, nodes: int, has_egress: bool
) -> None:
    # Imported here because cryptography is slow to load, and a running cluster has no need of it.
    from aos_operator.embedded import credentials

    cni_folder = packages.cni_folder()
    if cni_folder is None:
        raise SetupError("The CNI plugins are missing. Install containernetworking-plugins.")
    for folder in (layout.folder, layout.containerd):
        folder.mkdir(mode=0o700, exist_ok=True)
    if layout.is_first:
        credentials.write(layout.home, endpoints)
        prometheus.Files(layout.home).folder.mkdir()
    credentials.write_for_kubelet(layout, endpoints)
    for path, content in configs.files(
        layout, endpoints, cni_folder, nodes=nodes, has_egress=has_egress
    ).items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
    for component in (*configs.commands(layout, endpoints), enforcer.NAME):
        layout.log(component).unlink(missing_ok=True)


def wait_for(node: Node, component: str, condition: Callable[[], bool], watching: tuple[str, ...]) -> None:
    def is_met() -> bool:
        _check_alive(node, watching)
        try:
            return condition()
        except ClusterError:
            return False  # The API server is still starting, or is overloaded.

    if not wait_until(is_met, timeout=START_TIMEOUT_SECONDS):
        cause = f"{component} was not ready after {START_TIMEOUT_SECONDS} s."
        raise failure(cause, log=node.layout.log(component), fix=_START_FIX)


def _check_alive(node: Node, components: tuple[str, ...]) -> None:
    if not node.supervisor.is_alive():
        raise failure("The node stopped.", log=node.layout.log("node"), fix=_START_FIX)
    running = node.supervisor.children() if components else {}
    for name in components:
        if name[:MAX_NAME_LENGTH] not in running:
            raise failure(f"{name} exited while starting.", log=node.layout.log(name), fix=_START_FIX)
