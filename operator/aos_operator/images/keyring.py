"""Finds the keys that verify Debian 12's packages, which Ubuntu 22.04's debian-archive-keyring lacks."""

import tempfile
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.host.commands import Report, locked, output_of
from aos_operator.host.home import Home
from aos_operator.host.packages import DEBIAN_KEYRING

_KEY_NAME = b"Debian Archive Automatic Signing Key (12/bookworm)"
# The package of Ubuntu 24.04's release, which no update replaces in a mirror.
_PACKAGE = "debian-archive-keyring_2023.4ubuntu1_all.deb"
_SHA256 = "569ff79d0f53744f46ef22cc5f88b88180f95a21fd03c065d416b8de4d58efa0"
_DOWNLOAD_TIMEOUT_SECONDS = 300


def launcher(home: Home, report: Report) -> list[str | Path]:
    """Return a prefix for a command that needs the keys. It must run in a mount namespace of its own."""
    if _KEY_NAME in DEBIAN_KEYRING.read_bytes():
        return []
    keyring = home.root / DEBIAN_KEYRING.name
    with locked(home.root / "keyring.lock", report):
        if not keyring.exists():
            report("Fetching Debian 12's keys")
            fetch(_package_url(), keyring)
    # mmdebstrap writes this path into its sources, whatever its --keyring is.
    return ["sh", "-c", 'mount --bind "$1" "$2" && shift 2 && exec "$@"', "sh", keyring, DEBIAN_KEYRING]


def fetch(url: str, keyring: Path) -> None:
    """Download the package with apt's own proxy settings, check its digest, and unpack its keyring."""
    with tempfile.TemporaryDirectory(dir=keyring.parent) as name:
        package, files = Path(name, _PACKAGE), Path(name, "files")
        download = ["/usr/lib/apt/apt-helper", "download-file", url, str(package), f"SHA256:{_SHA256}"]
        try:
            output_of(download, timeout=_DOWNLOAD_TIMEOUT_SECONDS)
        except SetupError as error:
            raise SetupError(
                f"{error}\n{DEBIAN_KEYRING} lacks Debian 12's keys, and a newer one could not be fetched.\n"
                "Install debian-archive-keyring 2023.3 or later, then try again."
            ) from None
        output_of(["dpkg-deb", "--extract", package, files])
        (files / DEBIAN_KEYRING.relative_to("/")).replace(keyring)


def _package_url() -> str:
    """The newer package lies beside the system's own, in the mirror that apt uses."""
    try:
        listing = output_of(["apt-get", "download", "--print-uris", "debian-archive-keyring"])
    except SetupError as error:
        raise SetupError(f"{error}\nRun `apt-get update`, then try again.") from None
    folder, _, _ = listing.partition(" ")[0].strip("'").rpartition("/")
    return f"{folder}/{_PACKAGE}"
