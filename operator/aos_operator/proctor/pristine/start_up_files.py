"""Reads the files through which an installed package runs code whenever Python or pytest starts."""

import posixpath
import re

MAX_BYTES = 256 * 1024


def pytest_plugins(entry_points: bytes) -> set[str]:
    """Return the top-level modules that an entry_points.txt registers with pytest."""
    text = entry_points.decode(errors="replace")
    section = re.search(r"^\s*\[pytest11\]\s*$(.*?)(?=^\s*\[|\Z)", text, re.MULTILINE | re.DOTALL)
    return {it.lower() for it in re.findall(r"=\s*(\w+)", section[1])} if section else set()


def may_register_plugin(entry_points: bytes) -> bool:
    return b"pytest11" in entry_points or len(entry_points) >= MAX_BYTES


def pth_lines(pth: bytes) -> list[str]:
    """Return the lines of a .pth file that have an effect. Each is code, or names a folder."""
    lines = (it.strip() for it in pth.decode("utf-8-sig", errors="replace").splitlines())
    return [it for it in lines if it and not it.startswith("#")]


def is_code(line: str) -> bool:
    return line.startswith("import ") or not line.isprintable()


def editable_finder(line: str) -> str | None:
    """Return the file of the import hook that `pip install -e` wrote, if the line loads one."""
    found = re.match(r"import (__editable___\w+_finder)\b", line)
    return f"{found[1]}.py" if found else None


def editable_folders(finder: bytes) -> list[str]:
    """Return the folders in which Python would find the same packages as such a hook."""
    mapping = re.search(r"^MAPPING\b.*", finder.decode(errors="replace"), re.MULTILINE)
    paths = re.findall(r"'\w+': '(/[^']*)'", mapping[0]) if mapping else []
    return list(dict.fromkeys(map(posixpath.dirname, paths)))
