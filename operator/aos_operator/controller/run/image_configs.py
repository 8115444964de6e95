"""Finds the configurations of a new run's images, in the store and in the allowed registries."""

import asyncio
from collections.abc import Collection, Iterable
from functools import cache, partial
from urllib.parse import urlsplit

import structlog

from aos_operator.api.image_names import is_in_a_registry
from aos_operator.controller.kube.work_queue import release_worker
from aos_operator.controller.settings import Settings
from aos_operator.outbound.route import pool_for
from aos_operator.planning.images import DEFAULT_IMAGE_CONFIG, pulled_name
from aos_operator.registry.architecture import own_architecture
from aos_operator.registry.lookup import MAX_CONCURRENT_LOOKUPS, Findings, Registries, look_up_all
from aos_operator.store.images import ImageRecord, Source, load_image_records, save_image_records
from aos_operator.store.interface import Store
from aos_operator.suites.task import ImageConfig

log = structlog.get_logger(__name__)


async def find_image_configs(
    store: Store, settings: Settings, images: Iterable[str]
) -> dict[str, ImageConfig | None]:
    """Returns each image's configuration, or None for one that cannot be read."""
    names = {image: pulled_name(image, settings.sandbox.default_image) for image in images}
    wanted = sorted(set(filter(None, names.values())))
    records = await load_image_records(store, wanted)
    if asked := [it for it in wanted if _may_ask(it, records.get(it), settings.registries.allowed_hosts)]:
        async with release_worker():
            found, failures = await asyncio.to_thread(_ask_registries, asked, records)
        for name in failures.keys() - records.keys():
            log.warning("image configuration not read", image=name, reason=failures[name])
        await save_image_records(store, [it for it in found.values() if it != records.get(it.name)])
        records |= found
    configs = {name: record.config for name, record in records.items()}
    return {image: configs.get(name) if name else DEFAULT_IMAGE_CONFIG for image, name in names.items()}


async def find_image_digests(store: Store, settings: Settings, images: Iterable[str]) -> dict[str, str]:
    """Returns what identifies each image's content as far as the store knows: its name, and any digest."""
    names = {image: pulled_name(image, settings.sandbox.default_image) or "" for image in images}
    records = await load_image_records(store, sorted(set(filter(None, names.values()))))
    return {
        image: f"{name}@{records[name].digest}" if name in records else name for image, name in names.items()
    }


def _may_ask(name: str, known: ImageRecord | None, allowed_hosts: Collection[str]) -> bool:
    """A record that came from a registry is checked too, since its tag may have moved."""
    is_allowed = name.partition("/")[0] in allowed_hosts
    return is_allowed and is_in_a_registry(name) and (known is None or known.source is Source.REGISTRY)


def _ask_registries(names: list[str], known: dict[str, ImageRecord]) -> Findings:
    # One pool for each host, because making a pool reads the trusted certificates.
    pool_of = cache(partial(pool_for, maxsize=MAX_CONCURRENT_LOOKUPS))
    registries = Registries(
        own_architecture(), lambda url: pool_of("://".join(urlsplit(url)[:2])), login_for=lambda _: None
    )
    return look_up_all(names, lambda name: registries.current_record(name, known.get(name)))
