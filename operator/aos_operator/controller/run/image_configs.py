"""Finds the configurations and digests of a new run's images, in the store and in the allowed registries."""

import asyncio
import time
from collections.abc import Collection, Iterable
from functools import cache, partial
from typing import NamedTuple
from urllib.parse import urlsplit

import structlog

from aos_operator.api.image_names import is_in_a_registry, qualified
from aos_operator.controller.kube.work_queue import release_worker
from aos_operator.controller.settings import Settings
from aos_operator.outbound.route import pool_for
from aos_operator.planning.images import OWN_IMAGE_CONFIG, pulled_name
from aos_operator.registry.architecture import own_architecture
from aos_operator.registry.lookup import MAX_CONCURRENT_LOOKUPS, Findings, Registries, look_up_all
from aos_operator.store.images import ImagePin, ImageRecord, Source, load_image_records, save_image_records
from aos_operator.store.interface import Store
from aos_operator.suites.task import ImageConfig

# An older record may be of an image that the user has pushed over since, so its digest pins nothing.
MAX_RECORD_AGE_SECONDS = 600.0

log = structlog.get_logger(__name__)


class FoundImages(NamedTuple):
    """Both are by the name that a task or the agent uses."""

    configs: dict[str, ImageConfig | None]  # None for one that cannot be read
    pins: dict[str, ImagePin]


async def find_images(store: Store, settings: Settings, images: Iterable[str]) -> FoundImages:
    chart_images = settings.sandbox.images
    names = {image: chart_images.get(image, image) for image in images}
    wanted = sorted(set(map(qualified, names.values())))
    records = await load_image_records(store, wanted)
    current = {name for name, it in records.items() if time.time() - it.checked_at < MAX_RECORD_AGE_SECONDS}
    if asked := [it for it in wanted if _may_ask(it, records.get(it), settings.registries.allowed_hosts)]:
        async with release_worker():
            found, failures = await asyncio.to_thread(_ask_registries, asked, records)
        for name in failures.keys() - records.keys():
            log.warning("image configuration not read", image=name, reason=failures[name])
        await save_image_records(store, [it for it in found.values() if it != records.get(it.name)])
        records |= found
        current |= found.keys()
    result = FoundImages({}, {})
    for image, name in names.items():
        record = records.get(qualified(name))
        is_ours = pulled_name(image, chart_images) is None
        result.configs[image] = OWN_IMAGE_CONFIG if is_ours else record.config if record else None
        is_served = record is not None and record.source is Source.REGISTRY and record.name in current
        result.pins[image] = ImagePin(name, record.digest if record else "", is_served)
    return result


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
