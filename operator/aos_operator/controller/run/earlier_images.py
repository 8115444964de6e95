"""Holds a run that reuses trials, by `retryOf` or `isolated.from`, to the images that those trials ran."""

from collections.abc import Sequence

from aos_operator.api.problems import Problem
from aos_operator.controller.run.image_configs import FoundImages
from aos_operator.store import layout
from aos_operator.store.images import ImagePin
from aos_operator.store.interface import Store
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import StoredRun, load_journal
from aos_operator.stream.events import SandboxReady


async def keep_earlier_images(
    store: Store, found: FoundImages, reused: Sequence[tuple[str, StoredRun]]
) -> tuple[FoundImages, list[Problem]]:
    """An image that no earlier pod ran is taken as it is now, since a retry may be meant to supply it."""
    configs, pins, problems = dict(found.configs), dict(found.pins), []
    for field, run in reused:
        for image, earlier in (run.images or await _pins_from_journals(store, run, found)).items():
            if not earlier.ran or (pin := pins.get(image)) is None or pin.ran == earlier.ran:
                continue
            is_replaced = pin.digest and earlier.digest and pin.digest != earlier.digest
            if pin.ran or (is_replaced and not earlier.is_pulled_by_digest):
                message = (
                    f"that run had another {earlier.name} ({earlier.ran}); restore it, or start a new run"
                )
                problems.append(Problem(f"spec.{field}", message))
            else:
                pins[image], configs[image] = earlier, run.image_configs.get(image) or configs[image]
    return FoundImages(configs, pins), problems


async def _pins_from_journals(store: Store, run: StoredRun, found: FoundImages) -> dict[str, ImagePin]:
    """A run of 0.1.0 has no pins, but its journals say what it ran."""
    ran: dict[str, str] = {}
    for key, _ in await store.list(RunKeys.of(run.resource).trials):
        if layout.is_journal(key) and not ran.keys() >= {it.name for it in found.pins.values()}:
            for event in (await load_journal(store, key))[0]:
                ran |= event.images if isinstance(event, SandboxReady) else {}
    return {
        image: ImagePin(it.name, it.digest, it.is_pulled_by_digest, ran[it.name])
        for image, it in found.pins.items()
        if it.name in ran
    }
