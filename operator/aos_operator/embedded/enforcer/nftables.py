"""An nftables table as a value, the commands that turn one into another, and the library that runs them."""

import ctypes
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from aos_operator.errors import SetupError
from aos_operator.host.packages import NFTABLES_LIBRARY


class Set(NamedTuple):
    """A set, or a map if its type and its elements have the form `KEY : VALUE`."""

    type: str
    elements: frozenset[str]

    @property
    def kind(self) -> str:
        return "map" if " : " in self.type else "set"


class Chain(NamedTuple):
    rules: tuple[str, ...]
    hook: str = ""  # such as "forward priority 0"


@dataclass(frozen=True)
class Table:
    """A chain's name must change with its rules. A chain may refer only to chains before it."""

    name: str
    sets: Mapping[str, Set] = field(default_factory=dict)
    chains: Mapping[str, Chain] = field(default_factory=dict)


def commands(old: Table | None, new: Table) -> Iterator[str]:
    """Yield the commands that change `old` to `new`. With no `old`, they replace whatever is there."""
    table = f"ip {new.name}"
    if old is None:
        yield from (f"add table {table}", f"delete table {table}", f"add table {table}")
        old = Table(new.name)
    for name, it in new.sets.items():
        if name not in old.sets:
            yield f"add {it.kind} {table} {name} {{ type {it.type}; }}"
    for name, chain in new.chains.items():
        if name not in old.chains:
            hook = f" {{ type filter hook {chain.hook}; }}" if chain.hook else ""
            yield f"add chain {table} {name}{hook}"
            yield from (f"add rule {table} {name} {rule}" for rule in chain.rules)
    for name, it in new.sets.items():
        before = old.sets[name].elements if name in old.sets else frozenset()
        if gone := sorted(element.partition(" : ")[0] for element in before - it.elements):
            yield f"delete element {table} {name} {{ {', '.join(gone)} }}"
        if added := sorted(it.elements - before):
            yield f"add element {table} {name} {{ {', '.join(added)} }}"
    for name in reversed(list(old.chains)):
        if name not in new.chains:
            yield from (f"flush chain {table} {name}", f"delete chain {table} {name}")
    yield from (f"delete {it.kind} {table} {name}" for name, it in old.sets.items() if name not in new.sets)


def change(old: Table | None, new: Table) -> None:
    """Change the table in this thread's network namespace, in one transaction."""
    if not (script := "\n".join(commands(old, new))):
        return
    library = _library()
    context = ctypes.c_void_p(library.nft_ctx_new(0))
    try:
        library.nft_ctx_buffer_error(context)
        if library.nft_run_cmd_from_buffer(context, f"{script}\n".encode()) != 0:
            error = library.nft_ctx_get_error_buffer(context).decode(errors="replace")
            raise SetupError(
                f"nftables refused the node's rules: {error[:1000]}\n"
                "The kernel needs the modules nf_tables, nft_ct and nft_reject_ipv4."
            )
    finally:
        library.nft_ctx_free(context)


@cache
def _library() -> ctypes.CDLL:
    # The library saves starting `nft` for each pod, and its package installs no firewall service on the host.
    library = ctypes.CDLL(NFTABLES_LIBRARY)
    library.nft_ctx_new.restype = ctypes.c_void_p
    library.nft_ctx_get_error_buffer.restype = ctypes.c_char_p
    return library
