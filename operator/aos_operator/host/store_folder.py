"""Keeps the embedded cluster's store beside AOS_HOME, so that deleting AOS_HOME destroys no result."""

import errno

from aos_operator.errors import SetupError
from aos_operator.host.commands import Report
from aos_operator.host.home import STORE_SUFFIX, Home


def place_store(home: Home, report: Report) -> None:
    """Make `home.store` a link to `home.lasting_store`, and move there any results that it holds.

    The move is one rename, so an interruption loses nothing. Call this only while the node is stopped.
    """
    link, lasting = home.store, home.lasting_store
    if _is_another_homes(home):
        link.unlink()
    if link.is_symlink():
        link.resolve().mkdir(mode=0o750, exist_ok=True)
        return
    if link.exists() or not lasting.is_dir():
        link.mkdir(mode=0o750, exist_ok=True)
        has_results = any(link.iterdir())
        try:
            link.rename(lasting)
        except OSError as error:
            # AOS_HOME or its store is a volume. In a container, what is beside a volume is lost sooner.
            if error.errno in (errno.EXDEV, errno.EBUSY):
                report(f"Results stay in {link}, on its own volume. Keep that folder when you uninstall.")
                return
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            if has_results:
                raise SetupError(
                    f"Both {link} and {lasting} hold results. Move one of them elsewhere, then try again."
                ) from None
            link.rmdir()
        if has_results:
            report(f"Moved the results to {lasting}, where uninstalling keeps them")
    link.symlink_to(lasting)


def _is_another_homes(home: Home) -> bool:
    """Whether AOS_HOME is a copy of another that still exists, and so links to that one's store."""
    target = home.store.resolve()
    owner = Home(target.with_name(target.name.removesuffix(STORE_SUFFIX)))
    return owner != home and owner.store.is_symlink() and owner.store.resolve() == target
