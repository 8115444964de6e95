"""Makes the store's PersistentVolume outlive its claim, and binds it again for the next installation."""

from collections.abc import Sequence

from aos_operator.kube.api_server import ApiReader, Object

VOLUMES = "/api/v1/persistentvolumes"


def find_released(volumes: Sequence[Object], namespace: str, claim: str) -> str | None:
    """Returns the volume that this claim, which no longer exists, left behind. The chart picks the same."""

    def is_retained(volume: Object) -> bool:
        owner = volume["spec"].get("claimRef", {})
        is_ours = (owner.get("namespace"), owner.get("name")) == (namespace, claim)
        return is_ours and outlives_claim(volume) and "deletionTimestamp" not in volume["metadata"]

    newest = max(filter(is_retained, volumes), key=lambda it: it["metadata"]["creationTimestamp"], default={})
    return newest["metadata"]["name"] if newest and "uid" in newest["spec"]["claimRef"] else None


def outlives_claim(volume: Object) -> bool:
    return bool(volume["spec"].get("persistentVolumeReclaimPolicy") == "Retain")


def free_for_next_claim(reader: ApiReader, volume: str) -> None:
    """Without the old claim's UID, the volume stays reserved for a claim of that name and namespace."""
    reader.api.merge_patch(f"{VOLUMES}/{volume}", {"spec": {"claimRef": {"uid": None}}})


def find_doomed(reader: ApiReader, claim: Object) -> str | None:
    """Returns the claim's volume if deleting the claim, or its namespace, would destroy that too."""
    name = claim.get("spec", {}).get("volumeName")
    volume = reader.get(f"{VOLUMES}/{name}") if name else {}
    return name if volume and not outlives_claim(volume) else None


def retain(reader: ApiReader, volume: str) -> None:
    reader.api.merge_patch(f"{VOLUMES}/{volume}", {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
