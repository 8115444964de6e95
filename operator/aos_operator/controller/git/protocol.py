"""The messages between the operator and the child process that fetches, and the URL rules that both apply.

The operator writes a FetchRequest line. The child answers with a FetchResult line and, on success, the
suite's document. The operator writes a line with the digests that the store lacks, and the child sends those
blobs.
"""

from collections.abc import Iterable
from urllib.parse import urlsplit

from msgspec import Struct

_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> tuple[str, str, int] | None:
    """Returns a URL's scheme, host and port, or None if two parsers might read it differently."""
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


FIELD = "spec.suite.git"
PUSH_INSTEAD = "upload a checkout with `aosctl suite push DIR`"


class FetchRequest(Struct, frozen=True):
    url: str
    ref: str | None
    path: str
    folder: str
    max_bytes: int
    max_files: int
    max_memory: int
    seconds: float


class FetchResult(Struct, frozen=True):
    problems: list[tuple[str, str, str]] = []  # each an api.problems.Problem
    commit: str = ""
    document_size: int = 0
