"""Decides a command's user, variables and arguments, as `docker exec` would. Nothing here does I/O."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_VARIABLE = re.compile("[A-Za-z_][A-Za-z0-9_]*")
_PLAIN_EXEC = re.compile(r"exec( +([\w/][\w/.@%+:,-]*|'[^']*'))+")
_ID = re.compile("[0-9]{1,9}")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


class Account(NamedTuple):
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str


class UnknownUserError(Exception):
    pass


def _rows(content: bytes, columns: int) -> Iterator[list[str]]:
    """Yield the well-formed rows of /etc/passwd or /etc/group, whose third column is an id."""
    for line in content.decode(errors="replace").splitlines():
        row = (line.strip().split(":") + [""] * columns)[:columns]
        if _ID.fullmatch(row[2]):
            yield row


def find_account(user: str, passwd: bytes, group: bytes) -> Account:
    """Look up NAME, UID, or either with :GROUP. A number need not be in the image's files."""
    name, _, group_name = user.partition(":")
    name = name or "0"
    row = next((it for it in _rows(passwd, 6) if name == it[2 if _ID.fullmatch(name) else 0]), None)
    if row is None and not (_ID.fullmatch(name) or name == "root"):
        raise UnknownUserError(f"the image has no user {name}")
    uid = int(row[2]) if row else 0 if name == "root" else int(name)
    gid = int(row[3]) if row and _ID.fullmatch(row[3]) else 0
    home, groups = (row and row[5]) or "/", list(_rows(group, 4))
    if not group_name:
        member_of = (int(it[2]) for it in groups if row and row[0] in it[3].split(","))
        return Account(uid, gid, tuple(dict.fromkeys([gid, *member_of])), home)
    found = (
        group_name if _ID.fullmatch(group_name) else next((it[2] for it in groups if it[0] == group_name), "")
    )
    if not found:
        raise UnknownUserError(f"the image has no group {group_name}")
    return Account(uid, int(found), (int(found),), home)


def command_variables(
    container: Mapping[str, str], given: Mapping[str, str], account: Account, workdir: str
) -> dict[str, str]:
    """Merge the container's variables with a command's own. HOME is the user's unless either sets it."""
    # A Secret's keys can be names that no shell could export.
    own = {name: value for name, value in given.items() if _VARIABLE.fullmatch(name)}
    return {"PATH": DEFAULT_PATH, "HOME": account.home, **container, **own, "PWD": workdir}


def bypass_proxy(env: Mapping[str, str], local_hosts: Sequence[str]) -> dict[str, str]:
    """Return the variables that exempt the proctor and the task's services from any proxy.

    Programs read either no_proxy or NO_PROXY, so one that is unset starts as a copy of the other. A lone *
    exempts every host, and would stop working if anything were appended.
    """
    if not any(env.get(name) or env.get(name.upper()) for name in _PROXY_VARIABLES):
        return {}
    lower, upper = env.get("no_proxy", ""), env.get("NO_PROXY", "")
    return {
        name: hosts if hosts == "*" else ",".join(filter(None, [hosts, *local_hosts]))
        for name, hosts in (("no_proxy", lower or upper), ("NO_PROXY", upper or lower))
    }


def plain_arguments(script: str) -> list[str] | None:
    """Return the arguments of a script that needs no shell, since it is empty or only runs one program."""
    return shlex.split(script)[1:] if not script or _PLAIN_EXEC.fullmatch(script) else None
