"""Runs commands while the embedded cluster is up, with Prometheus:

    with_cluster COMMAND... [--then COMMAND...]

A cluster that was already up is brought up to date and left running. Its egress is turned off.
"""

import signal
import subprocess
import sys
from itertools import groupby

from aos_operator.embedded.lifecycle import is_up
from aos_operator.errors import SetupError
from aos_operator.host.home import Home
from aos_operator.host.privileges import why_unavailable
from aos_operator.sdk.embedded import cluster_down, cluster_up


def run_all(commands):
    """Runs every command, even after one has failed, and says whether all succeeded."""
    codes = [subprocess.run(command).returncode for command in commands]
    return not any(codes)


def run_on_cluster(commands):
    was_up = is_up(Home.default())
    try:
        cluster_up(monitoring=True, internet=False)
        return run_all(commands)
    finally:
        if not was_up:
            cluster_down()


def main(arguments):
    groups = groupby(arguments, key=lambda argument: argument == "--then")
    commands = [list(words) for is_separator, words in groups if not is_separator]
    if not commands:
        return __doc__
    # As an exception, a request to stop still takes the cluster down.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        # Without a cluster the tests skip themselves, and give the reason.
        succeeded = run_all(commands) if why_unavailable() else run_on_cluster(commands)
    except (SetupError, OSError) as error:
        return f"error: {error}"
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
