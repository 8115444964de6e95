"""Tells whether a Harbor task's tests read the agent's trajectory, which Harbor writes before grading."""

import re
from collections.abc import Iterator, Sequence

from aos_operator.suites.files import read_head
from aos_operator.suites.harbor.scripts import MAX_SCRIPT_BYTES
from aos_operator.suites.harbor.verifier import GraderLocation, VerifierLayer
from aos_operator.suites.task import Grader
from aos_operator.suites.task_reader import TaskReader

_NAME = b"trajectory.json"
_CODE_AND_SETTINGS = (".sh", ".bash", ".py", ".js", ".mjs", ".ts", ".rb", ".toml", ".yaml", ".yml")
# A script may put the path together from parts, so only a whole path outside the logs is another file.
_ANOTHER_FOLDER = re.compile(rb"""["'\s=]/(?!logs/|agent/)[\w./-]*/\Z""")
_MAX_PATH_BYTES = 200


def reads_trajectory(
    reader: TaskReader, layers: Sequence[VerifierLayer], location: GraderLocation, grader: Grader
) -> bool:
    return any(
        not _ANOTHER_FOLDER.search(before[-_MAX_PATH_BYTES:])
        for text in _texts(reader, layers, location, grader)
        for before in text.split(_NAME)[:-1]
    )


def _texts(
    reader: TaskReader, layers: Sequence[VerifierLayer], location: GraderLocation, grader: Grader
) -> Iterator[bytes]:
    yield from (f"{name}={value}".encode() for name, value in grader.env.items())
    for file in (it for upload in grader.uploads for it in upload.files):
        if file.path.endswith(_CODE_AND_SETTINGS):
            with reader.contents.open(file.digest) as content:
                yield content.read(min(file.size, MAX_SCRIPT_BYTES))
    # Tests in an image are assumed to be the files beside its Dockerfile.
    for folder in (layer.tests for layer in layers if location.holds_tests):
        for name, is_link in folder.entries.items():
            if name.endswith(_CODE_AND_SETTINGS) and not is_link and not (folder / name).entries:
                yield read_head(folder / name, reader.root, MAX_SCRIPT_BYTES)
