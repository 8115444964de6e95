"""Turns a kubeconfig's `as`, `as-uid`, `as-groups` and `as-user-extra` into headers, as kubectl does.

The kubernetes library ignores these fields, and so would act with the user's own, wider permissions.
"""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import msgspec
from kubernetes.client import Configuration

Headers = list[tuple[str, str]]  # a name may repeat


class UserConfiguration(Configuration):
    """The library's settings, with the headers that every request must carry."""

    impersonation: Headers


class _Fields(msgspec.Struct):
    user: str | None = msgspec.field(default=None, name="as")
    uid: str | None = msgspec.field(default=None, name="as-uid")
    groups: list[str] | None = msgspec.field(default=None, name="as-groups")
    extra: dict[str, list[str]] | None = msgspec.field(default=None, name="as-user-extra")


def impersonation_headers(user: Mapping[str, Any]) -> Headers:
    """`user` is a kubeconfig's entry. Raises ValueError if its fields are invalid."""
    fields = msgspec.convert(user, _Fields)
    headers = [
        *([("Impersonate-Uid", fields.uid)] if fields.uid else []),
        *(("Impersonate-Group", group) for group in fields.groups or ()),
        *(
            (f"Impersonate-Extra-{quote(key, safe='')}", value)
            for key, values in (fields.extra or {}).items()
            for value in values
        ),
    ]
    if fields.user:
        headers.append(("Impersonate-User", fields.user))
    elif headers:
        raise ValueError("as-uid, as-groups and as-user-extra need a user; name one in `as`")
    if not all(value.isprintable() for _, value in headers):
        raise ValueError("a value of as, as-uid, as-groups or as-user-extra has a line break; remove it")
    return headers
