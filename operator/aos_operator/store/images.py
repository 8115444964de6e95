"""Saves and loads the records of images' configurations. There is one for each qualified name.

They are never pruned: each is small, and that of an image in the embedded node may be needed at any time.
"""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import StrEnum

import msgspec

from aos_operator.api.image_names import parse_image_name, qualified
from aos_operator.store import layout
from aos_operator.store.errors import StoreError
from aos_operator.store.interface import Store
from aos_operator.store.transfer import TransferError
from aos_operator.stream.text import one_line
from aos_operator.suites.task import ImageConfig

IMAGE_FORMAT = 1
MAX_CONFIG_BYTES = 16 * 1024
# This many of the largest records fit in the 1 MiB that the store's API accepts.
MAX_IMAGES_PER_REQUEST = 50
_MAX_DIGEST_CHARS = 135  # that of SHA-512


class Source(StrEnum):
    """Where a configuration was read."""

    NODE = "node"  # the embedded node, which runs its own copy whatever a registry has
    REGISTRY = "registry"
    ENGINE = "engine"  # the user's Docker, Podman or buildah


class ImageRecord(msgspec.Struct, frozen=True, rename="camel"):
    format: int
    name: str  # qualified
    config: ImageConfig
    source: Source
    digest: str = ""  # of the manifest that the name led to, in its registry or on the node
    checked_at: float = 0.0  # when aosctl last found that its registry still has this digest


class ImagePin(msgspec.Struct, frozen=True, rename="camel"):
    """One image as a run is held to it."""

    name: str
    digest: str = ""  # that its record had when the run opened
    is_pulled_by_digest: bool = False  # a registry serves it
    ran: str = ""  # the digest of what its first pod ran

    @property
    def digest_to_pull(self) -> str:
        """Empty if pods ask for the image by its name alone."""
        return (self.ran or self.digest) if self.is_pulled_by_digest and "@" not in self.name else ""


class KnownImages(msgspec.Struct, frozen=True):
    architecture: str  # the operator's, which stands for the nodes'
    records: dict[str, ImageRecord]


async def load_image_records(store: Store, names: Sequence[str]) -> dict[str, ImageRecord]:
    """Returns the records that exist. A damaged one counts as missing, so that it is written again."""
    records = {}
    for first in range(0, len(names), MAX_IMAGES_PER_REQUEST):
        batch = names[first : first + MAX_IMAGES_PER_REQUEST]
        contents = await asyncio.gather(*(store.get(layout.image(name)) for name in batch))
        for name, content in zip(batch, contents, strict=True):
            if content is not None:
                with suppress(StoreError):
                    records[name] = layout.decode_stored(content, ImageRecord, IMAGE_FORMAT, name)
    return records


async def save_image_records(store: Store, records: Iterable[ImageRecord]) -> None:
    await store.put_all({layout.image(it.name): msgspec.json.encode(it) for it in records})


def validate_record(record: ImageRecord) -> None:
    """Raises TransferError for a record that a client should not have sent."""
    name = one_line(record.name, 100)
    if record.format != IMAGE_FORMAT:
        raise TransferError(
            f"the record of {name} is in another format; use aosctl of the operator's version"
        )
    if parse_image_name(record.name) is None or qualified(record.name) != record.name:
        raise TransferError(f"{name!r} is not an image's full name, such as example.com/team/app:1")
    if len(msgspec.json.encode(record.config)) > MAX_CONFIG_BYTES or len(record.digest) > _MAX_DIGEST_CHARS:
        raise TransferError(f"the record of {name} is too large; the limit is {MAX_CONFIG_BYTES // 1024} KiB")
