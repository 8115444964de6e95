"""Lists a task's artifacts, with previews. Nothing is unpacked to disk."""

import base64
import codecs
import tarfile
import tempfile
from collections.abc import Iterator
from itertools import islice

from aos_operator.store.archive import RunArchive
from aos_operator.stream.events import ArtifactsKept, Opened, name_for_step
from aos_operator.stream.task_record import TaskRecord
from aos_operator.trajectory.messages import image_extension
from aos_operator.viewer.documents import ArtifactFile, ArtifactList, ArtifactsDocument

MAX_LISTED_BYTES = 256 * 2**20
MAX_LISTED_FILES = 500
MAX_TEXT_BYTES = 32 * 1024
MAX_IMAGE_BYTES = 2 * 2**20
MAX_PREVIEW_BYTES = 8 * 2**20  # of one step's files together


def artifacts_document(archive: RunArchive, header: Opened, task: TaskRecord) -> ArtifactsDocument:
    return ArtifactsDocument([_list(archive, header, it) for it in task.artifacts if it.files])


def tar_name(kept: ArtifactsKept) -> str:
    return f"{name_for_step('artifacts', kept.step)}.tar"


def read_tar(archive: RunArchive, header: Opened, kept: ArtifactsKept) -> Iterator[bytes]:
    for chunks in archive.read_all(
        [archive.keys.artifacts(header.trial, header.retry, kept.task, kept.step)]
    ):
        yield from chunks


def _list(archive: RunArchive, header: Opened, kept: ArtifactsKept) -> ArtifactList:
    def listed(files: list[ArtifactFile], note: str, *, is_here: bool = True) -> ArtifactList:
        return ArtifactList(tar_name(kept) if is_here else None, kept.size, kept.files, files, note)

    is_large = kept.size > MAX_LISTED_BYTES
    with tempfile.TemporaryFile() as copy:
        copy.writelines(islice(read_tar(archive, header, kept), 1 if is_large else None))
        if not copy.tell():
            return listed([], "They are not in this copy of the run.", is_here=False)
        if is_large:
            return listed([], "They are too large to list.")
        copy.seek(0)
        try:
            with tarfile.open(fileobj=copy, mode="r:") as tar:
                files = list(islice(_files(tar), MAX_LISTED_FILES))
        except tarfile.TarError as error:
            return listed([], f"They cannot be listed: {error}.")
    return listed(files, f"The first {MAX_LISTED_FILES} are listed." * (kept.files > MAX_LISTED_FILES))


def _files(tar: tarfile.TarFile) -> Iterator[ArtifactFile]:
    room = MAX_PREVIEW_BYTES
    for member in (it for it in tar if not it.isdir()):
        path = member.name + f" -> {member.linkname}" * bool(member.linkname)
        file = tar.extractfile(member) if member.isfile() and room > 0 else None
        text, image = _preview(file.read(MAX_IMAGE_BYTES), member.size) if file else (None, None)
        room -= len(text or image or "")
        yield ArtifactFile(path.encode(errors="replace").decode(), member.size, text, image)


def _preview(start: bytes, size: int) -> tuple[str | None, str | None]:
    if size <= MAX_IMAGE_BYTES and (extension := image_extension(start)):
        return None, f"data:image/{extension};base64,{base64.b64encode(start).decode()}"
    if b"\0" in (start := start[:MAX_TEXT_BYTES]):
        return None, None
    rest = f"\n[{size - len(start):,} more bytes]" * (size > len(start))
    return codecs.decode(start, errors="replace") + rest, None
