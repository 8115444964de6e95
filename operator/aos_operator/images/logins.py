"""Finds the user's login for a registry, where `docker login`, `podman login` or `buildah login` left it."""

import base64
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from aos_operator.api.image_names import DEFAULT_REGISTRY
from aos_operator.outbound.parsing import parse_json, text_at, value_at
from aos_operator.registry.repository import Login

_HELPER_TIMEOUT_SECONDS = 10
_MAX_FILE_BYTES = 2**20
_DOCKER_HUB_KEY = "https://index.docker.io/v1/"
_TOKEN_USERNAME = "<token>"
_HELPER_NAME = re.compile(r"[\w.-]+")


def find_login(registry: str) -> Login | None:
    """A file or a helper that fails counts as having no login."""
    keys = [_DOCKER_HUB_KEY, registry] if registry == DEFAULT_REGISTRY else [registry, f"https://{registry}"]
    return next(filter(None, (_login_in(_read(file), keys) for file in _login_files())), None)


def _login_files() -> list[Path]:
    environment, home = os.environ, Path.home()
    folders = (environment.get("XDG_RUNTIME_DIR"), environment.get("XDG_CONFIG_HOME") or home / ".config")
    files = [
        environment.get("REGISTRY_AUTH_FILE"),
        Path(environment.get("DOCKER_CONFIG") or home / ".docker", "config.json"),
        *(Path(folder, "containers/auth.json") for folder in folders if folder),
    ]
    return [Path(file) for file in files if file]


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return parse_json(file.read(_MAX_FILE_BYTES))
    except OSError:
        return None


def _login_in(settings: Any, keys: list[str]) -> Login | None:
    for key in keys:
        helper = text_at(settings, "credHelpers", key) or text_at(settings, "credsStore")
        if login := _ask_helper(helper, key) or _stored_login(value_at(settings, "auths", key)):
            return login
    return None


def _stored_login(entry: Any) -> Login | None:
    if token := text_at(entry, "identitytoken"):
        return Login(None, token)
    try:
        username, _, secret = base64.b64decode(text_at(entry, "auth")).decode().partition(":")
    except ValueError:
        return None
    return Login(username, secret) if secret else None


def _ask_helper(helper: str, key: str) -> Login | None:
    if not _HELPER_NAME.fullmatch(helper):
        return None
    command = [f"docker-credential-{helper}", "get"]
    try:
        done = subprocess.run(
            command, input=key.encode(), capture_output=True, timeout=_HELPER_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    answer = parse_json(done.stdout)
    username, secret = text_at(answer, "Username"), text_at(answer, "Secret")
    return Login(None if username == _TOKEN_USERNAME else username, secret) if secret else None
