"""Adds, revives and removes the embedded cluster's workers: its nodes after the first.

A worker's processes and cgroups lie within the first node's, so it ends with that node and shares its CPU
weight. Its only link is to the first node, whose firewall and egress therefore apply to it.
"""

import os
import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from aos_operator.api.units import parse_millicores
from aos_operator.embedded import egress
from aos_operator.embedded.enforcer import service as enforcer
from aos_operator.embedded.node import configs, control, network
from aos_operator.embedded.node.capacity import Capacity
from aos_operator.embedded.node.control import Node
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.embedded.node.record import Process, Record
from aos_operator.errors import SetupError
from aos_operator.host import cgroups, tools
from aos_operator.host.commands import Report, remove_tree
from aos_operator.host.home import Home


def resize(first: Node, count: int | None, report: Report) -> None:
    """Leave `count` nodes running, each with the first's images. None keeps the number."""
    home = first.home
    before = 1 + len(_record(home).workers)
    count = count or before
    for number in range(before, count, -1):
        _remove(first, NodeLayout(home, number), report)
    # Do this first, so that no new node promises what the others still do.
    for node in control.find_all(home):
        _give_share(node, count)
    spread_images(first)
    running = {node.number for node in control.find_all(home)}
    for number in sorted(set(range(2, count + 1)) - running):
        report(f"Starting {NodeLayout(home, number).name}")
        _give_share(_start(first, NodeLayout(home, number), count), count)


def spread_images(first: Node) -> None:
    for worker in control.find_all(first.home)[1:]:
        worker.image_store().mirror(first.image_store())


def _start(first: Node, layout: NodeLayout, count: int) -> Node:
    """Start a new worker, or one that has died, which finds its files as after a reboot."""
    _clean_up(first, layout)
    has_egress = egress.is_enabled(first)
    control.write_settings(layout, first.endpoints, nodes=count, has_egress=has_egress)
    with control.SupervisorLaunch(layout, ("nsenter", f"--target={first.supervisor.pid}", "--pid")) as launch:
        node = replace(first, supervisor=launch.supervisor(), number=layout.number)
        _note(layout, node.supervisor)
        network.connect_worker(layout, node.supervisor.pid, first.supervisor.pid)
        launch.start("containerd", enforcer.NAME, "kube-proxy")
        if has_egress:
            egress.set_resolver(node)
        # The images come before the kubelet, or pods would be placed here without them.
        control.wait_for(node, "containerd", node.image_store().is_answering, launch.started)
        node.image_store().mirror(first.image_store())
        launch.start("kubelet")
        control.wait_until_ready(node, watching=launch.started)
        launch.finish()
    return node


def _remove(first: Node, layout: NodeLayout, report: Report) -> None:
    """Its images stay, for the next worker with its number."""
    home = first.home
    report(f"Removing {layout.name}")
    _clean_up(first, layout)
    tools.kubectl(home, "delete", "node", layout.name, "--ignore-not-found")
    # Kubernetes would take a minute to collect these.
    its_pods = ("pods", "--all-namespaces", f"--field-selector=spec.nodeName={layout.name}")
    tools.kubectl(home, "delete", *its_pods, "--force", "--grace-period=0", "--wait=false")
    remove_tree(layout.folder)
    _note(layout, None)


def _clean_up(first: Node, layout: NodeLayout) -> None:
    record = _record(first.home)
    for supervisor in record.workers[layout.number - 2 : layout.number - 1]:
        control.end(supervisor)
    # The kernel removes the link too, but only some time after the worker's last process has ended.
    with suppress(SetupError):
        first.run("ip", "link", "delete", layout.link)
    for folder in record.cgroups_of(layout).values():
        cgroups.remove(Path(folder))


def _give_share(node: Node, count: int) -> None:
    """Make the node offer its share of the host, and weigh as much against the other nodes."""
    millicores = Capacity.of_host(node.home.root).share(count).millicores
    if not node.layout.is_first:
        for folder in _record(node.home).cgroups_of(node.layout).values():
            cgroups.set_cpu_weight(Path(folder), millicores * cgroups.SHARES_PER_CORE // 1000)
    if configs.update_kubelet(node.layout, node.endpoints, nodes=count):
        if pid := node.component_pid("kubelet"):
            os.kill(pid, signal.SIGTERM)  # The supervisor starts it again.

        def is_offered() -> bool:
            status = node.reader().get(f"/api/v1/nodes/{node.layout.name}")["status"]
            return parse_millicores(status["allocatable"]["cpu"]) == millicores

        def knows_its_pods() -> bool:
            """Until it does, the kubelet refuses port-forwards and logs."""
            reader, name = node.reader(), node.layout.name
            running = reader.items(
                f"/api/v1/pods?fieldSelector=spec.nodeName%3D{name},status.phase%3DRunning"
            )
            return not running or bool(reader.get(f"/api/v1/nodes/{name}/proxy/pods").get("items"))

        control.wait_for(node, "kubelet", lambda: is_offered() and knows_its_pods(), ())
        control.wait_until_ready(node)


def _note(layout: NodeLayout, supervisor: Process | None) -> None:
    """Record a worker's supervisor, or with None that the last worker is gone."""
    record = _record(layout.home)
    workers = list(record.workers)
    workers[layout.number - 2 : layout.number - 1] = [supervisor] if supervisor else []
    replace(record, workers=tuple(workers)).write(layout.home)


def _record(home: Home) -> Record:
    if record := Record.read(home):
        return record
    raise SetupError(f"{home.node_record} is damaged. Run `aosctl cluster down` and `aosctl cluster up`.")
