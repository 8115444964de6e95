"""Parses the short forms in which Compose writes commands, durations, sizes, ports and volumes.

Each function is a pydantic validator: it raises ValueError, or passes on what is not in its short form.
"""

import re
from collections.abc import Callable
from typing import Any

_WORD_PART = re.compile(
    r"""(?P<space>\s+)|(?P<operator>[0-9]?>|[;&|<])|'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*+)"|"""
    r"""\\(?P<escaped>.)|(?P<plain>`[^`]*`|\$\([^()]*\)|[^"'\\])|(?P<unclosed>.)""",
    re.DOTALL,
)
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,15})?"
_SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(rf"({_NUMBER})({'|'.join(_SECONDS_PER_UNIT)})")
_SIZE = re.compile(rf"({_NUMBER}) ?([kmgt]?)i?b?")
_PORTS = re.compile(r"(?:.*:)?([0-9]{1,5})(?:-([0-9]{1,5}))?(?:/(tcp|udp|sctp))?")
MAX_PORTS_IN_RANGE = 1024


def words(command: Any) -> Any:
    """Split a command as Compose does. It runs no shell, and drops everything from an operator on."""
    if not isinstance(command, str):
        return command
    found: list[list[str]] = [[]]
    for part in _WORD_PART.finditer(command):
        match part.lastgroup:
            case "unclosed":
                raise ValueError("has a quote that is never closed; write it as a list of words")
            case "operator":
                break
            case "space":
                found.append([])
            case "double":
                found[-1].append(re.sub(r"\\(.)", r"\1", part["double"], flags=re.DOTALL))
            case kind:
                found[-1].append(part[kind or 0])
    return ["".join(parts) for parts in found if parts]


def seconds(duration: Any) -> float:
    if not isinstance(duration, str) or _DURATION_PART.sub("", duration) not in ("", "0"):
        raise ValueError("must be a duration with a unit, such as 30s or 1m30s")
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in _DURATION_PART.findall(duration))


def size_in_bytes(size: Any) -> int:
    """An empty size is 0, which means no limit."""
    if not isinstance(size, str) or not (match := _SIZE.fullmatch(size.strip().lower() or "0")):
        raise ValueError("must be a size, such as 512M or 2G")
    return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def tcp_ports(entry: Any) -> list[int]:
    """Return the container's side of an entry of `ports` or `expose`."""
    if isinstance(entry, dict):
        entry = f"{entry.get('target')}/{entry.get('protocol') or 'tcp'}"
    match = _PORTS.fullmatch(entry.strip().lower()) if isinstance(entry, str) else None
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not match or not 0 < first <= last < min(2**16, first + MAX_PORTS_IN_RANGE):
        raise ValueError(f"must be a port, such as 8000 or 80:8000, or a range of up to {MAX_PORTS_IN_RANGE}")
    return list(range(first, last + 1)) if match[3] in (None, "tcp") else []


def volume(entry: Any) -> Any:
    """Expand [SOURCE:]TARGET[:MODE]."""
    if not isinstance(entry, str):
        return entry
    source, target, mode, *_ = [*entry.split(":"), ""] if ":" in entry else ["", entry, ""]
    kind = "bind" if source.startswith((".", "/", "~")) else "volume"
    return {"type": kind, "source": source, "target": target, "read_only": "ro" in mode.split(",")}


def assignments(entries: Any) -> Any:
    """Turn a list of NAME=value into a mapping, in which a bare NAME has the value None."""
    if isinstance(entries, list) and all(isinstance(it, str) for it in entries):
        return {name: value if sign else None for name, sign, value in (it.partition("=") for it in entries)}
    return entries


def names(entries: Any) -> Any:
    """Turn a list of names into a mapping of each to its default settings."""
    if isinstance(entries, list) and all(isinstance(it, str) for it in entries):
        return {name: {} for name in entries}
    return entries


def listed(entry: Any) -> Any:
    return [entry] if isinstance(entry, str) else entry


def or_if_blank(default: Any) -> Callable[[Any], Any]:
    """A variable that is not set leaves its field blank."""
    return lambda value: default if value == "" else value
