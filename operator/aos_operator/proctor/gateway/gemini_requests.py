"""Finds what a request to Gemini's API asks of the provider: its models, its own tools, and files by URL.

Google reads each key in camelCase or snake_case, and one object in place of a list. As in provider_tools.py,
parts are read as `Raw` views.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Raw

from aos_operator.outbound.parsing import parse_json

# Any other tool counts as provider-run, so that a new one is rejected until it is listed here.
_CLIENT_TOOLS = ("functiondeclarations", "computeruse")
# These cost only the tokens that the response reports.
_TOOLS_WITHOUT_FEE = ("urlcontext", "codeexecution")
_HOLDERS = ("generatecontentrequest", "contents", "systeminstruction", "parts", "functionresponse")
_MAX_DEPTH = 10

_OBJECT, _LIST = msgspec.json.Decoder(dict[str, Raw]), msgspec.json.Decoder(list[Raw])


class AmbiguousRequestError(ValueError):
    """The provider might read the request differently from the gateway."""


class ProviderFeature(NamedTuple):
    name: str
    is_billed: bool = True


def named_models(body: bytes) -> Iterator[str]:
    """Yield each model that the body names. The path names one too."""
    for key, value in _fields(Raw(body.strip()), _MAX_DEPTH):
        inner = _fields(value, _MAX_DEPTH) if _plain(key) == "generatecontentrequest" else [(key, value)]
        yield from (str(parse_json(bytes(it))) for name, it in inner if _plain(name) == "model")


def provider_features(body: bytes) -> Iterator[ProviderFeature]:
    return _features(Raw(body.strip()), _MAX_DEPTH)


def _features(holder: Raw, depth: int) -> Iterator[ProviderFeature]:
    for key, value in _fields(holder, depth):
        if _plain(key) == "tools":
            for tool, _ in _fields(value, depth):
                if _plain(tool) not in _CLIENT_TOOLS:
                    yield ProviderFeature(f"the tool {tool}", _plain(tool) not in _TOOLS_WITHOUT_FEE)
        elif _plain(key) == "filedata":
            yield ProviderFeature("an image or file given by URL", is_billed=False)
        elif _plain(key) == "cachedcontent":
            yield ProviderFeature("cachedContent, which may hold tools,")
        elif _plain(key) in _HOLDERS:
            yield from _features(value, depth - 1)


def _plain(key: str) -> str:
    return key.replace("_", "").lower()


def _fields(value: Raw, depth: int) -> Iterator[tuple[str, Raw]]:
    """Yield the fields that are not null of an object, or of every object in a list."""
    if depth < 0:
        raise AmbiguousRequestError("the request is nested too deeply")
    first = bytes(memoryview(value)[:1])
    for item in _LIST.decode(value) if first == b"[" else ():
        yield from _fields(item, depth - 1)
    if first == b"{":
        fields = _OBJECT.decode(value)
        # The decoder keeps the last of two equal keys, where Google may merge them. That loses a comma.
        inside = sum(bytes(it).count(b",") for it in fields.values())
        if bytes(value).count(b",") > inside + max(0, len(fields) - 1):
            raise AmbiguousRequestError("an object in the request has the same key twice")
        yield from ((key, it) for key, it in fields.items() if it != Raw(b"null"))
