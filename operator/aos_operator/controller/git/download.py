"""Downloads one commit, without its history."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NoReturn

import urllib3
from dulwich.client import HTTPUnauthorized, Urllib3HttpGitClient
from dulwich.errors import NotGitRepository
from dulwich.object_store import DiskObjectStore, peel_sha
from dulwich.objects import Commit, ObjectID
from dulwich.repo import Repo

from aos_operator.api.problems import InvalidInputError, Problem, suggestion
from aos_operator.api.units import bytes_text
from aos_operator.controller.git.hosts import origin_of
from aos_operator.controller.git.messages import FIELD, PUSH_INSTEAD, Order
from aos_operator.outbound.pool import pool_for
from aos_operator.stream.text import one_line

_COMMIT = re.compile("[0-9a-fA-F]{40}")


def _pool_for_one_host(order: Order) -> urllib3.PoolManager:
    """A server may redirect, but not to a host that nobody allowed."""
    # Some hosts speak git's own protocol only to a client of that name.
    pool = pool_for(order.url, headers={"User-Agent": "git/aos-operator"}, timeout=min(order.seconds, 60))
    open_any = pool.urlopen

    def urlopen(method: str, url: str, redirect: bool = True, **more: Any) -> urllib3.BaseHTTPResponse:
        if origin_of(url) != origin_of(order.url):
            _refuse("url", f"redirects to {one_line(url, 150)}; give the new address", "GitHostNotAllowed")
        return open_any(method, url, redirect, **more)

    # The pool calls this again for each redirect.
    pool.urlopen = urlopen  # type: ignore[method-assign]
    return pool


@contextmanager
def download(order: Order, folder: Path) -> Iterator[tuple[DiskObjectStore, Commit]]:
    folder.mkdir(parents=True)
    with closing(Repo.init_bare(os.fspath(folder))) as repository:
        try:
            _, commit = peel_sha(repository.object_store, _receive(order, repository))
        except (InvalidInputError, MemoryError):
            raise
        except (NotGitRepository, HTTPUnauthorized):
            _refuse("url", f"there is no public repository at {order.url}; if it is private, {PUSH_INSTEAD}")
        except Exception as error:  # dulwich lets out whatever a server's answer makes it raise
            _refuse("url", f"the fetch failed: {one_line(str(error) or type(error).__name__, 250)}")
        if not isinstance(commit, Commit):
            _refuse("ref", "is not a commit; give a branch, a tag or a commit")
        yield repository.object_store, commit


def _receive(order: Order, repository: Repo) -> ObjectID:
    chosen: list[ObjectID] = []
    pack, finish, _ = repository.object_store.add_pack()

    def wants(refs: Mapping[Any, ObjectID], depth: int | None = None) -> list[ObjectID]:
        chosen.append(_resolve(order.ref, {name.decode(errors="replace"): it for name, it in refs.items()}))
        return chosen

    def write(data: bytes) -> int:
        if pack.tell() + len(data) > order.max_bytes:
            limit = f"the chart's git.maxSize of {bytes_text(order.max_bytes)}"
            _refuse("url", f"the download is larger than {limit}; raise it, or {PUSH_INSTEAD}", "GitTooLarge")
        return pack.write(data)

    pool = _pool_for_one_host(order)
    client = Urllib3HttpGitClient(order.url, pool_manager=pool, thin_packs=False, quiet=True)
    client.fetch_pack("", wants, repository.get_graph_walker(), write, depth=1)
    finish()
    return chosen[0]


def _resolve(ref: str | None, refs: Mapping[str, ObjectID]) -> ObjectID:
    """In git's own order, where a tag comes before a branch."""
    if ref and _COMMIT.fullmatch(ref):
        return ObjectID(ref.lower().encode())
    name = next((it for it in (ref or "HEAD", f"refs/tags/{ref}", f"refs/heads/{ref}") if it in refs), None)
    if name is None:
        if not ref:
            _refuse("ref", "the repository has no default branch; name one")
        known = [it.split("/", 2)[2] for it in refs if it.startswith(("refs/heads/", "refs/tags/"))]
        hint = suggestion(ref, known[:5000]) or "; a commit needs all of its 40 digits"
        _refuse("ref", f"there is no branch or tag {ref!r}{hint}")
    return refs[name]


def _refuse(field: str, message: str, reason: str = "GitFetchFailed") -> NoReturn:
    raise InvalidInputError([Problem(f"{FIELD}.{field}", message, reason)])
