"""Reads images' configurations with the user's means: their registry logins, and their container engine."""

import shutil
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from aos_operator.api.image_names import is_in_a_registry, parse_image_name
from aos_operator.errors import SetupError
from aos_operator.host.commands import output_of, user_path_env
from aos_operator.images.logins import find_login
from aos_operator.outbound.parsing import parse_json, value_at
from aos_operator.registry.lookup import MAX_CONCURRENT_LOOKUPS, Findings, Registries, look_up_all
from aos_operator.registry.manifests import UnreadableImageError, parse_settings
from aos_operator.registry.repository import Login
from aos_operator.store.images import IMAGE_FORMAT, ImageRecord, Source

_ENGINE_TIMEOUT_SECONDS = 5
# For each engine: the arguments that describe an image, and where the settings are in the answer.
_ENGINES = {
    "docker": (("image", "inspect", "--format={{json .}}"), ("Config",)),
    "podman": (("image", "inspect", "--format={{json .}}"), ("Config",)),
    "buildah": (("inspect", "--type=image"), ("Docker", "config")),  # OCIv1 has no HEALTHCHECK
}


def read_configs(
    names: Iterable[str], known: Mapping[str, ImageRecord], architecture: str, *, asks_engines: bool
) -> Findings:
    """Ask each image's registry, and then the engines, from which `kind load` takes its images."""
    login_of, one_helper_at_a_time = cache(find_login), threading.Lock()

    def login_for(registry: str) -> Login | None:
        with one_helper_at_a_time:
            return login_of(registry)

    pool_of = cache(_pool)
    registries = Registries(architecture, lambda url: pool_of(*urlsplit(url)[:2]), login_for)

    def look_up(name: str) -> ImageRecord:
        reason, record = "no registry has such a name", known.get(name)
        if is_in_a_registry(name):
            try:
                return registries.current_record(name, record)
            except UnreadableImageError as error:
                # An engine's copy may be much older than what the registry said last.
                if record and record.source is Source.REGISTRY:
                    raise
                reason = str(error)
        if asks_engines and (found := _ask_engines(name)):
            return found
        raise UnreadableImageError(reason)

    return look_up_all(names, look_up)


def _pool(scheme: str, host: str) -> urllib3.PoolManager:
    """Use the proxy in HTTPS_PROXY, as the engines do."""
    proxy = getproxies().get("https")
    if scheme != "https" or not proxy or proxy_bypass(host):
        return urllib3.PoolManager(maxsize=MAX_CONCURRENT_LOOKUPS)
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    # make_headers encodes the login as Latin-1, so this passes its bytes on unchanged.
    headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth, "latin-1")) if url.auth else {}
    return urllib3.ProxyManager(
        url._replace(auth=None).url, proxy_headers=headers, maxsize=MAX_CONCURRENT_LOOKUPS
    )


def _ask_engines(name: str) -> ImageRecord | None:
    if parse_image_name(name) is None:
        return None
    for engine, (arguments, path) in _ENGINES.items():
        if program := shutil.which(engine):
            with suppress(SetupError):
                answer = output_of(
                    [program, *arguments, name], timeout=_ENGINE_TIMEOUT_SECONDS, env=user_path_env()
                )
                image = parse_json(answer.encode())
                if isinstance(settings := value_at(image, *path), dict):
                    # Podman has the health check beside the other settings.
                    settings = {"Healthcheck": value_at(image, "Healthcheck")} | settings
                    return ImageRecord(IMAGE_FORMAT, name, parse_settings(settings), Source.ENGINE)
    return None
