"""What the installation's proxy means for one run.

A NetworkPolicy cannot open the proxy to the proctor and close it to the sandbox in the same pod. So a run may
use the proxy only if the proxy requires credentials, which the sandbox lacks, or if the run itself allows it.
"""

from aos_operator.api.problems import Problem
from aos_operator.api.run import RunSpec
from aos_operator.controller.settings import ProxySettings
from aos_operator.outbound.route import host_and_port, is_proxied


def proxied_urls(spec: RunSpec, proxy: ProxySettings) -> list[str]:
    """Of the model and the judge. With none, the run's pods know nothing of the proxy."""
    urls = (model.url for model in (spec.model, spec.grading.judge) if model)
    return [url for url in urls if proxy.url and is_proxied(url, proxy.no_proxy)]


def is_allowed_to_sandbox(spec: RunSpec, proxy: ProxySettings) -> bool:
    host, port = host_and_port(proxy.url)
    return any(it.host == host and (not it.ports or port in it.ports) for it in spec.network.allow)


def proxy_problems(spec: RunSpec, proxy: ProxySettings) -> list[Problem]:
    urls = proxied_urls(spec, proxy)
    if not urls or proxy.credentials_secret or is_allowed_to_sandbox(spec, proxy):
        return []
    host, port = host_and_port(proxy.url)
    message = (
        f"{urls[0]} is reached through the proxy {proxy.url}, which has no credentials, so an agent could use"
        f" the proxy too; set the chart's network.proxy.credentialsSecret, or accept that by adding"
        f" {{host: {host}, ports: [{port}]}} here, with mode AllowList or Public"
    )
    return [Problem("spec.network.allow", message, "ProxyOpenToSandbox")]
