"""Fetches manifests and blobs from one repository of a registry, through the OCI distribution API."""

import base64
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlencode, urljoin

import urllib3
from urllib3.util import parse_url

from aos_operator.api.image_names import DEFAULT_REGISTRY, LOOPBACK_HOSTS, ImageName
from aos_operator.outbound.parsing import parse_json, text_at
from aos_operator.registry.manifests import MAX_DOCUMENT_BYTES, UnreadableImageError
from aos_operator.stream.text import one_line

CONNECT_TIMEOUT_SECONDS = 3.0
IMAGE_TIMEOUT_SECONDS = 15.0
_MAX_REDIRECTS = 5
_DOCKER_HUB_API = "registry-1.docker.io"
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_CHALLENGE_PARAMETER = re.compile(r'\b(\w{1,20})="([^"]*)"')


class Login(NamedTuple):
    username: str | None  # None if the secret is an OAuth refresh token
    secret: str


PoolFor = Callable[[str], urllib3.PoolManager]  # takes a URL
LoginFor = Callable[[str], Login | None]  # takes a registry's HOST or HOST:PORT


class UnreachableRegistryError(UnreadableImageError):
    """No connection could be made, so the registry's other images would fail too."""


class _Response(NamedTuple):
    status: int
    headers: urllib3.HTTPHeaderDict
    body: bytes


class Repository:
    """Serves the look-up of one image: all its requests share IMAGE_TIMEOUT_SECONDS."""

    def __init__(self, image: ImageName, pool_for: PoolFor, login_for: LoginFor) -> None:
        self._image = image
        self._pool_for = pool_for
        self._login_for = login_for
        self._is_on_loopback = image.registry.partition(":")[0] in LOOPBACK_HOSTS
        host = _DOCKER_HUB_API if image.registry == DEFAULT_REGISTRY else image.registry
        self._url = f"{'http' if self._is_on_loopback else 'https'}://{host}/v2/{image.repository}"
        self._authorization: dict[str, str] = {}
        self._deadline = time.monotonic() + IMAGE_TIMEOUT_SECONDS

    def current_digest(self) -> str | None:
        """Return the digest that the image's tag points to. Unlike a GET, this does not count as a pull."""
        return self._call("HEAD", f"manifests/{self._image.reference}").headers.get("Docker-Content-Digest")

    def manifest(self, reference: str) -> bytes:
        return self._call("GET", f"manifests/{reference}").body

    def blob(self, digest: str) -> bytes:
        return self._call("GET", f"blobs/{digest}").body

    def _call(self, method: str, path: str) -> _Response:
        url, accept = f"{self._url}/{path}", {"Accept": ", ".join(_MANIFEST_TYPES)}
        response = self._follow_redirects(method, url, accept | self._authorization)
        if response.status == HTTPStatus.UNAUTHORIZED and not self._authorization:
            self._authorization = self._answer(response.headers.get("WWW-Authenticate", ""))
            response = self._follow_redirects(method, url, accept | self._authorization)
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise UnreadableImageError(f"{self._image.registry} does not have it, or wants a login")
        if response.status != HTTPStatus.OK:
            raise UnreadableImageError(f"{self._image.registry} answered with status {response.status}")
        return response

    def _answer(self, challenge: str) -> dict[str, str]:
        """Return the header that answers a challenge, or none if there is no answer."""
        login = self._login_for(self._image.registry)
        if not challenge.lower().startswith("bearer "):
            return _basic_authorization(login)
        parameters = dict(_CHALLENGE_PARAMETER.findall(challenge))
        # A login that has expired must not hide a public image.
        token = (login and self._token(parameters, login)) or self._token(parameters, None)
        return {"Authorization": f"Bearer {token}"} if token else {}

    def _token(self, challenge: dict[str, str], login: Login | None) -> str:
        realm = challenge.get("realm", "")
        query = {
            "service": challenge.get("service", ""),
            "scope": f"repository:{self._image.repository}:pull",
        }
        if login and login.username is None:
            form = query | {
                "grant_type": "refresh_token",
                "refresh_token": login.secret,
                "client_id": "aosctl",
            }
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            response = self._send("POST", realm, headers, urlencode(form))
        else:
            url = f"{realm}{'&' if '?' in realm else '?'}{urlencode(query)}"
            response = self._follow_redirects("GET", url, _basic_authorization(login))
        answer = parse_json(response.body)
        token = text_at(answer, "token") or text_at(answer, "access_token")
        return token if token.isascii() and token.isprintable() else ""

    def _follow_redirects(self, method: str, url: str, headers: dict[str, str]) -> _Response:
        for _ in range(_MAX_REDIRECTS + 1):
            response = self._send(method, url, headers)
            if response.status // 100 != 3 or "Location" not in response.headers:
                return response
            try:
                target = urljoin(url, response.headers["Location"])
                if parse_url(target).netloc != parse_url(url).netloc:
                    headers = {name: value for name, value in headers.items() if name != "Authorization"}
            except ValueError:
                raise UnreadableImageError(f"{self._image.registry} redirects to an invalid URL") from None
            url = target
        raise UnreadableImageError(f"{self._image.registry} redirects more than {_MAX_REDIRECTS} times")

    def _send(self, method: str, url: str, headers: dict[str, str], body: str | None = None) -> _Response:
        timeout = urllib3.Timeout(connect=CONNECT_TIMEOUT_SECONDS, total=self._seconds_left())
        try:
            self._require_safe(url)
            response = self._pool_for(url).urlopen(
                method,
                url,
                body=body,
                headers=headers,
                timeout=timeout,
                retries=False,
                redirect=False,
                preload_content=False,
                decode_content=False,
            )
            with response:
                return _Response(response.status, response.headers, self._read(response))
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            is_down = isinstance(error, urllib3.exceptions.ConnectTimeoutError) and url.startswith(self._url)
            kind = UnreachableRegistryError if is_down else UnreadableImageError
            raise kind(one_line(f"{self._image.registry} cannot be reached: {error}")) from error

    def _require_safe(self, url: str) -> None:
        """Plain HTTP would expose a login, and would let a registry point at services on this machine."""
        parts = parse_url(url)
        stays_on_loopback = self._is_on_loopback and parts.host in LOOPBACK_HOSTS
        if parts.scheme != "https" and not (parts.scheme == "http" and stays_on_loopback):
            raise UnreadableImageError(f"{self._image.registry} refers to an address that is not https://")

    def _read(self, response: urllib3.BaseHTTPResponse) -> bytes:
        content = bytearray()
        while chunk := response.read1(2**16):
            self._seconds_left()
            content += chunk
            if len(content) > MAX_DOCUMENT_BYTES:
                limit = MAX_DOCUMENT_BYTES // 2**20
                raise UnreadableImageError(f"{self._image.registry} sent a document of over {limit} MiB")
        return bytes(content)

    def _seconds_left(self) -> float:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise UnreadableImageError(f"{self._image.registry} took over {IMAGE_TIMEOUT_SECONDS:g} s")
        return seconds


def _basic_authorization(login: Login | None) -> dict[str, str]:
    if login is None or login.username is None:
        return {}
    pair = f"{login.username}:{login.secret}".encode(errors="replace")
    return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
