"""Uploads a suite, with a progress bar on a terminal."""

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

from aos_operator.client.cluster import Cluster
from aos_operator.client.store import open_store
from aos_operator.suites.suite import Suite, SuiteContents


def push_shown(cluster: Cluster, suite: Suite, contents: SuiteContents) -> str:
    """Returns the suite's digest."""
    console = Console(stderr=True)
    columns = ("Uploading", BarColumn(), DownloadColumn(), TransferSpeedColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_interactive)
    with open_store(cluster) as store, bar:
        upload = bar.add_task("", total=None)
        return store.push(
            suite, contents, lambda sent, total: bar.update(upload, completed=sent, total=total)
        )
