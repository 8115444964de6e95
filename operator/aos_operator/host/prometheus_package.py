"""The distribution's Prometheus, installed without its service."""

import sys
from contextlib import suppress
from pathlib import Path

from aos_operator.errors import ClusterError
from aos_operator.host import packages, privileges
from aos_operator.host.commands import Report
from aos_operator.host.home import Home

FOLDER = Path("/usr/bin")


def install(home: Home, report: Report) -> Path:
    """Returns the folder that holds prometheus and promtool. Calls sudo only if one is missing."""
    if not _missing():
        return FOLDER
    # Made by the caller if it can, so that root takes no folder in a home of the caller's own.
    with suppress(PermissionError):
        home.logs.mkdir(parents=True, exist_ok=True)
    if privileges.is_root():
        packages.install_with_apt(home, _missing, report)
    else:
        privileges.run_module(home, __name__)
    return FOLDER


def _missing() -> list[str]:
    # Later releases put promtool in a package of its own, on which this one depends.
    return [] if all((FOLDER / name).exists() for name in ("prometheus", "promtool")) else ["prometheus"]


if __name__ == "__main__":
    try:
        install(Home.default(), lambda message: print(message, file=sys.stderr))
    except ClusterError as error:
        sys.exit(f"error: {error}")
