"""The operator's async Kubernetes client.

Every write is safe to repeat, so transient errors are retried here.
"""

import asyncio
import random
import re
import time
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any, NamedTuple

import aiohttp
import msgspec
import structlog
from kubernetes.aio.client import ApiClient

from aos_operator.api.names import MANAGER
from aos_operator.controller.kube.objects import (
    EVENTS,
    PODS,
    Key,
    Kind,
    Object,
    key_of,
    reference_to,
    timestamp,
)
from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.stream.text import one_line

REQUEST_TIMEOUT = 30.0
# About half a minute in all, which outlasts an API server's restart.
RETRY_DELAYS = (0.1, 0.5, 1, 2, 4, 8, 15)
PAGE_SIZE = 500
_NAMESPACE_DELETED = re.compile(
    r'in namespace \S+ because it is being terminated|^namespaces "\S+" not found'
)
_DRY_RUN = {"dryRun": "All"}

log = structlog.get_logger(__name__)


class ApiError(Exception):
    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


def is_namespace_deleted(error: BaseException) -> bool:
    """Whether a request failed because its namespace is terminating or gone."""
    return isinstance(error, ApiError) and _NAMESPACE_DELETED.search(str(error)) is not None


class Page(NamedTuple):
    items: list[Object]
    version: int  # the list's resourceVersion


class _Request(NamedTuple):
    method: str
    kind: Kind
    path: str
    body: Object | None = None
    query: dict[str, str] | None = None


class Kube:
    def __init__(self, client: ApiClient, metrics: OperatorMetrics) -> None:
        self._client = client
        self._metrics = metrics

    async def get(self, kind: Kind, key: Key) -> Object | None:
        return await self._call_or_none(_Request("GET", kind, kind.path(*key)))

    async def list_all(
        self, kind: Kind, namespace: str, selector: str = "", fields: str = ""
    ) -> list[Object]:
        return [obj async for page in self.pages(kind, namespace, selector, fields) for obj in page.items]

    async def pages(
        self, kind: Kind, namespace: str | None, selector: str = "", fields: str = "", size: int = PAGE_SIZE
    ) -> AsyncIterator[Page]:
        query = {"labelSelector": selector, "fieldSelector": fields, "limit": str(size)}
        while True:
            page = await self._call(_Request("GET", kind, kind.path(namespace), query=query))
            yield Page(page["items"], int(page["metadata"]["resourceVersion"]))
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def create(self, kind: Kind, obj: Object) -> Object | None:
        """Creates the object. Returns None if one of that name already exists."""
        request = _create_request(kind, obj)
        try:
            return await self._call(request)
        except ApiError as error:
            if error.status == HTTPStatus.CONFLICT and not _is_transient(request, error):
                return None
            raise

    async def dry_run(self, kind: Kind, obj: Object) -> Object:
        """Returns the object as admission would leave it, without creating it."""
        return await self._call(_create_request(kind, obj)._replace(query=_DRY_RUN))

    async def ensure(self, kind: Kind, obj: Object) -> Object:
        """Creates the object, or returns the existing one of that name."""
        found = await self.create(kind, obj) or await self.get(kind, key_of(obj))
        if found is None:
            raise ApiError(
                HTTPStatus.CONFLICT, f"{obj['metadata']['name']} was deleted while it was being created"
            )
        return found

    async def patch(self, kind: Kind, key: Key, patch: Object) -> Object | None:
        """Applies a merge patch. Returns None if the object does not exist."""
        return await self._call_or_none(_Request("PATCH", kind, kind.path(*key), patch))

    async def add_ephemeral_container(self, pod: Object, container: Object) -> None:
        """`pod` must be current, since the patch replaces its whole list."""
        patch = {"spec": {"ephemeralContainers": [*pod["spec"].get("ephemeralContainers", []), container]}}
        path = f"{PODS.path(*key_of(pod))}/ephemeralcontainers"
        await self._call_or_none(_Request("PATCH", PODS, path, patch))

    async def patch_status(
        self, kind: Kind, key: Key, status: Object, *, if_unchanged: Object | None = None
    ) -> Object | None:
        """Patches the status.

        Returns None if the object is gone, or is no longer at `if_unchanged`'s version.
        """
        patch = {"status": status}
        if if_unchanged:
            patch["metadata"] = {"resourceVersion": if_unchanged["metadata"]["resourceVersion"]}
        try:
            request = _Request("PATCH", kind, f"{kind.path(*key)}/status", patch)
            return await self._call_or_none(request)
        except ApiError as error:
            if if_unchanged and error.status == HTTPStatus.CONFLICT:
                return None
            raise

    async def delete(self, kind: Kind, key: Key, *, uid: str | None = None) -> None:
        """Deletes with no grace period, since none of the operator's objects has anything left to save."""
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
        request = _Request("DELETE", kind, kind.path(*key), options)
        await self._call_or_none(request)

    async def emit_event(self, about: Object, reason: str, message: str, *, warning: bool = False) -> None:
        """Posts a Kubernetes Event. Events are only informational, so a failure is logged and not raised."""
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
            if not is_namespace_deleted(error):
                log.warning("event not posted", reason=reason, error=str(error))

    async def _call_or_none(self, request: _Request) -> Object | None:
        """Returns None for a 404."""
        try:
            return await self._call(request)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def _call(self, request: _Request) -> Object:
        for delay in RETRY_DELAYS:
            try:
                return await self._call_once(request)
            except ApiError as error:
                if not _is_transient(request, error):
                    raise
                log.debug("retrying", method=request.method, path=request.path, error=str(error))
                await asyncio.sleep(max(error.retry_after, delay * 0.8) * random.uniform(1, 1.5))
                await self._raise_if_pod_exists(request)
        return await self._call_once(request)

    async def _raise_if_pod_exists(self, request: _Request) -> None:
        """Stops the retry of a pod's creation that had in fact succeeded.

        The API server charges the quota before it checks the name, so a second POST could use up the quota.
        """
        pod = request.body if request.method == "POST" and request.kind is PODS else None
        if pod and await self.get(PODS, key_of(pod)):
            raise ApiError(HTTPStatus.CONFLICT, "the pod already exists")

    async def _call_once(self, request: _Request) -> Object:
        method, kind, path, body, query = request
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        _, url, headers, _, _ = await self._client.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Accept": "application/json", "Content-Type": content_type},
            auth_settings=["BearerToken"],
        )
        started, code = time.monotonic(), 0
        try:
            response: Any = await self._client.call_api(
                method, url, headers, body, _request_timeout=REQUEST_TIMEOUT
            )
            content, code = await response.read(), response.status
        except (aiohttp.ClientError, OSError, TimeoutError) as error:
            raise ApiError(
                HTTPStatus.SERVICE_UNAVAILABLE, f"the API server did not answer: {error!r}"
            ) from error
        finally:
            self._metrics.count_request(method, kind.plural, code, time.monotonic() - started)
        if response.status >= HTTPStatus.BAD_REQUEST:
            header = response.headers.get("Retry-After", "")
            delay = min(int(header), RETRY_DELAYS[-1]) if header.isdecimal() else 0
            raise ApiError(response.status, _message_in(content), delay)
        return msgspec.json.decode(content, type=Object)


def _is_transient(request: _Request, error: ApiError) -> bool:
    # Not retried, so that a failing webhook shows in the run's status at once.
    if request.query == _DRY_RUN and "webhook" in str(error):
        return False
    # Objects that are made together race to update their ResourceQuota, and the losers get a 409 too.
    if request.method == "POST" and error.status == HTTPStatus.CONFLICT:
        return "already exists" not in str(error)
    return error.status >= HTTPStatus.INTERNAL_SERVER_ERROR or error.status == HTTPStatus.TOO_MANY_REQUESTS


def _create_request(kind: Kind, obj: Object) -> _Request:
    return _Request("POST", kind, kind.path(obj["metadata"]["namespace"]), obj)


def _message_in(content: bytes) -> str:
    try:
        return str(msgspec.json.decode(content)["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return one_line(content.decode(errors="replace"))
