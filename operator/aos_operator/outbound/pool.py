"""A urllib3 pool that follows the installation's route to one host."""

import os
from typing import Any

import urllib3

from aos_operator.outbound.route import route_to, socket_options


def pool_for(url: str, **options: Any) -> urllib3.PoolManager:
    """`options` are those of urllib3.PoolManager."""
    route = route_to(url, os.environ)
    options |= {"ssl_context": route.tls, "socket_options": socket_options()}
    if route.proxy is None:
        return urllib3.PoolManager(**options)
    return urllib3.ProxyManager(
        route.proxy, proxy_headers=route.proxy_headers, proxy_ssl_context=route.tls, **options
    )
