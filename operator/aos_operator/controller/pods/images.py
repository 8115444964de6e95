"""Holds a run to the same images from its first pod to its last, and knows which nodes have them.

Pods ask for an image by digest where a registry serves it. An image that only nodes have may not resolve by
digest, so it goes by its tag. Either way, what each pod ran is compared with what the first one ran.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from aos_operator.api.image_names import is_in_a_registry, parse_image_name
from aos_operator.controller.conditions import Reason
from aos_operator.controller.kube.objects import Object
from aos_operator.controller.pods.containers import INSTALLER, PROCTOR
from aos_operator.planning.images import ChartImages
from aos_operator.planning.sandboxes import BUNDLE, SandboxSpec
from aos_operator.store.images import ImagePin
from aos_operator.store.interface import Store
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import load_run, save_run
from aos_operator.stream.terms import Cause

IMAGE_CHANGED = "ImageChanged"
# How long a digest that no pod has run may fail to pull before its tag is tried. The kubelet retries in 10 s.
MAX_UNPROVEN_PULL_SECONDS = 20.0
# Admission may undo what a replacement changes, such as by adding a digest, so replacing could never end.
MAX_FREE_REPLACEMENTS = 4


def image_digests(pod: Object) -> dict[str, str]:
    """Returns the digests of the images that the node ran, by their names without any digest."""
    return {name.partition("@")[0]: _digest_in(identity) for _, name, identity in _images_run(pod)}


def mounted_bundle(pod: Object) -> str | None:
    """Returns the agent's image, if the pod has it as a volume."""
    volumes = (it for it in pod["spec"].get("volumes", []) if it["name"] == BUNDLE and "image" in it)
    return next((it["image"]["reference"] for it in volumes), None)


def _images_run(pod: Object) -> Iterator[tuple[str, str, str]]:
    """Yields the container, the name and the identity of each image of a task or an agent.

    A name that has a digest is its own identity: imageID may give another index that holds the same image.
    """
    spec, status = pod["spec"], pod.get("status", {})
    names = {it["name"]: it["image"] for it in (*spec.get("initContainers", []), *spec["containers"])}
    for it in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])):
        if it["name"] not in (PROCTOR, INSTALLER) and it.get("imageID"):
            name = names[it["name"]]
            yield it["name"], name, name if "@" in name else it["imageID"].rpartition("://")[2]
    if BUNDLE not in names and (name := mounted_bundle(pod) or ""):
        yield BUNDLE, name, name


def _digest_in(identity: str) -> str:
    return identity.rpartition("@")[2]


def _is_from_repository(identity: str, name: str) -> bool:
    """Whether the identity is a digest in the image's own repository, from which other nodes can pull it."""
    found, asked = parse_image_name(identity), parse_image_name(name)
    return bool(found and asked and "@" in identity and found[:2] == asked[:2] and is_in_a_registry(name))


class RunImages:
    """Images are given by the names that the run's tasks and agent use."""

    def __init__(
        self, store: Store, keys: RunKeys, pins: Mapping[str, ImagePin], chart_images: ChartImages
    ) -> None:
        self._store = store
        self._keys = keys
        self._chart_images = chart_images
        self._unpullable: set[str] = set()  # digests
        self._replacements: Counter[tuple[str, str | None]] = Counter()
        self._saved = dict(pins)
        self._saving = asyncio.Lock()
        self.pins = dict(pins)
        self.on_node: defaultdict[str, set[str]] = defaultdict(set)  # as far as this run has seen

    def reference(self, image: str) -> str:
        """Returns what a new pod asks its node for."""
        pin = self._pin(image)
        digest = pin.digest_to_pull
        return f"{pin.name}@{digest}" if digest and digest not in self._unpullable else pin.name

    def pinned(self, sandbox: SandboxSpec) -> SandboxSpec:
        return sandbox._replace(
            containers=tuple(it._replace(image=self.reference(it.image)) for it in sandbox.containers),
            bundle=sandbox.bundle and self.reference(sandbox.bundle),
        )

    async def check(self, pod: Object, sandbox: SandboxSpec) -> Reason | None:
        """Takes note of a pod that has started. Returns why it may not be used, if it has another image."""
        images, node = sandbox.images, pod["spec"]["nodeName"]
        ran = [(images[name], identity) for name, _, identity in _images_run(pod) if name in images]
        changes = [self._compare(image, identity, node) for image, identity in ran]
        await self._save()
        return next(filter(None, changes), None)

    def _compare(self, image: str, identity: str, node: str) -> Reason | None:
        pin, digest = self._pin(image), _digest_in(identity)
        if not pin.ran:
            by_digest = digest == pin.digest_to_pull or _is_from_repository(identity, pin.name)
            pin = self.pins[image] = replace(pin, ran=digest, is_pulled_by_digest=by_digest)
        if digest == pin.ran:
            self.on_node[node].add(image)
            return None
        found = f"{pin.name} is {digest} on node {node}, and the run began with {pin.ran}"
        if pin.digest_to_pull and pin.ran not in self._unpullable:
            return Reason(Cause.POD_REPLACED.value, f"{found}, which the next pod asks for")
        self._unpullable.discard(pin.ran)
        return Reason(IMAGE_CHANGED, f"{found}; give every node that image again, or start a new run")

    def pull_limit(self, pod: Object, limit: float) -> float:
        """Returns how long the pod's pulls may fail, given the chart's limit."""
        is_unproven = any(not it.ran or it.ran in self._unpullable for it in self._failing(pod))
        return min(limit, MAX_UNPROVEN_PULL_SECONDS) if is_unproven else limit

    def fall_back_to_tags(self, pod: Object) -> bool:
        """Gives up the digests that the pod cannot pull, if any, since nodes may have the tags."""
        failing = [it.digest_to_pull for it in self._failing(pod)]
        self._unpullable.update(failing)
        return bool(failing)

    def use_free_replacement(self, trial: str, task: str | None) -> bool:
        """Returns whether the task's pod may be replaced once more without using a retry."""
        self._replacements[trial, task] += 1
        return self._replacements[trial, task] <= MAX_FREE_REPLACEMENTS

    def _failing(self, pod: Object) -> list[ImagePin]:
        """A runtime's message names the reference that it could not pull, even if it is a volume's."""
        status = pod.get("status", {})
        statuses = (*status.get("initContainerStatuses", []), *status.get("containerStatuses", []))
        errors = " ".join(it.get("state", {}).get("waiting", {}).get("message", "") for it in statuses)
        # The failed pull of a tag may name its digest too.
        members = (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"])
        asked = {_digest_in(it) for it in (*(it["image"] for it in members), mounted_bundle(pod) or "") if it}
        return [it for it in self.pins.values() if it.digest_to_pull in asked and it.digest_to_pull in errors]

    def _pin(self, image: str) -> ImagePin:
        return self.pins.get(image) or ImagePin(self._chart_images.get(image, image))

    async def _save(self) -> None:
        """A pin is stored before any agent runs in its image, so that a restart cannot forget it."""
        async with self._saving:
            if (pins := dict(self.pins)) != self._saved and (run := await load_run(self._store, self._keys)):
                await save_run(self._store, self._keys, replace(run, images=pins))
                self._saved = pins
