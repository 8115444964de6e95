"""The operator's settings, which the chart passes as JSON in an environment variable.

helm/values.yaml documents them.
"""

import ssl
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from aos_operator.api import units
from aos_operator.api.model import Model
from aos_operator.outbound.route import certificates_in, tls_context
from aos_operator.stream.terms import Size
from aos_operator.suites.task import DEFAULT_IMAGE, DESKTOP_IMAGE

VARIABLE = "AOS_OPERATOR_SETTINGS"
MAX_RETRY_DELAY_SECONDS = 300.0

Amounts = dict[str, str | int | float]


class GitSettings(Model):
    scratch_path: Path
    allowed_hosts: list[str]
    max_size: units.Bytes
    max_files: int
    max_memory: units.Bytes
    timeout: units.Duration


class RegistrySettings(Model):
    allowed_hosts: list[str]


class S3Settings(Model):
    bucket: str
    prefix: str
    endpoint: str
    region: str


class SandboxSettings(Model):
    default_image: str
    desktop_image: str = DESKTOP_IMAGE
    orphan_grace: units.Offset
    pull_retry_limit: units.Offset

    @property
    def images(self) -> dict[str, str]:
        """The image that stands in for each of our own."""
        return {DEFAULT_IMAGE: self.default_image, DESKTOP_IMAGE: self.desktop_image}


class DnsSettings(Model):
    namespace: str
    pod_labels: dict[str, str]


class ProxySettings(Model):
    url: str = ""
    credentials_secret: str = ""
    no_proxy: tuple[str, ...] = ()


def _validate_ca_bundle(bundle: str) -> str:
    try:
        tls_context(bundle)
    except (ssl.SSLError, ValueError) as error:
        raise ValueError(f"the chart's network.caBundle must hold certificates in PEM ({error})") from error
    return certificates_in(bundle)


class NetworkSettings(Model):
    require_enforcement: bool
    closed_ranges: list[Annotated[str, AfterValidator(lambda it: str(ip_network(it, strict=False)))]]
    cluster_ranges: tuple[str, ...] = ()
    dns: DnsSettings
    proxy: ProxySettings = ProxySettings()
    ca_bundle: Annotated[str, AfterValidator(_validate_ca_bundle)] = ""


class Settings(Model):
    namespace: str
    release: str
    namespaces: list[str]  # empty means all
    s3: S3Settings | None = None
    sandbox: SandboxSettings
    network: NetworkSettings
    pull_secrets: list[str]
    store_path: Path
    log_level: Literal["debug", "info", "warning", "error"]
    proctor_image: str
    proctor_pull_policy: str
    proctor_resources: dict[Literal["requests", "limits"], Amounts]
    proctor_per_extra_task: Amounts
    machine_class_prefix: str
    machine_classes: int
    max_sandboxes: int
    retry_backoff: units.Offset
    gpu_resource: str
    gpus_per_pod: int
    gpu_type: str
    git: GitSettings
    registries: RegistrySettings

    def retry_delay(self, retry: int) -> float:
        """Returns the seconds to wait before retry number `retry`, which counts from 1."""
        return min(MAX_RETRY_DELAY_SECONDS, units.parse_duration(self.retry_backoff) * 2.0 ** (retry - 1))

    @property
    def machine_class_names(self) -> list[str]:
        return [f"{self.machine_class_prefix}{index}" for index in range(self.machine_classes)]

    @property
    def operator_labels(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": "aos-operator", "app.kubernetes.io/instance": self.release}

    @property
    def canary_labels(self) -> dict[str, str]:
        return self.operator_labels | {"app.kubernetes.io/name": "aos-operator-canary"}

    def proctor_share(self, tasks: int = 1) -> Size:
        """What a proctor with that many tasks requests. As in Kubernetes, a request defaults to the limit."""
        limits, more = self.proctor_resources["limits"], _size(self.proctor_per_extra_task)
        first, most = _size(limits | self.proctor_resources.get("requests", {})), _size(limits)
        return Size(
            min(most.millicores, first.millicores + (tasks - 1) * more.millicores),
            min(most.memory_bytes, first.memory_bytes + (tasks - 1) * more.memory_bytes),
        )


def _size(amounts: Amounts) -> Size:
    cpu, memory = (str(amounts.get(it, 0)) for it in ("cpu", "memory"))
    return Size(units.parse_millicores(cpu), units.parse_bytes(memory))
