"""Follows an image's manifests to its configuration. The caller supplies the documents."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

import msgspec

from aos_operator.errors import AosError
from aos_operator.outbound.parsing import list_at, parse_json, text_at, value_at
from aos_operator.store.images import MAX_CONFIG_BYTES
from aos_operator.suites.task import ROOT_USERS, ImageConfig

MAX_DOCUMENT_BYTES = 4 * 2**20  # the largest manifest that a registry must accept
_MAX_NESTED_INDEXES = 3
_DIGEST = re.compile("sha256:[0-9a-f]{64}")

Fetch = Callable[[str], bytes]  # returns the document that has this digest


class UnreadableImageError(AosError):
    """An image's configuration could not be read. The message is only the reason."""


def digest_of(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def read_config(top: bytes, fetch_manifest: Fetch, fetch_blob: Fetch, architecture: str) -> ImageConfig:
    """`top` is the manifest or the index that the image's name leads to."""
    document = parse_json(top)
    for _ in range(_MAX_NESTED_INDEXES):
        if entries := list_at(document, "manifests"):
            document = _follow(_choose_manifest(entries, architecture), fetch_manifest)
    blob = _follow(value_at(document, "config"), fetch_blob)
    if value_at(blob, "rootfs") is None:
        raise UnreadableImageError("it is not a container image")
    return parse_settings(value_at(blob, "config"))


def parse_settings(settings: Any) -> ImageConfig:
    """`settings` is the object that holds Entrypoint, User and Env."""
    entrypoint, user = value_at(settings, "Entrypoint") or [], text_at(settings, "User")
    if not isinstance(entrypoint, list) or not all(isinstance(word, str) for word in entrypoint):
        raise UnreadableImageError("its ENTRYPOINT is not a list of words")
    config = ImageConfig(
        # Docker writes [""] for an entrypoint that was cleared.
        entrypoint=() if entrypoint == [""] else tuple(entrypoint),
        user="" if all(part in ROOT_USERS for part in user.split(":")) else user,
        sets_home=any(str(variable).startswith("HOME=") for variable in list_at(settings, "Env")),
    )
    if len(msgspec.json.encode(config)) > MAX_CONFIG_BYTES:
        raise UnreadableImageError(f"its ENTRYPOINT and USER exceed {MAX_CONFIG_BYTES // 1024} KiB")
    return config


def _choose_manifest(entries: list[Any], architecture: str) -> Any:
    """Prefer the architecture. An image that lacks it may still run, on other nodes or by emulation."""
    usable = [it for it in entries if text_at(it, "platform", "os") in ("linux", "")]
    if not usable:
        raise UnreadableImageError("it has no version for Linux")
    return next((it for it in usable if text_at(it, "platform", "architecture") == architecture), usable[0])


def _follow(descriptor: Any, fetch: Fetch) -> Any:
    if not _DIGEST.fullmatch(digest := text_at(descriptor, "digest")):
        raise UnreadableImageError("its manifest is in neither the OCI format nor Docker's version 2")
    if digest_of(content := fetch(digest)) != digest:
        raise UnreadableImageError(f"the content of {digest} does not match that digest")
    return parse_json(content)
