"""Turns a Compose project into services: what each container runs, with what, and after which others."""

import math
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from aos_operator.api.problems import did_you_mean
from aos_operator.api.units import MIN_MEMORY_BYTES, MIN_MILLICORES
from aos_operator.stream.text import one_line
from aos_operator.suites.harbor.compose import networks
from aos_operator.suites.harbor.compose.builds import ImageSource, image_sources
from aos_operator.suites.harbor.compose.project import Project
from aos_operator.suites.harbor.compose.tables import HealthTable, ServiceTable
from aos_operator.suites.harbor.compose.volumes import Storage, read_storage
from aos_operator.suites.health import docker_health_check
from aos_operator.suites.ports import HARNESS_PORTS, listening_ports
from aos_operator.suites.task import (
    MAIN_SERVICE,
    Condition,
    Environment,
    HealthCheck,
    Network,
    Restart,
    Service,
)

_CONDITIONS = {
    "service_started": Condition.STARTED,
    "service_healthy": Condition.HEALTHY,
    "service_completed_successfully": Condition.COMPLETED,
}
_RESTARTS = {
    **dict.fromkeys(("always", "unless-stopped", "any"), Restart.ALWAYS),
    "on-failure": Restart.ON_FAILURE,
}


def read_containers(project: Project, main_image: ImageSource) -> tuple[Service, tuple[Service, ...]]:
    """Return what the file says of main, and the other services, each after those that it depends on."""
    networks.require_one_network(project)
    images, storage = image_sources(project, main_image), read_storage(project)
    services = {name: _read_service(project, name, images[name], storage[name]) for name in project.services}
    _require_distinct_ports(project, services)
    try:
        graph = {name: it.environment.depends_on for name, it in services.items()}
        order = [services[name] for name in TopologicalSorter(graph).static_order() if name != MAIN_SERVICE]
    except CycleError as error:
        cycle = " waits for ".join(reversed(error.args[1]))
        raise project.error("depends_on", f"has a cycle, in which {cycle}; remove one") from None
    main = services[MAIN_SERVICE]
    if networks.is_cut_off(project):
        main = replace(main, environment=replace(main.environment, network=Network()))
    return main, tuple(order)


def _read_service(project: Project, name: str, source: ImageSource, storage: Storage) -> Service:
    table = project.services[name]
    limits = table.deploy.resources.limits
    cpus, memory = limits.cpus or table.cpus, limits.memory or table.mem_limit
    environment = Environment(
        image=source.image,
        build=source.build,
        workdir=table.working_dir or None,
        millicores=max(MIN_MILLICORES, math.ceil(round(cpus * 1000, 6))) if cpus else None,
        memory_bytes=max(MIN_MEMORY_BYTES, memory) if memory else None,
        gpus=sum(it.minimum for it in table.deploy.resources.reservations.devices),
        env=project.env(name),
        inputs=storage.inputs,
        health_check=_health_check(table.healthcheck),
        mounts=storage.mounts,
        depends_on=_dependencies(project, name),
        hostnames=networks.hostnames(project, name),
        ports=tuple(port for entry in (*table.expose, *table.ports) for port in entry),
    )
    return Service(
        name,
        replace(environment, ports=tuple(sorted(listening_ports(environment)))),
        entrypoint=None
        if table.entrypoint is None
        else tuple(table.entrypoint if any(table.entrypoint) else ()),
        command=None if table.command is None else tuple(table.command),
        user=table.user,
        ignores_image_health_check=bool(table.healthcheck and table.healthcheck.is_disabled),
        restart=_restart(table),
    )


def _health_check(table: HealthTable | None) -> HealthCheck | None:
    if table is None or table.is_disabled:
        return None
    return docker_health_check(
        table.test,
        interval=table.interval,
        timeout=table.timeout,
        start_period=table.start_period,
        start_interval=table.start_interval,
        retries=table.retries,
    )


def _restart(table: ServiceTable) -> Restart:
    policy = table.deploy.restart_policy
    return _RESTARTS.get(policy.condition if policy else table.restart.partition(":")[0], Restart.NEVER)


def _dependencies(project: Project, name: str) -> dict[str, Condition]:
    """A link, and joining another service's network, also make a service wait."""
    table = project.services[name]
    implied = {link.partition(":")[0] for link in table.links} | {networks.network_owner(project, name)}
    found = dict.fromkeys(implied - {name}, Condition.STARTED)
    for other, dependency in table.depends_on.items():
        if dependency.required or other in project.services:
            found[other] = _CONDITIONS[dependency.condition]
    field = f"services.{name}.depends_on"
    for other in sorted(found.keys() - project.services.keys()):
        fix = did_you_mean(other[:100], project.services) or "; define it, with no profile"
        raise project.error(
            field, f"or links names {one_line(other, 60)}, which is no service that starts{fix}"
        )
    if found.get(MAIN_SERVICE) is Condition.COMPLETED:
        raise project.error(field, f"waits for {MAIN_SERVICE} to end, which it never does; remove that")
    return dict(sorted(found.items()))


def _require_distinct_ports(project: Project, services: Mapping[str, Service]) -> None:
    listeners: dict[int, str] = {}
    for name, service in services.items():
        for port in service.environment.ports:
            if port in HARNESS_PORTS:
                raise project.error(
                    f"services.{name}", f"uses port {port}, which is the harness's; choose another"
                )
            other = listeners.setdefault(port, name)
            if networks.network_owner(project, other) != networks.network_owner(project, name):
                raise project.error(
                    f"services.{other} and services.{name}",
                    f"both use port {port} (see expose, ports and healthcheck), but a task's containers "
                    "share one loopback; move one to another port",
                )
