"""Elects a leader with a Lease. It uses only the local monotonic clock, so nodes' clocks need not agree."""

import asyncio
import time
from contextlib import suppress

import structlog

from aos_operator.controller.kube.client import ApiError, Kube
from aos_operator.controller.kube.objects import LEASES, Key, Object, timestamp

LEASE_SECONDS = 15
# The leader gives up this long after its last renewal, well before another may take over.
RENEWAL_LIMIT = 10.0
_PERIOD = 2.0
_CALL_TIMEOUT_SECONDS = 4.0

log = structlog.get_logger(__name__)


class Leadership:
    def __init__(self, kube: Kube, key: Key, identity: str) -> None:
        self._kube = kube
        self._key = key
        self._identity = identity
        self._lease: Object | None = None
        self._unchanged_since = 0.0
        self._renewed_at = 0.0

    async def acquire(self) -> None:
        while not await self._try_claim():  # noqa: ASYNC110
            await asyncio.sleep(_PERIOD)
        log.info("leading", identity=self._identity)

    async def keep(self) -> None:
        """Renews the Lease, and returns once leadership can no longer be relied on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit:
                while self._holder == self._identity:
                    limit.reschedule(self._renewed_at + RENEWAL_LIMIT)
                    await asyncio.sleep(_PERIOD)
                    await self._try_claim()

    async def release(self) -> None:
        """Gives up the Lease, so that the next leader need not wait for it.

        Call it after all work has stopped.
        """
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_CALL_TIMEOUT_SECONDS):
                self._observe(await self._kube.get(LEASES, self._key))
                if self._holder == self._identity:
                    await self._write({"holderIdentity": ""})

    @property
    def _holder(self) -> str:
        return str(self._lease["spec"].get("holderIdentity", "")) if self._lease else ""

    async def _try_claim(self) -> bool:
        """Takes or renews the Lease unless another replica holds it. Returns whether this one now leads."""
        started = asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(_CALL_TIMEOUT_SECONDS):
                self._observe(await self._kube.get(LEASES, self._key))
                is_fresh = time.monotonic() - self._unchanged_since < LEASE_SECONDS
                if self._holder not in ("", self._identity) and is_fresh:
                    return False
                now = timestamp(time.time(), "microseconds")
                spec = {"holderIdentity": self._identity, "leaseDurationSeconds": LEASE_SECONDS}
                takeover = {} if self._holder == self._identity else {"acquireTime": now}
                if not await self._write(spec | takeover | {"renewTime": now}):
                    return False
        except (ApiError, TimeoutError) as error:
            log.warning("lease not claimed", error=str(error) or repr(error))
            return False
        self._renewed_at = started
        return True

    async def _write(self, spec: Object) -> bool:
        """Writes the Lease. Fails if another replica has written it since it was read."""
        if self._lease:
            seen = {"resourceVersion": self._lease["metadata"]["resourceVersion"]}
            written = await self._kube.patch(LEASES, self._key, {"metadata": seen, "spec": spec})
        else:
            lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": self._key._asdict()}
            written = await self._kube.create(LEASES, lease | {"spec": spec})
        self._observe(written)
        return written is not None

    def _observe(self, lease: Object | None) -> None:
        if lease != self._lease:
            self._lease, self._unchanged_since = lease, time.monotonic()
