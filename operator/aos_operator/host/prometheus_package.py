"""Installs the distribution's Prometheus package without enabling its service.

Without root, this module runs itself through sudo.
"""

import sys
from contextlib import suppress
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.host import packages, privileges
from aos_operator.host.commands import Report
from aos_operator.host.home import Home

FOLDER = Path("/usr/bin")


def install(home: Home, report: Report) -> Path:
    """Return the folder that holds prometheus and promtool, installing them first if one is missing."""
    if not _missing():
        return FOLDER
    # Create the folder before sudo if possible, so that root owns no folder in the user's own AOS_HOME.
    with suppress(PermissionError):
        home.logs.mkdir(parents=True, exist_ok=True)
    if privileges.is_root():
        packages.install_with_apt(home, _missing, report)
    else:
        privileges.run_module_as_root(home, __name__)
    return FOLDER


def _missing() -> list[str]:
    # Newer distributions put promtool in a separate package, on which this one depends.
    return [] if all((FOLDER / name).exists() for name in ("prometheus", "promtool")) else ["prometheus"]


if __name__ == "__main__":
    try:
        install(Home.default(), lambda message: print(message, file=sys.stderr))
    except SetupError as error:
        sys.exit(f"error: {error}")
