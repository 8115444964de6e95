"""The interface to an image builder, which buildah and Docker implement, and their shared helpers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path

from aos_operator.api.image_names import is_on_loopback
from aos_operator.errors import SetupError
from aos_operator.host.commands import Command, log_end, run_logged
from aos_operator.images.containerd import ImageStore
from aos_operator.images.mirrors import Mirrors
from aos_operator.stream.text import last_line
from aos_operator.suites.dockerfile import Dockerfile, parse

# Locks the embedded cluster and yields its images, so that more can be added.
OpenStore = Callable[[], AbstractContextManager[ImageStore]]

_MAX_DOCKERFILE_BYTES = 2**20
_PRIVILEGED_FLAG = re.compile(r"--(?:network=\W*host|security=\W*insecure|device)", re.IGNORECASE)
# How apt, curl and pip report a missing login. pip treats an index that refuses it as empty.
_LOGIN_REFUSED = re.compile(r"\b40[137]\b|No matching distribution")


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


def refuse_host_access(dockerfile: Dockerfile) -> None:
    for it in dockerfile.instructions:
        if flag := next(filter(_PRIVILEGED_FLAG.match, it.flags), None):
            raise SetupError(f"The Dockerfile's {it.keyword} {flag} asks for access to the host. Remove it.")


def write_dockerfile(dockerfile: Dockerfile, path: Path) -> Path:
    path.write_text(str(dockerfile), encoding="utf-8", errors="surrogateescape")
    return path


def plain_http_options(target: str) -> list[str]:
    """Let buildah and Podman use a registry on loopback without TLS, as Docker does by default."""
    return ["--tls-verify=false"] if is_on_loopback(target) else []


def run_step(command: Command, action: str, log: Path, timeout: float, env: Mapping[str, str]) -> None:
    """Raises StepError."""
    try:
        run_logged(command, action=action, log=log, fix="", timeout=timeout, env=env)
    except SetupError as error:
        cause = str(error).partition("\n")[0]
        raise StepError(f"{cause} {last_line(log_end(log).encode(), limit=300)}", log) from None


class Builder(ABC):
    def __init__(self, scratch: Path, time_limit: float, *, lends_passwords: bool) -> None:
        self._scratch = scratch
        self._time_limit = time_limit
        self._lends_passwords = lends_passwords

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
    def load(self, name: str, target: str, images: ImageStore, open_store: OpenStore, log: Path) -> None:
        """Load the image `name` into the embedded cluster as `target`. `images` is for reading only."""

    @abstractmethod
    def pull(self, name: str, log: Path, *, is_users_choice: bool) -> None:
        """An image that only a Dockerfile names is pulled with no more access than its build has."""

    @cached_property
    def _host_mirrors(self) -> Mirrors:
        return Mirrors.of_host()

    @property
    def _mirrors(self) -> Mirrors:
        """The settings that a Dockerfile's commands may see."""
        return self._host_mirrors if self._lends_passwords else self._host_mirrors.without_passwords()

    @contextmanager
    def _explaining_withheld_passwords(self) -> Iterator[None]:
        try:
            yield
        except StepError as error:
            given, all_of = ([*it.indexes, *it.proxies] for it in (self._mirrors, self._host_mirrors))
            if given == all_of or not _LOGIN_REFUSED.search(log_end(error.log)):
                raise
            advice = (
                "The password of a mirror or proxy was withheld from the build."
                " If you trust the Dockerfile, run `aosctl suite build` with --lend-passwords."
            )
            raise StepError(f"{advice} {error}", error.log) from None
