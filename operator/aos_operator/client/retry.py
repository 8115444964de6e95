"""Retries for requests that fail because the cluster is unreachable."""

import time

from aos_operator.kube.errors import UnreachableError

MAX_OUTAGE_SECONDS = 600
RETRY_SECONDS = 2.0


class Retrier:
    """Tracks consecutive failures of one operation, and decides when to give up."""

    def __init__(self, max_tries: int | None = None) -> None:
        """With no `max_tries`, the only limit is MAX_OUTAGE_SECONDS from the first failure."""
        self._max_tries = max_tries
        self._failures = 0
        self._first_failure_at = 0.0

    def reset(self) -> None:
        """Call this after a request has succeeded."""
        self._failures = 0

    def wait_or_raise(self, error: UnreachableError) -> None:
        """Sleep until the next try, or raise if a limit has been reached."""
        if not self._failures:
            self._first_failure_at = time.monotonic()
        self._failures += 1
        if self._failures == self._max_tries:
            raise error
        if time.monotonic() - self._first_failure_at > MAX_OUTAGE_SECONDS:
            raise UnreachableError(f"gave up after {MAX_OUTAGE_SECONDS} s: {error}") from error
        time.sleep(RETRY_SECONDS)
