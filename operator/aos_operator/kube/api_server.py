"""Sends plain JSON requests to a Kubernetes API server.

It uses only the connection pool of the `kubernetes` library, whose typed API takes a second to import.
"""

import json
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, urlencode

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from aos_operator.kube.errors import (
    ClusterError,
    ForbiddenError,
    NotFoundError,
    RejectedError,
    UnreachableError,
)
from aos_operator.kube.impersonation import Headers, UserConfiguration
from aos_operator.stream.text import one_line

CONNECT_TIMEOUT_SECONDS = 10
READ_TIMEOUT_SECONDS = 60
_MAX_MESSAGE_CHARS = 2000
_APPLY_PATCH = "application/apply-patch+yaml"
_MERGE_PATCH = "application/merge-patch+json"

Object = dict[str, Any]

_RETRY_SECONDS = 2


class ApiServer:
    def __init__(self, configuration: Configuration, read_timeout: float = READ_TIMEOUT_SECONDS) -> None:
        self._timeout = urllib3.Timeout(connect=min(CONNECT_TIMEOUT_SECONDS, read_timeout), read=read_timeout)
        self.configuration = configuration
        self.url: str = configuration.host.rstrip("/")
        self._pool = RESTClientObject(configuration).pool_manager
        self._pool.connection_pool_kw["ssl_context"] = self.tls_context()

    def tls_context(self) -> ssl.SSLContext:
        """Return the TLS settings for every connection to this server."""
        settings = self.configuration
        try:
            context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            if settings.cert_file:
                context.load_cert_chain(settings.cert_file, settings.key_file)
        except OSError as error:
            raise ClusterError(
                one_line(
                    f"a certificate or key for {self.url} cannot be used ({error}); check the kubeconfig"
                )
            ) from error
        if settings.ssl_ca_cert:
            # From 3.13, Python wants key identifiers that older clusters' CAs lack, and kubectl does not.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not settings.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    def auth_headers(self) -> Headers:
        """Return the headers that say who asks. Do not reuse them: this call renews an expired token."""
        settings = self.configuration
        token = settings.get_api_key_with_prefix("BearerToken", alias="authorization")
        impersonation = settings.impersonation if isinstance(settings, UserConfiguration) else []
        return [*([("Authorization", token)] if token else []), *impersonation]

    def call(self, method: str, path: str, body: Object | None = None, **query: str) -> Object:
        """Send a request and return the parsed response. A PATCH is a server-side apply."""
        return self._parse(self.send(method, path, body, query))

    def merge_patch(self, path: str, body: Object) -> Object:
        """Change only the fields in `body`, and return the object. A value of None removes a field.

        Unlike a server-side apply, a JSON merge patch never creates the object.
        """
        return self._parse(self.send("PATCH", path, body, {}, _MERGE_PATCH))

    def _parse(self, content: bytes) -> Object:
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError) as error:
            raise ClusterError(
                f"{self.url} does not answer as Kubernetes does; check the kubeconfig"
            ) from error

    def send(
        self,
        method: str,
        path: str,
        body: Object | None,
        query: Mapping[str, str],
        patch_type: str = _APPLY_PATCH,
    ) -> bytes:
        """Send a request and return the response's body. Raises ClusterError for an error status."""
        status, content = self.exchange(method, path, body, query, patch_type)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            raise error_from_response(status, content)
        return content

    def exchange(
        self,
        method: str,
        path: str,
        body: Object | None,
        query: Mapping[str, str],
        patch_type: str = _APPLY_PATCH,
    ) -> tuple[int, bytes]:
        """Send a request and return the status and body. Raises only if the server cannot be reached."""
        content_type = patch_type if method == "PATCH" else "application/json"
        headers = urllib3.HTTPHeaderDict({"Accept": "application/json", "Content-Type": content_type})
        for name, value in self.auth_headers():
            headers.add(name, value.encode().decode("latin-1"))  # so that http.client sends UTF-8
        try:
            response = self._pool.request(
                method,
                f"{self.url}{path}?{urlencode(query)}",
                body=None if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace"),
                headers=headers,
                timeout=self._timeout,
                retries=False,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error
            raise UnreachableError(
                one_line(f"the cluster at {self.url} cannot be reached ({cause}); is it up?")
            ) from error
        return response.status, response.data


def error_from_response(status: int, body: bytes) -> ClusterError:
    try:
        message = str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        message = body.decode(errors="replace") or f"status {status}"
    message = one_line(message, _MAX_MESSAGE_CHARS)
    if status == HTTPStatus.UNAUTHORIZED:
        return ForbiddenError("the cluster does not accept your credentials; log in to it again")
    if status == HTTPStatus.FORBIDDEN:
        return ForbiddenError(f"{message}; ask the cluster's administrator")
    if status == HTTPStatus.NOT_FOUND:
        return NotFoundError(message)
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return UnreachableError(f"the cluster failed: {message}")
    return RejectedError(message)


class ApiReader:
    """Reads objects by path, and retries while the server is unreachable."""

    def __init__(self, api: ApiServer, retries: int = 0) -> None:
        self.api = api
        self._retries = retries

    def get(self, path: str) -> Object:
        """Return the object at `path`, or {} if it does not exist. The path may have a query string."""
        for _ in range(self._retries):
            with suppress(UnreachableError):
                return self._get(path)
            time.sleep(_RETRY_SECONDS)
        return self._get(path)

    def items(self, path: str) -> list[Object]:
        return list(self.get(path).get("items") or [])

    def unavailable_message(self, path: str) -> str:
        """Return the response's body if `path` responds with 503, and otherwise ""."""
        with suppress(UnreachableError):
            status, content = self.api.exchange("GET", path, None, {})
            if status == HTTPStatus.SERVICE_UNAVAILABLE:
                return content.decode(errors="replace")
        return ""

    def _get(self, path: str) -> Object:
        path, _, query = path.partition("?")
        try:
            return self.api.call("GET", path, None, **dict(parse_qsl(query)))
        except NotFoundError:
            return {}
