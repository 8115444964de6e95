"""Calls to the API server. Every write is safe to repeat, so passing faults are retried here."""

import asyncio
import random
import time
from http import HTTPStatus
from typing import Any

import aiohttp
import msgspec
import structlog
from kubernetes.aio.client import ApiClient

from aos_operator.api.names import MANAGER
from aos_operator.controller.kube.objects import EVENTS, Key, Kind, Object, key_of, reference_to, timestamp
from aos_operator.stream.text import one_line

REQUEST_TIMEOUT = 30.0
# About half a minute in all, which outlasts an API server's restart.
RETRY_PAUSES = (0.1, 0.5, 1, 2, 4, 8, 15)
PAGE_SIZE = 500

log = structlog.get_logger(__name__)


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Kube:
    def __init__(self, client: ApiClient) -> None:
        self._client = client

    async def get(self, kind: Kind, key: Key) -> Object | None:
        return await self._unless(HTTPStatus.NOT_FOUND, "GET", kind.path(*key))

    async def list_all(
        self, kind: Kind, namespace: str | None, selector: str = ""
    ) -> tuple[list[Object], int]:
        """The objects, and the resourceVersion at which they were listed."""
        items: list[Object] = []
        query = {"labelSelector": selector, "limit": str(PAGE_SIZE)}
        while True:
            page = await self._call("GET", kind.path(namespace), query=query)
            items += page["items"]
            if not page["metadata"].get("continue"):
                return items, int(page["metadata"]["resourceVersion"])
            query["continue"] = page["metadata"]["continue"]

    async def create(self, kind: Kind, obj: Object) -> Object | None:
        """None if its name is taken."""
        return await self._unless(HTTPStatus.CONFLICT, "POST", kind.path(obj["metadata"]["namespace"]), obj)

    async def ensure(self, kind: Kind, obj: Object) -> Object:
        """The object of that name, made now or before."""
        found = await self.create(kind, obj) or await self.get(kind, key_of(obj))
        if found is None:
            raise ApiError(
                HTTPStatus.CONFLICT, f"{obj['metadata']['name']} was deleted while it was being made"
            )
        return found

    async def patch(self, kind: Kind, key: Key, patch: Object) -> Object | None:
        """None if it is gone."""
        return await self._unless(HTTPStatus.NOT_FOUND, "PATCH", kind.path(*key), patch)

    async def patch_status(
        self, kind: Kind, key: Key, status: Object, *, seen: Object | None = None
    ) -> Object | None:
        """None if it is gone. With `seen`, also None if it has changed since."""
        patch = {"status": status}
        if seen:
            patch["metadata"] = {"resourceVersion": seen["metadata"]["resourceVersion"]}
        try:
            return await self._unless(HTTPStatus.NOT_FOUND, "PATCH", f"{kind.path(*key)}/status", patch)
        except ApiError as error:
            if seen and error.status == HTTPStatus.CONFLICT:
                return None
            raise

    async def delete(self, kind: Kind, key: Key) -> None:
        """With no grace period: nothing that the operator makes has anything left to save."""
        await self._unless(HTTPStatus.NOT_FOUND, "DELETE", kind.path(*key), {"gracePeriodSeconds": 0})

    async def announce(self, about: Object, reason: str, message: str, *, warning: bool = False) -> None:
        """Posts an Event. Events are a courtesy, so a failure is only logged."""
        namespace, name = key_of(about)
        now = timestamp(time.time())
        event = {
            "metadata": {"namespace": namespace, "name": f"{name}.{time.time_ns():x}"},
            "involvedObject": reference_to(about) | {"namespace": namespace},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": one_line(message, 1000),
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self.create(EVENTS, event)
        except ApiError as error:
            log.warning("event not posted", reason=reason, error=str(error))

    async def _unless(
        self, expected: int, method: str, path: str, body: Object | None = None
    ) -> Object | None:
        try:
            return await self._call(method, path, body)
        except ApiError as error:
            if error.status == expected:
                return None
            raise

    async def _call(
        self, method: str, path: str, body: Object | None = None, query: dict[str, str] | None = None
    ) -> Object:
        for pause in RETRY_PAUSES:
            try:
                return await self._call_once(method, path, body, query)
            except ApiError as error:
                if (
                    error.status < HTTPStatus.INTERNAL_SERVER_ERROR
                    and error.status != HTTPStatus.TOO_MANY_REQUESTS
                ):
                    raise
                log.debug("retrying", method=method, path=path, error=str(error))
            await asyncio.sleep(pause * random.uniform(0.75, 1.25))
        return await self._call_once(method, path, body, query)

    async def _call_once(
        self, method: str, path: str, body: Object | None, query: dict[str, str] | None
    ) -> Object:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        _, url, headers, _, _ = await self._client.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Accept": "application/json", "Content-Type": content_type},
            auth_settings=["BearerToken"],
        )
        try:
            response: Any = await self._client.call_api(
                method, url, headers, body, _request_timeout=REQUEST_TIMEOUT
            )
            content = await response.read()
        except (aiohttp.ClientError, OSError, TimeoutError) as error:
            raise ApiError(
                HTTPStatus.SERVICE_UNAVAILABLE, f"the API server did not answer: {error!r}"
            ) from error
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise ApiError(response.status, _message_in(content))
        return msgspec.json.decode(content, type=Object)


def _message_in(content: bytes) -> str:
    try:
        return str(msgspec.json.decode(content)["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return one_line(content.decode(errors="replace"))
