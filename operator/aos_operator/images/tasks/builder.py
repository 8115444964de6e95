"""The interface to an image builder, which buildah and Docker implement, and their shared helpers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from aos_operator.api.image_names import is_on_loopback
from aos_operator.errors import SetupError
from aos_operator.host.commands import Command, log_end, output_of, run_logged
from aos_operator.images import mirrors
from aos_operator.images.containerd import ImageStore
from aos_operator.stream.text import last_line
from aos_operator.suites.dockerfile import Dockerfile, parse

# Locks the embedded cluster and yields its images, so that more can be added.
OpenStore = Callable[[], AbstractContextManager[ImageStore]]

_MAX_DOCKERFILE_BYTES = 2**20


class StepError(SetupError):
    """A pull, build or push failed. The message is one line, and `log` has the details."""

    def __init__(self, message: str, log: Path) -> None:
        super().__init__(message)
        self.log = log


def read_dockerfile(path: Path) -> Dockerfile:
    """Raises SetupError if the file cannot be read or built."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_DOCKERFILE_BYTES + 1)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > _MAX_DOCKERFILE_BYTES:
        raise SetupError(
            f"{path}: it is larger than {_MAX_DOCKERFILE_BYTES // 2**20} MiB; move its data into files."
        )
    # Builders accept any bytes, so those that are not UTF-8 are passed on unchanged.
    dockerfile = parse(content.decode("utf-8-sig", errors="surrogateescape"))
    if dockerfile.problems:
        raise SetupError(f"{path}: {dockerfile.problems[0]}.")
    return dockerfile


def write_dockerfile(dockerfile: Dockerfile, path: Path) -> Path:
    path.write_text(str(dockerfile), encoding="utf-8", errors="surrogateescape")
    return path


def plain_http_options(target: str) -> list[str]:
    """Let buildah and Podman use a registry on loopback without TLS, as Docker does by default."""
    return ["--tls-verify=false"] if is_on_loopback(target) else []


class Builder(ABC):
    def __init__(self, scratch: Path, time_limit: float, environment: dict[str, str]) -> None:
        self._scratch = scratch
        self._time_limit = time_limit
        self._environment = environment

    @abstractmethod
    def image_id(self, name: str) -> str | None:
        """Return the image's ID, or None if the builder does not have it."""

    @abstractmethod
    def import_archive(self, archive: Path, name: str, log: Path) -> None:
        """Import the archive's only image under `name`."""

    @abstractmethod
    def build(self, dockerfile: Dockerfile, context: Path, name: str, log: Path) -> None: ...

    @abstractmethod
    def push(self, name: str, target: str, log: Path) -> None: ...

    @abstractmethod
    def load(self, name: str, target: str, open_store: OpenStore, log: Path) -> None:
        """Load the image `name` into the embedded cluster as `target`."""

    def pull(self, name: str, log: Path) -> None:
        self._run(f"Pulling {name}", log, "pull", name)

    @abstractmethod
    def _command(self, *arguments: str | Path) -> Command: ...

    @cached_property
    def _mirror_mounts(self) -> dict[Path, str]:
        mounts = mirrors.pip_mounts(self._scratch) | mirrors.apt_mounts(self._scratch)
        for file in mounts:
            file.chmod(0o644)  # Steps after USER must read them. Their folder is private.
        return mounts

    def _output(self, *arguments: str | Path) -> str:
        return output_of(self._command(*arguments), timeout=self._time_limit, env=self._environment).strip()

    def _run(self, action: str, log: Path, *arguments: str | Path) -> None:
        command = self._command(*arguments)
        try:
            run_logged(
                command, action=action, log=log, fix="", timeout=self._time_limit, env=self._environment
            )
        except SetupError as error:
            cause = str(error).partition("\n")[0]
            raise StepError(f"{cause} {last_line(log_end(log).encode(), limit=300)}", log) from None
