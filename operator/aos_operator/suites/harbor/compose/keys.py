"""Decides about the keys of a service that a pod has no setting for: each is harmless, or is refused."""

from collections.abc import Iterator
from typing import Any

from aos_operator.api.problems import did_you_mean, invisible_character_hint
from aos_operator.api.units import MIB
from aos_operator.stream.text import one_line
from aos_operator.suites.harbor.compose.tables import BuildTable, ServiceTable

# These label a container, attach to it, stop it or tune it, and change nothing that a task relies on.
_HARMLESS = frozenset(
    {
        *("annotations", "attach", "labels", "logging", "pull_policy", "stdin_open", "tty", "develop"),
        *("init", "stop_grace_period", "stop_signal", "platform"),
        *("cpu_shares", "mem_reservation", "mem_swappiness", "memswap_limit", "oom_score_adj", "pids_limit"),
    }
)
_HARMLESS_IN_BUILD = frozenset(
    {"cache_from", "cache_to", "labels", "network", "no_cache", "platforms", "pull", "shm_size", "tags"}
)
# A service works without these restrictions. Without them the agent could do what the task forbids.
_RESTRICTIONS = frozenset({"cap_drop", "read_only"})
# The runtime's defaults, less NET_RAW.
_CAPABILITIES = frozenset(
    {
        *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
        *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
    }
)
_SHARED_MEMORY_BYTES = 64 * MIB
_IDLE_COMMANDS = ("sleep infinity", "tail -f /dev/null")
_SHELLS = ("sh -c ", "bash -c ", "/bin/sh -c ", "/bin/bash -c ")

_UNPRIVILEGED = "a sandbox is unprivileged; remove it, or exclude the task"
_REASONS = {
    **dict.fromkeys(
        ("privileged", "devices", "device_cgroup_rules", "security_opt", "sysctls", "runtime"), _UNPRIVILEGED
    ),
    **dict.fromkeys(
        ("pid", "ipc", "uts", "userns_mode", "cgroup", "cgroup_parent"),
        "a pod decides which namespaces its containers share; remove it",
    ),
    **dict.fromkeys(("dns", "dns_opt", "dns_search"), "a pod has one resolver; remove it"),
    **dict.fromkeys(("configs", "secrets"), "only volumes are mounted; bind the file under volumes"),
    **dict.fromkeys(_RESTRICTIONS, "the agent's container cannot be restricted so; remove it"),
    "cap_add": "a sandbox has only the runtime's default capabilities, less NET_RAW; remove the others",
    "ulimits": "a pod cannot set them; call ulimit in the entrypoint",
    "gpus": "the only devices are GPUs, for the agent's container; set gpus in task.toml",
    "extends": "it is not read; use a YAML anchor",
    "volumes_from": "it is not read; list the same named volumes in both services",
}


def is_harmless(key: str) -> bool:
    return key in _HARMLESS or key.startswith("x-")


def refusals(service: ServiceTable, *, is_main: bool) -> Iterator[str]:
    """Yield what the service sets and a pod cannot honour, each with the reason and the fix."""
    for key, value in (service.model_extra or {}).items():
        if not _asks_for_nothing(key, value) and (is_main or not _is_restriction(key, value)):
            yield f"{one_line(key, 60)}, but {_REASONS.get(key) or _unknown(key, ServiceTable.model_fields)}"
    for key in (service.build and service.build.model_extra) or ():
        if key not in _HARMLESS_IN_BUILD and not key.startswith("x-"):
            yield f"build.{one_line(key, 60)}, but {_unknown(key, BuildTable.model_fields)}"
    for key, count in (("scale", service.scale), ("deploy.replicas", service.deploy.replicas)):
        if count != 1:
            yield f"{key}, but a service runs once; define each copy, with a port of its own"
    if any(not is_main or not it.is_gpu for it in service.deploy.resources.reservations.devices):
        yield f"deploy.resources.reservations.devices, but {_REASONS['gpus']}"
    if service.shm_size > _SHARED_MEMORY_BYTES:
        yield f"shm_size, but a pod's /dev/shm holds {_SHARED_MEMORY_BYTES // MIB} MiB; use another folder"
    if any(mount.volume.subpath for mount in service.volumes):
        yield "volume.subpath, but a volume is mounted whole; use a volume for each folder"
    for key, command in (("entrypoint", service.entrypoint), ("command", service.command)):
        if is_main and command is not None and (key == "entrypoint" or not _is_idle(command)):
            yield f"{key}, but the agent's container only runs its image's ENTRYPOINT; move it there"


def _asks_for_nothing(key: str, value: Any) -> bool:
    if key in ("cap_add", "cap_drop") and isinstance(value, list):
        named = {str(it).upper().removeprefix("CAP_") for it in value}
        return named <= _CAPABILITIES if key == "cap_add" else named.isdisjoint({"ALL", *_CAPABILITIES})
    return not value or (isinstance(value, str) and value.lower() == "false")


def _is_restriction(key: str, value: Any) -> bool:
    if key == "security_opt" and isinstance(value, list):
        return all(str(it).startswith("no-new-privileges") for it in value)
    return key in _RESTRICTIONS


def _is_idle(command: list[str]) -> bool:
    return any(" ".join(command) == shell + idle for shell in ("", *_SHELLS) for idle in _IDLE_COMMANDS)


def _unknown(key: str, known: dict[str, Any]) -> str:
    hint = invisible_character_hint(key) or did_you_mean(key[:100], known) or "; remove it"
    return f"a sandbox has no such setting{hint}"
