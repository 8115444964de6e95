"""Maps the services' networks and names onto the one loopback of a pod, or refuses them."""

import re
from itertools import combinations

from aos_operator.stream.text import one_line
from aos_operator.suites.harbor.compose.project import Project
from aos_operator.suites.task import MAIN_SERVICE

MAX_HOSTNAMES = 32  # for each service
_JOINS = "service:"
_LOOPBACK_HOST = re.compile(r"([A-Za-z0-9_][A-Za-z0-9_.-]{0,252})[:=]127\.0\.0\.1")


def network_owner(project: Project, name: str) -> str:
    """Return the service whose network the named one joins, which is usually itself."""
    mode = project.services[name].network_mode
    return (
        mode.removeprefix(_JOINS) if mode.removeprefix(_JOINS) in project.services.keys() - {mode} else name
    )


def require_one_network(project: Project) -> None:
    for name, service in project.services.items():
        is_cut_off_alone = service.network_mode == "none" and len(project.services) == 1
        is_usual = service.network_mode in ("", "bridge", "default") or network_owner(project, name) != name
        if not is_usual and not is_cut_off_alone:
            problem = f"is {one_line(service.network_mode, 60)}, but a task's containers share one network"
            raise project.error(f"services.{name}.network_mode", f"{problem} of their own; remove it")
        for network, attachment in service.networks.items():
            if attachment.ipv4_address or attachment.ipv6_address:
                problem = "has a fixed address, but every service is at 127.0.0.1; use the service's name"
                raise project.error(f"services.{name}.networks.{network}", problem)
            if (table := project.file.networks.get(network)) and table.external:
                raise project.error(f"networks.{network}", "is external, and so the host's; remove external")
    for first, second in combinations(project.services, 2):
        if not _networks(project, first) & _networks(project, second):
            raise project.error(
                "networks",
                f"keep {first} and {second} apart, but a task's containers share one loopback; "
                "put them on one network if the task allows it",
            )
    if is_cut_off(project) and (others := [it for it in project.services if not is_cut_off(project, it)]):
        raise project.error(
            "networks",
            f"let {others[0]} reach outside and not {MAIN_SERVICE}, but a task's containers share one "
            "way out; use allowed_hosts in task.toml",
        )


def is_cut_off(project: Project, name: str = MAIN_SERVICE) -> bool:
    """Whether the service has no way out of the task's networks."""
    tables = (project.file.networks.get(it) for it in _networks(project, name))
    return project.services[name].network_mode == "none" or all(it and it.internal for it in tables)


def _networks(project: Project, name: str) -> set[str]:
    return set(project.services[network_owner(project, name)].networks) or {"default"}


def hostnames(project: Project, name: str) -> tuple[str, ...]:
    service = project.services[name]
    links = (link.partition(":") for other in project.services.values() for link in other.links)
    found = {
        service.hostname,
        service.container_name if len(project.services) > 1 else "",
        *(alias for attachment in service.networks.values() for alias in attachment.aliases),
        *(alias for target, _, alias in links if target == name),
        *_extra_hosts(project, name),
    } - {"", name}
    if len(found) > MAX_HOSTNAMES:
        raise project.error(f"services.{name}", f"has more than {MAX_HOSTNAMES} names; remove some aliases")
    return tuple(sorted(found))


def _extra_hosts(project: Project, name: str) -> list[str]:
    hosts, found = project.services[name].extra_hosts, []
    for entry in (
        [f"{host}={address}" for host, address in hosts.items()] if isinstance(hosts, dict) else hosts
    ):
        if not (match := _LOOPBACK_HOST.fullmatch(entry)):
            problem = f"has {one_line(entry, 80)}, but a name can only stand for 127.0.0.1; remove it"
            raise project.error(f"services.{name}.extra_hosts", problem)
        found.append(match[1])
    return found
