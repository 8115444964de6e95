"""Which addresses may be fetched from."""

from collections.abc import Iterable
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> tuple[str, str, int] | None:
    """Scheme, host and port. None for an address that two parsers might read differently."""
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
    if not parts.hostname or not url.isprintable() or "\\" in url or "@" in parts.netloc:
        return None
    return parts.scheme, parts.hostname, port


def is_allowed(url: str, allowed_hosts: Iterable[str]) -> bool:
    allowed = {origin_of(host if "://" in host else f"https://{host}") for host in allowed_hosts}
    return origin_of(url) in allowed - {None}
