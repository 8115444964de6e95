"""Turns a health check of Docker's, from an image or a Compose file, into a HealthCheck."""

from collections.abc import Sequence

from aos_operator.suites.task import HealthCheck

_DEFAULT_INTERVAL = _DEFAULT_TIMEOUT = 30.0
_DEFAULT_START_INTERVAL = 5.0
_DEFAULT_RETRIES = 3


def docker_health_check(
    test: Sequence[str],
    *,
    interval: float,
    timeout: float,
    start_period: float,
    start_interval: float,
    retries: int,
) -> HealthCheck:
    """`test` starts with CMD or CMD-SHELL. If it is empty, so is the command. A 0 stands for the default.

    Docker waits for one interval before its first check, and we do not, so that is added to the start period.
    """
    interval = interval or _DEFAULT_INTERVAL
    # With every word in quotes, the command needs no shell, which an image may lack.
    quoted = ("'" + word.replace("'", "'\\''") + "'" for word in test[1:])
    return HealthCheck(
        " ".join(["exec", *quoted] if test and test[0] == "CMD" else test[1:]),
        interval=interval,
        timeout=timeout or _DEFAULT_TIMEOUT,
        start_period=start_period + interval,
        start_interval=min(interval, start_interval or _DEFAULT_START_INTERVAL),
        retries=retries or _DEFAULT_RETRIES,
    )
