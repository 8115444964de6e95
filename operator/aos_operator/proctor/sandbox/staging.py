"""Copies a task's files to a folder on the proctor's volumes, where the sandbox or a check can read them.

The files come from the blobs that the operator sent, or from the suite.data volume.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.stream.terms import Cause
from aos_operator.suites.task import File, Upload


class FileStager:
    def __init__(self, blobs: Path, data: Path) -> None:
        self.blobs = blobs
        self._data = data

    def stage_files(self, files: Iterable[File], folder: Path) -> int:
        """Copy the files into `folder`, and return their total size."""
        folder.mkdir(exist_ok=True)
        return sum(_copy(self.blobs / it.digest, folder / it.path, it.executable) for it in files)

    def stage(self, upload: Upload, folder: Path) -> int:
        size = self.stage_files(upload.files, folder)
        try:
            return size + (_copy_tree(self._data / upload.data, folder) if self.has_data(upload) else 0)
        except PermissionError as error:
            raise _unreadable(upload, error) from error

    def has_data(self, upload: Upload) -> bool:
        """Return whether suite.data has a folder for the upload. Raises if a required folder is missing."""
        try:
            found = bool(upload.data) and (self._data / upload.data).is_dir()
        except PermissionError as error:
            raise _unreadable(upload, error) from error
        if upload.data and not found and not upload.data_is_optional:
            message = f"suite.data has no folder {upload.data}; check its claimName and path"
            raise InterruptedTrialError(Cause.INPUT_MISSING, message)
        return found


def _unreadable(upload: Upload, error: PermissionError) -> InterruptedTrialError:
    message = f"{upload.data} in suite.data must be readable by all users (chmod -R a+rX): {error.strerror}"
    return InterruptedTrialError(Cause.INPUT_MISSING, message)


def _copy(source: Path, target: Path, executable: bool) -> int:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755 if executable else 0o644)
    return target.stat().st_size


def _copy_tree(source: Path, target: Path) -> int:
    """Copy a tree and return its size. shutil.copytree would copy read-only modes, which prevent removal."""
    size = 0
    target.mkdir(exist_ok=True)
    for path in source.iterdir():
        if path.is_symlink():
            (target / path.name).symlink_to(path.readlink())
        elif path.is_dir():
            size += _copy_tree(path, target / path.name)
        elif path.is_file():
            size += _copy(path, target / path.name, bool(path.stat().st_mode & 0o111))
    return size
