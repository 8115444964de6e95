"""Brings images' records up to date from their registries, several at a time and within a time limit."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

from aos_operator.api.image_names import parse_image_name
from aos_operator.registry.manifests import UnreadableImageError, digest_of, read_config
from aos_operator.registry.repository import LoginFor, PoolFor, Repository, UnreachableRegistryError
from aos_operator.store.images import IMAGE_FORMAT, ImageRecord, Source

MAX_CONCURRENT_LOOKUPS = 16
TOTAL_TIMEOUT_SECONDS = 60.0


class Findings(NamedTuple):
    records: dict[str, ImageRecord]
    failures: dict[str, str]  # the reason, by image


def look_up_all(names: Iterable[str], look_up: Callable[[str], ImageRecord]) -> Findings:
    """Call `look_up` for each name. It raises UnreadableImageError if it fails."""
    threads = ThreadPoolExecutor(MAX_CONCURRENT_LOOKUPS)
    try:
        futures = {name: threads.submit(look_up, name) for name in names}
        done, _ = wait(futures.values(), TOTAL_TIMEOUT_SECONDS)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    findings = Findings({}, {})
    for name, future in futures.items():
        if future not in done:
            findings.failures[name] = f"the images were not all read within {TOTAL_TIMEOUT_SECONDS:g} s"
        elif isinstance(error := future.exception(), UnreadableImageError):
            findings.failures[name] = str(error)
        else:
            findings.records[name] = future.result()
    return findings


class Registries:
    """Serves one batch of look-ups. A registry that could not be reached is not tried again."""

    def __init__(self, architecture: str, pool_for: PoolFor, login_for: LoginFor) -> None:
        self._architecture = architecture
        self._pool_for = pool_for
        self._login_for = login_for
        self._unreachable: dict[str, str] = {}

    def current_record(self, name: str, known: ImageRecord | None) -> ImageRecord:
        """Return `known` if the name still leads to the same image, or else read the image again."""
        if (image := parse_image_name(name)) is None:
            raise UnreadableImageError("that is not a valid name for an image")
        if known and known.digest == image.reference:
            return known
        if reason := self._unreachable.get(image.registry):
            raise UnreadableImageError(reason)
        repository = Repository(image, self._pool_for, self._login_for)
        try:
            if known and known.digest == repository.current_digest():
                return known
            top = repository.manifest(image.reference)
            config = read_config(top, repository.manifest, repository.blob, self._architecture)
        except UnreachableRegistryError as error:
            self._unreachable[image.registry] = str(error)
            raise
        return ImageRecord(IMAGE_FORMAT, name, config, Source.REGISTRY, digest_of(top))
