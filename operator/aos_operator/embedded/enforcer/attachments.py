"""Finds the link and the address of each pod on this node, in the results that the CNI library keeps.

A result is there before the pod's first container starts. The kubelet reports the address seconds later.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path
from typing import NamedTuple

from aos_operator.embedded.enforcer import inotify

RESULTS = Path("/var/lib/cni/results")


class Attachment(NamedTuple):
    pod_uid: str
    link: str
    address: IPv4Address


def parse(result: bytes) -> Attachment:
    found = json.loads(result)
    (link,) = (it["name"] for it in found["result"]["interfaces"] if not it.get("sandbox"))
    (address,) = (IPv4Interface(it["address"]).ip for it in found["result"]["ips"])
    return Attachment(dict(found["cniArgs"])["K8S_POD_UID"], link, address)


def follow(folder: Path) -> Iterator[tuple[Attachment, ...]]:
    """Yield the attachments, oldest first, now and after each change."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    known: dict[str, tuple[int, Attachment]] = {}
    for _ in inotify.changes(folder):
        # Each pod also has a result for its loopback link.
        names = {it.name for it in folder.glob("*-eth0")}
        known = {name: it for name, it in known.items() if name in names}
        for name in names - known.keys():
            # A file that is half written or just deleted causes another change.
            with suppress(FileNotFoundError, json.JSONDecodeError):
                known[name] = (folder / name).stat().st_mtime_ns, parse((folder / name).read_bytes())
        yield tuple(it for _, it in sorted(known.values()))
