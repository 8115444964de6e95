"""The child process that fetches a repository. A hostile one can exhaust or crash only this process."""

import os
import re
import resource
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NoReturn
from urllib.parse import urlsplit

import msgspec
import urllib3
from dulwich.client import HTTPUnauthorized, Urllib3HttpGitClient
from dulwich.errors import NotGitRepository
from dulwich.object_store import DiskObjectStore, peel_sha
from dulwich.objects import S_ISGITLINK, Commit, ObjectID, Tree
from dulwich.repo import Repo

from aos_operator.api.names import slug
from aos_operator.api.problems import InvalidInputError, Problem, did_you_mean
from aos_operator.api.units import format_bytes
from aos_operator.controller.git.protocol import FIELD, PUSH_INSTEAD, FetchRequest, FetchResult, origin_of
from aos_operator.outbound.route import pool_for
from aos_operator.store.transfer import distinct_files, frame_blobs
from aos_operator.stream.text import one_line
from aos_operator.suites.mlperf.reader import is_trajectory_file
from aos_operator.suites.sources import read_path
from aos_operator.suites.suite import Suite, SuiteContents

_COMMIT = re.compile("[0-9a-fA-F]{40}")


def _pool_for_one_host(request: FetchRequest) -> urllib3.PoolManager:
    """Returns a pool that rejects a redirect to another host, which nobody has allowed."""
    # Some hosts speak git's smart protocol only to a User-Agent that starts with "git/".
    pool = pool_for(request.url, headers={"User-Agent": "git/aos-operator"}, timeout=min(request.seconds, 60))
    open_any = pool.urlopen

    def urlopen(method: str, url: str, redirect: bool = True, **options: Any) -> urllib3.BaseHTTPResponse:
        if origin_of(url) != origin_of(request.url):
            _reject_field(
                "url", f"redirects to {one_line(url, 150)}; give the new address", "GitHostNotAllowed"
            )
        return open_any(method, url, redirect, **options)

    # The pool calls this again for each redirect.
    pool.urlopen = urlopen  # type: ignore[method-assign]
    return pool


@contextmanager
def download(request: FetchRequest, folder: Path) -> Iterator[tuple[DiskObjectStore, Commit]]:
    folder.mkdir(parents=True)
    with closing(Repo.init_bare(os.fspath(folder))) as repository:
        try:
            _, commit = peel_sha(repository.object_store, _receive(request, repository))
        except (InvalidInputError, MemoryError):
            raise
        except (NotGitRepository, HTTPUnauthorized):
            _reject_field(
                "url", f"there is no public repository at {request.url}; if it is private, {PUSH_INSTEAD}"
            )
        except Exception as error:  # a bad response can make dulwich raise anything
            _reject_field("url", f"the fetch failed: {one_line(str(error) or type(error).__name__, 250)}")
        if not isinstance(commit, Commit):
            _reject_field("ref", "is not a commit; give a branch, a tag or a commit")
        yield repository.object_store, commit


def _receive(request: FetchRequest, repository: Repo) -> ObjectID:
    chosen: list[ObjectID] = []
    pack, finish, _ = repository.object_store.add_pack()

    def wants(refs: Mapping[Any, ObjectID], depth: int | None = None) -> list[ObjectID]:
        chosen.append(_resolve(request.ref, {name.decode(errors="replace"): it for name, it in refs.items()}))
        return chosen

    def write(data: bytes) -> int:
        if pack.tell() + len(data) > request.max_bytes:
            limit = f"the chart's git.maxSize of {format_bytes(request.max_bytes)}"
            _reject_field(
                "url", f"the download is larger than {limit}; raise it, or {PUSH_INSTEAD}", "GitTooLarge"
            )
        return pack.write(data)

    pool = _pool_for_one_host(request)
    client = Urllib3HttpGitClient(request.url, pool_manager=pool, thin_packs=False, quiet=True)
    client.fetch_pack("", wants, repository.get_graph_walker(), write, depth=1)
    finish()
    return chosen[0]


def _resolve(ref: str | None, refs: Mapping[str, ObjectID]) -> ObjectID:
    """Resolves a ref in git's own order, where a tag wins over a branch."""
    if ref and _COMMIT.fullmatch(ref):
        return ObjectID(ref.lower().encode())
    name = next((it for it in (ref or "HEAD", f"refs/tags/{ref}", f"refs/heads/{ref}") if it in refs), None)
    if name is None:
        if not ref:
            _reject_field("ref", "the repository has no default branch; name one")
        known = [it.split("/", 2)[2] for it in refs if it.startswith(("refs/heads/", "refs/tags/"))]
        hint = did_you_mean(ref, known[:5000]) or "; a commit needs all of its 40 digits"
        _reject_field("ref", f"there is no branch or tag {ref!r}{hint}")
    return refs[name]


def _reject_field(field: str, message: str, reason: str = "GitFetchFailed") -> NoReturn:
    raise InvalidInputError([Problem(f"{FIELD}.{field}", message, reason)])


def check_out(objects: DiskObjectStore, commit: Commit, folder: Path, request: FetchRequest) -> None:
    """Writes the commit's whole tree, since tasks may share modules from above the suite's folder."""
    folder.mkdir(parents=True)
    pending, count, size = [(PurePosixPath(), commit.tree)], 0, 0
    while pending:
        parent, tree_id = pending.pop()
        tree = objects[tree_id]
        assert isinstance(tree, Tree)
        for raw_name, mode, content_id in tree.iteritems():
            name = os.fsdecode(raw_name)
            path = parent / name
            if name in ("", ".", "..") or "/" in name:
                _reject_repository(f"holds a file called {one_line(name, 80)!r}, which git does not allow")
            if S_ISGITLINK(mode):
                if path.is_relative_to(request.path) or PurePosixPath(request.path).is_relative_to(path):
                    _reject_repository(
                        f"{one_line(str(path), 200)} is a submodule, which is not fetched; {PUSH_INSTEAD}"
                    )
                continue
            content = b"" if stat.S_ISDIR(mode) else objects.get_raw(content_id)[1]
            count, size = count + 1, size + len(content)
            if count > request.max_files or size > request.max_bytes:
                max_size = format_bytes(request.max_bytes)
                limits = f"git.maxFiles of {request.max_files:,} or git.maxSize of {max_size}"
                _reject_repository(
                    f"holds more than the chart's {limits}; raise it, or {PUSH_INSTEAD}", "GitTooLarge"
                )
            try:
                _write(folder / path, mode, content)
            except (OSError, ValueError) as error:
                reason = error.strerror if isinstance(error, OSError) else error
                _reject_repository(f"{one_line(str(path), 200)} cannot be written: {reason}")
            if stat.S_ISDIR(mode):
                pending.append((path, content_id))


def _write(path: Path, mode: int, content: bytes) -> None:
    if stat.S_ISDIR(mode):
        path.mkdir()
    elif stat.S_ISLNK(mode):
        path.symlink_to(os.fsdecode(content))
    else:
        with path.open("xb") as file:
            file.write(content)
        path.chmod(0o755 if mode & stat.S_IXUSR else 0o644)


def _reject_repository(message: str, reason: str = "InvalidSuite") -> NoReturn:
    raise InvalidInputError([Problem(FIELD, message, reason)])


def main(incoming: BinaryIO, outgoing: BinaryIO) -> None:
    request = msgspec.json.decode(incoming.readline(), type=FetchRequest)
    resource.setrlimit(resource.RLIMIT_DATA, (request.max_memory, request.max_memory))
    try:
        commit, suite, contents = _fetch_suite(request)
    except InvalidInputError as error:
        problems = [(it.field, it.message, it.reason) for it in error.problems]
        outgoing.write(msgspec.json.encode(FetchResult(problems)) + b"\n")
        return
    document, files = msgspec.json.encode(suite), distinct_files(suite)
    outgoing.write(msgspec.json.encode(FetchResult(commit=commit, document_size=len(document))) + b"\n")
    outgoing.write(document)
    outgoing.flush()
    missing = msgspec.json.decode(incoming.readline(), type=list[str])
    outgoing.writelines(frame_blobs((files[digest] for digest in missing), contents))


def _fetch_suite(request: FetchRequest) -> tuple[str, Suite, SuiteContents]:
    # The folder is named as a clone would be, since a task at the root takes its id from it.
    name = Path(urlsplit(request.url).path).name.removesuffix(".git")
    tree = Path(request.folder, "files", name if name.strip(".") else slug(request.url))
    try:
        with download(request, Path(request.folder, "objects")) as (objects, commit):
            check_out(objects, commit, tree, request)
    except MemoryError:
        message = "needs more memory than the chart's git.maxMemory; raise it, or use `aosctl suite push`"
        raise InvalidInputError([Problem(FIELD, message, "GitTooLarge")]) from None
    folder = Path(os.path.realpath(tree / request.path))
    is_suite = os.path.isdir(folder) or (os.path.isfile(folder) and is_trajectory_file(folder))  # noqa: PTH112, PTH113
    if not (folder.is_relative_to(tree.resolve()) and is_suite):
        message = f"{request.path!r} is not a folder or a .jsonl file of commit {commit.id.decode()[:12]}"
        raise InvalidInputError([Problem(f"{FIELD}.path", message, "InvalidSuite")])
    try:
        return commit.id.decode(), *read_path(folder)
    except InvalidInputError as error:
        raise InvalidInputError(
            [Problem(FIELD, it.message, "InvalidSuite") for it in error.problems]
        ) from None


if __name__ == "__main__":
    main(sys.stdin.buffer, sys.stdout.buffer)
