"""Finds the TCP ports on which a task is known to listen. The containers of a pod cannot share one."""

import re
from urllib.parse import urlsplit

from aos_operator.suites.task import Environment, HealthCheck, Task

HARNESS_PORTS = (8470, 8472)  # the proctor's, and the one to which supervisors connect
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "0.0.0.0")

_DEFAULT_PORTS = {"http": 80, "https": 443}
_LOOPBACK = rf"(?:{'|'.join(map(re.escape, LOOPBACK_NAMES))})"
# Matches a URL, HOST:PORT, `nc -z HOST PORT`, `-h HOST -p PORT`, /dev/tcp/HOST/PORT and ('HOST', PORT).
_ADDRESS = re.compile(
    rf"""(?:(https?)://{_LOOPBACK}(?![\w.:-]))"""
    rf"""|(?<![\w.-]){_LOOPBACK}(?:[:/]|[\\'", ]{{1,12}}(?:-[pP][' ]{{0,3}})?)([0-9]{{2,5}})(?![\w.>])"""
)


def listening_ports(environment: Environment) -> set[int]:
    """Return the ports that the container declares, and those that its health check asks on the loopback."""
    return {*environment.ports, *_checked_ports(environment.health_check)}


def task_ports(task: Task) -> set[int]:
    """Return the ports of the agent's container and of the services."""
    ports = listening_ports(task.environment).union(*(_checked_ports(it.health_check) for it in task.steps))
    for service in task.services:
        ports |= listening_ports(service.environment)
        if (image := service.environment.image_config) and not (
            service.environment.health_check or service.ignores_image_health_check
        ):
            ports |= _checked_ports(image.health_check)
    return ports


def url_address(url: str) -> tuple[str, int] | None:
    """Return the host and port of an HTTP URL, or None if it is not one."""
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return None
    return (parts.hostname, port) if parts.hostname and port and parts.scheme in _DEFAULT_PORTS else None


def _checked_ports(check: HealthCheck | None) -> set[int]:
    found = _ADDRESS.findall(check.command) if check else []
    return {it for scheme, port in found if 0 < (it := _DEFAULT_PORTS.get(scheme) or int(port)) < 2**16}
