"""Decides which of an artifact's links are kept: those that lead to a place inside the artifact."""

import posixpath
from collections.abc import Mapping

_MAX_STEPS = 400
_MAX_TARGET_BYTES = 3000


def target_inside(link: str, root: str, targets: Mapping[str, str]) -> str | None:
    """Return the link's target as a relative path, or None if it leaves `root` or never ends.

    `targets` holds every link of the artifacts by its absolute path, since one may lead through others.
    """
    place = [it for it in link.split("/") if it]
    parts = [place.pop()]
    for _ in range(_MAX_STEPS):
        if not parts:
            break
        part = parts.pop()
        if part == "..":
            # Once extracted, the path would climb out of the folder that stands for the root.
            if not place:
                return None
            place.pop()
        elif part not in ("", "."):
            if (target := targets.get("/".join(["", *place, part]))) is None:
                place.append(part)
            else:
                place = [] if target.startswith("/") else place
                parts += target.split("/")[::-1]
    end = "/".join(["", *place])
    if (
        parts
        or len(end.encode(errors="surrogateescape")) > _MAX_TARGET_BYTES
        or not f"{end}/".startswith(f"{root}/")
    ):
        return None
    return posixpath.relpath(end, posixpath.dirname(link)) if targets[link].startswith("/") else targets[link]
