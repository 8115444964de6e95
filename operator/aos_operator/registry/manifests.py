"""Follows an image's manifests to its configuration. The caller supplies the documents."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

import msgspec

from aos_operator.api.image_names import MOUNTABLE_LABEL
from aos_operator.errors import AosError
from aos_operator.outbound.parsing import list_at, parse_json, text_at, value_at
from aos_operator.store.images import MAX_CONFIG_BYTES
from aos_operator.suites.health import docker_health_check
from aos_operator.suites.task import ROOT_USERS, HealthCheck, ImageConfig

MAX_DOCUMENT_BYTES = 4 * 2**20  # the largest manifest that a registry must accept
_MAX_NESTED_INDEXES = 3
_NANOSECONDS = 10**9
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
    """`settings` is the object that holds Entrypoint, Cmd, User, Env, Labels and Healthcheck."""
    user = text_at(settings, "User")
    config = ImageConfig(
        entrypoint=_words(value_at(settings, "Entrypoint"), "ENTRYPOINT"),
        user="" if all(part in ROOT_USERS for part in user.split(":")) else user,
        sets_home=any(str(variable).startswith("HOME=") for variable in list_at(settings, "Env")),
        command=_words(value_at(settings, "Cmd"), "CMD"),
        health_check=_health_check(value_at(settings, "Healthcheck")),
        is_mountable=text_at(settings, "Labels", MOUNTABLE_LABEL) == "true",
    )
    if len(msgspec.json.encode(config)) > MAX_CONFIG_BYTES:
        limit = MAX_CONFIG_BYTES // 1024
        raise UnreadableImageError(f"its ENTRYPOINT, CMD, HEALTHCHECK and USER exceed {limit} KiB")
    return config


def _words(words: Any, instruction: str) -> tuple[str, ...]:
    if words and not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
        raise UnreadableImageError(f"its {instruction} is not a list of words")
    # Docker writes [""] for one that was cleared.
    return () if not words or words == [""] else tuple(words)


def _health_check(settings: Any) -> HealthCheck | None:
    def number(key: str) -> int:
        value = value_at(settings, key)
        return value if type(value) is int and 0 < value < 2**63 else 0

    test = _words(value_at(settings, "Test"), "HEALTHCHECK")
    if len(test) < 2 or test[0] not in ("CMD", "CMD-SHELL"):
        return None
    return docker_health_check(
        test,
        interval=number("Interval") / _NANOSECONDS,
        timeout=number("Timeout") / _NANOSECONDS,
        start_period=number("StartPeriod") / _NANOSECONDS,
        start_interval=number("StartInterval") / _NANOSECONDS,
        retries=number("Retries"),
    )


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
