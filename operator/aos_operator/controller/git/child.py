"""The process that fetches. Whatever a repository holds, only this can run out of memory or crash."""

import os
import resource
import sys
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import msgspec

from aos_operator.api.names import slug
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.controller.git.checkout import check_out
from aos_operator.controller.git.download import download
from aos_operator.controller.git.messages import FIELD, Order, Report
from aos_operator.store.transfer import distinct_files, framed
from aos_operator.suites.contents import Contents
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import Suite


def main(incoming: BinaryIO, outgoing: BinaryIO) -> None:
    order = msgspec.json.decode(incoming.readline(), type=Order)
    resource.setrlimit(resource.RLIMIT_DATA, (order.max_memory, order.max_memory))
    try:
        commit, suite, contents = _fetched(order)
    except InvalidInputError as error:
        problems = [(it.field, it.message, it.reason) for it in error.problems]
        outgoing.write(msgspec.json.encode(Report(problems)) + b"\n")
        return
    document, files = msgspec.json.encode(suite), distinct_files(suite)
    outgoing.write(msgspec.json.encode(Report(commit=commit, document_size=len(document))) + b"\n")
    outgoing.write(document)
    outgoing.flush()
    missing = msgspec.json.decode(incoming.readline(), type=list[str])
    outgoing.writelines(framed((files[digest] for digest in missing), contents))


def _fetched(order: Order) -> tuple[str, Suite, Contents]:
    # Named as a clone would be, since a task at the root takes its id from its folder.
    name = Path(urlsplit(order.url).path).name.removesuffix(".git")
    tree = Path(order.folder, "files", name if name.strip(".") else slug(order.url))
    try:
        with download(order, Path(order.folder, "objects")) as (objects, commit):
            check_out(objects, commit, tree, order)
    except MemoryError:
        message = "needs more memory than the chart's git.maxMemory; raise it, or use `aosctl suite push`"
        raise InvalidInputError([Problem(FIELD, message, "GitTooLarge")]) from None
    folder = Path(os.path.realpath(tree / order.path))
    if not (folder.is_relative_to(tree.resolve()) and os.path.isdir(folder)):  # noqa: PTH112
        message = f"{order.path!r} is not a folder of commit {commit.id.decode()[:12]}"
        raise InvalidInputError([Problem(f"{FIELD}.path", message, "InvalidSuite")])
    try:
        return commit.id.decode(), *read_folder(folder)
    except InvalidInputError as error:
        raise InvalidInputError(
            [Problem(FIELD, it.message, "InvalidSuite") for it in error.problems]
        ) from None


if __name__ == "__main__":
    main(sys.stdin.buffer, sys.stdout.buffer)
