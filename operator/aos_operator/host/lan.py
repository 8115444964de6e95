"""Finds the host's own subnets. They are closed like private ranges, even if their addresses are public."""

import json
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from aos_operator.api.ranges import PRIVATE_IPV4
from aos_operator.host.commands import output_of
from aos_operator.host.home import Home

Links = Iterable[Mapping[str, Any]]


def host_links() -> Links:
    return list(json.loads(output_of(["ip", "-4", "-json", "address"])))


def public_subnets(links: Links) -> list[IPv4Network]:
    subnets = {
        IPv4Network((address["local"], address["prefixlen"]), strict=False)
        for link in links
        for address in link.get("addr_info", ())
    }
    return sorted(it for it in subnets if not any(map(it.subnet_of, PRIVATE_IPV4)))


def record_file(home: Home) -> Path:
    return home.node / "lan.json"


def record(home: Home, subnets: Iterable[IPv4Network]) -> None:
    """Tell the embedded cluster's enforcers and its chart which public subnets to close.

    The record exists while the cluster has internet access, and is written only when it changes.
    """
    file, text = record_file(home), json.dumps(list(map(str, subnets)))
    if not file.exists() or file.read_text() != text:
        draft = file.with_suffix(".new")
        draft.write_text(text)
        draft.replace(file)


def recorded(home: Home) -> list[IPv4Network]:
    try:
        return list(map(IPv4Network, json.loads(record_file(home).read_text())))
    except FileNotFoundError:
        return []
