"""Which requests the gateway passes on, and the path and query with which each reaches the endpoint.

No other route is forwarded. The API key could do more there, such as reading files or starting jobs.
"""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, urlencode

from aos_operator.protocol.messages import ModelSettings

GEMINI = "Gemini"
GEMINI_STREAM = "streamGenerateContent"

_TURNS = ("chat/completions", "responses", "responses/compact", "messages")
_COUNTS = ("messages/count_tokens", "responses/input_tokens")
_GEMINI_TURNS = ("generateContent", GEMINI_STREAM)
_GEMINI_POSTS = (*_GEMINI_TURNS, "countTokens")
_GEMINI_MODEL = "model"
_GEMINI_PATH = re.compile(
    r"(?:v1(?:alpha|beta)?/)?models(?:/(?P<model>.+?)(?::(?P<action>[a-z]+[A-Z]\w+))?)?"
)


class UnknownRouteError(Exception):
    pass


def base_path(settings: ModelSettings) -> str:
    """Return what the API's official client expects at the end of its base URL."""
    return "/v1" if settings.api == "OpenAI" else ""


def find_route(settings: ModelSettings, method: str, path: str) -> tuple[str, str | None]:
    """Return the route of a path under the agent's URL, and the model if the path names one."""
    if settings.api != GEMINI:
        route = path.removeprefix("v1/")
        if route in {"POST": (*_TURNS, *_COUNTS), "GET": ("models",)}.get(method, ()):
            return route, None
        raise UnknownRouteError(f"only POST to {', '.join(_TURNS)} is passed on")
    if found := _GEMINI_PATH.fullmatch(path):
        if method == "POST" and found["action"] in _GEMINI_POSTS:
            return found["action"], found["model"]
        if method == "GET" and not found["action"]:
            return _GEMINI_MODEL if found["model"] else "models", found["model"]
    raise UnknownRouteError(f"only POST to models/NAME:{' or :'.join(_GEMINI_TURNS)} is passed on")


def is_run_model(settings: ModelSettings, name: str) -> bool:
    return name == settings.name or (settings.api == GEMINI and name == f"models/{settings.name}")


def upstream_path(settings: ModelSettings, route: str) -> str:
    """A path that names a model is built from the run's settings, never from the agent's text."""
    if settings.api != GEMINI or route == "models":
        return route
    return f"models/{quote(settings.name)}" + ("" if route == _GEMINI_MODEL else f":{route}")


def upstream_query(settings: ModelSettings, query: str) -> str:
    """Google's other parameters carry a key, choose who pays, or filter the usage out of the response."""
    if settings.api != GEMINI:
        return query
    given: Mapping[str, str] = dict(parse_qsl(query))
    wants_events = "sse" in (given.get("alt"), given.get("$alt"))
    paging = {name: given[name] for name in ("pageSize", "pageToken") if name in given}
    return urlencode(({"alt": "sse"} if wants_events else {}) | paging)
