"""Detects tools that the model's provider runs or URLs that it fetches, such as web search.

They give an agent internet access that no NetworkPolicy can block, and some are billed. This module finds
them in requests, and counts their calls in responses.

A request's text can be 32 MiB, so its parts are read as `Raw` views and never copied.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw, Struct

from aos_operator.outbound.parsing import count_at, list_at, parse_json, text_at, value_at
from aos_operator.proctor.gateway.gemini_requests import ProviderFeature, provider_features
from aos_operator.proctor.gateway.routes import GEMINI
from aos_operator.protocol.messages import ModelSettings
from aos_operator.stream.text import one_line

# Types of output item in the Responses API that are not billed: the client runs them, or they are free.
_UNBILLED_CALLS = (
    *("function_call", "custom_tool_call", "local_shell_call", "apply_patch_call", "computer_call"),
    *("tool_search_call", "clock_call", "video_read_call", "video_metadata_call"),
)

# No API nests content more deeply than this.
_MAX_DEPTH = 8
_MAX_NAME_BYTES = 80

# Any other type of tool counts as provider-run, so that a new one is rejected until it is listed here.
_CLIENT_TOOLS = re.compile(
    "function|custom|namespace|local_shell|apply_patch|computer|computer_use_preview"
    r"|(bash|text_editor|computer|computer_toolset|browser_toolset|memory|wait)_\d{8}"
    # The provider may run these, but they only read the time or the request's own list of tools.
    r"|clock|tool_search|tool_search_tool_(regex|bm25)(_\d{8})?"
)
# OpenRouter's plugins that only reshape the request or the response.
_LOCAL_PLUGINS = ("response-healing", "context-compression")
_ABSENT = Raw(b"null")


@dataclass
class ProviderToolCalls:
    """Counts the calls of provider-run tools in one response.

    Calls are also counted as they start, because a stream that is cut short never reports its totals.
    """

    started: int = 0
    reported: int = 0

    @property
    def count(self) -> int:
        return max(self.started, self.reported)

    def read(self, body: Any) -> None:
        """Read a response or one event of it, in any API."""
        if text_at(body, "type") in ("response.output_item.added", "content_block_start"):
            self.started += _is_provider_call(value_at(body, "item") or value_at(body, "content_block"))
        for choice in list_at(body, "choices"):
            calls = list_at(value_at(choice, "delta") or value_at(choice, "message"), "tool_calls")
            # Moonshot's built-in functions, such as $web_search.
            self.started += sum(text_at(call, "function", "name").startswith("$") for call in calls)
        self.reported = max(self.reported, sum(map(_count_groundings, list_at(body, "candidates"))))
        response = value_at(body, "response") or body
        listed = sum(map(_is_provider_call, list_at(response, "output") or list_at(response, "content")))
        self.reported = max(self.reported, listed, _count_in_usage(value_at(response, "usage")))


def _is_provider_call(item: Any) -> bool:
    kind = text_at(item, "type")
    if kind in ("server_tool_use", "mcp_tool_use"):
        return not text_at(item, "name").startswith("tool_search_tool")
    if kind == "shell_call":
        return text_at(item, "environment", "type").startswith("container")
    return kind.startswith("openrouter:") or (kind.endswith("_call") and kind not in _UNBILLED_CALLS)


def _count_groundings(candidate: Any) -> int:
    """Gemini bills each distinct search, and a use of Maps, which lists none."""
    grounding = value_at(candidate, "groundingMetadata")
    searches = (it for key in ("webSearchQueries", "imageSearchQueries") for it in list_at(grounding, key))
    uses_maps = any(value_at(it, "maps") for it in list_at(grounding, "groundingChunks"))
    return len({str(it) for it in searches if it}) or int(uses_maps)


def _count_in_usage(usage: Any) -> int:
    if not usage:
        return 0
    # The first is Anthropic's and LiteLLM's. OpenRouter has used both.
    used = value_at(usage, "server_tool_use") or value_at(usage, "server_tool_use_details")
    return max(
        sum(count_at(used, name) or 0 for name in ("web_search_requests", "web_fetch_requests")),
        count_at(used, "tool_calls_executed") or 0,
        count_at(usage, "num_server_side_tools_used") or 0,  # xAI
    )


class _Part(Struct, gc=False):
    """The fields that matter in a request, or in any message, content block or tool within it."""

    type: Raw = _ABSENT
    # Fields of the request itself.
    model: Raw = _ABSENT
    models: Raw = _ABSENT
    messages: Raw = _ABSENT
    input: Raw = _ABSENT
    mcp_servers: Raw = _ABSENT
    plugins: Raw = _ABSENT
    web_search_options: Raw = _ABSENT
    search_parameters: Raw = _ABSENT
    enable_search: Raw = _ABSENT
    # Fields of tools, plugins and search options.
    name: Raw = _ABSENT
    tools: Raw = _ABSENT
    tool: Raw = _ABSENT
    definition: Raw = _ABSENT
    environment: Raw = _ABSENT
    execution: Raw = _ABSENT
    id: Raw = _ABSENT
    enabled: Raw = _ABSENT
    mode: Raw = _ABSENT
    # Fields of content blocks.
    content: Raw = _ABSENT
    output: Raw = _ABSENT
    source: Raw = _ABSENT
    file: Raw = _ABSENT
    file_data: Raw = _ABSENT
    file_url: Raw = _ABSENT
    image_url: Raw = _ABSENT
    audio_url: Raw = _ABSENT
    video_url: Raw = _ABSENT
    url: Raw = _ABSENT


_PART, _LIST = msgspec.json.Decoder(_Part), msgspec.json.Decoder(list[Raw])


def rejection_reason(body: bytes, settings: ModelSettings) -> str | None:
    """Return why the request must not be forwarded, or None. `body` must be a valid JSON object."""
    if settings.allows_provider_tools:
        return None
    is_gemini = settings.api == GEMINI
    for feature in provider_features(body) if is_gemini else _provider_features(_PART.decode(body)):
        name = one_line(feature.name, _MAX_NAME_BYTES)
        if not settings.has_internet:
            return (
                f"{name} is handled by the provider, outside the sandbox, and this task has no internet "
                "access; leave it out of the request, or allow the internet with network.mode: Public"
            )
        if feature.is_billed:
            return (
                f"{name} is run and billed by the provider, and this run has no price for it; "
                "leave it out of the request, or set model.prices.providerToolCall"
            )
    return None


def count_automatic_calls(body: bytes) -> int:
    """Count the tools that the provider runs for this request without the model calling them."""
    return sum(1 for _ in _automatic_tools(_PART.decode(body)))


def _provider_features(request: _Part) -> Iterator[ProviderFeature]:
    yield from map(ProviderFeature, _automatic_tools(request))
    if _items(request.mcp_servers):
        yield ProviderFeature("mcp_servers")
    yield from _provider_tools(request.tools, _MAX_DEPTH)
    for conversation in (request.messages, request.input):
        yield from _features_in_content(conversation, _MAX_DEPTH)


def _automatic_tools(request: _Part) -> Iterator[str]:
    if request.web_search_options != _ABSENT:
        yield "web_search_options"
    if any(_name(it.mode) != "off" for it in _parts(request.search_parameters)):  # xAI
        yield "search_parameters"
    if request.enable_search == Raw(b"true"):  # Alibaba
        yield "enable_search"
    for plugin in _parts(request.plugins):  # OpenRouter
        if _name(plugin.id) not in _LOCAL_PLUGINS and plugin.enabled != Raw(b"false"):
            yield f"the plugin {_name(plugin.id)}"
    if any(":online" in _name(it, limit=2048) for it in (request.model, *_items(request.models))):
        yield "the search of an :online model"


def _provider_tools(tools: Raw, depth: int) -> Iterator[ProviderFeature]:
    for tool in _parts(tools) if depth else ():
        if not _is_client_tool(tool):
            yield ProviderFeature(f"the tool {_name(tool.type) or 'without a type'}")
        yield from _provider_tools(tool.tools, depth - 1)


def _is_client_tool(tool: _Part) -> bool:
    match kind := _name(tool.type):
        case "":
            # A client's tool in Anthropic's API needs only a name. Gemini's built-in tools have neither.
            return tool.name != _ABSENT
        case "shell":
            return all(_name(it.type) == "local" for it in _parts(tool.environment))
        case "video_read":
            return _name(tool.execution) == "client"
        case _:
            return bool(_CLIENT_TOOLS.fullmatch(kind))


def _features_in_content(content: Raw, depth: int) -> Iterator[ProviderFeature]:
    """Search messages too, since they can add tools, or name an image or a file by a URL to be fetched."""
    for part in _parts(content) if depth else ():
        yield from _provider_tools(part.tools, depth)
        for added in _parts(part.tool):
            yield from _provider_tools(added.definition, depth)
        if _has_remote_media(part):
            yield ProviderFeature("an image or file given by URL", is_billed=False)
        for inner in (part.content, part.output, *(it.content for it in _parts(part.source))):
            yield from _features_in_content(inner, depth - 1)


def _has_remote_media(part: _Part) -> bool:
    media = (part.image_url, part.audio_url, part.video_url, part.file_url)
    urls = (*media, *(it.url for holder in (*media, part.source) for it in _parts(holder)))
    return any(_starts_with(it, b'"') and not _starts_with(it, b'"data:') for it in urls) or any(
        # file_data is base64, which has no colon. OpenRouter also takes a URL there.
        re.match(rb'"(?!data:)[^:]{0,64}(:|\\u)', memoryview(it.file_data))
        for it in _parts(part.file)
    )


def _starts_with(value: Raw, prefix: bytes) -> bool:
    return memoryview(value)[: len(prefix)] == prefix


def _items(value: Raw) -> list[Raw]:
    return _LIST.decode(value) if _starts_with(value, b"[") else []


def _parts(value: Raw) -> Iterator[_Part]:
    """Yield the value if it is an object, or the objects in it if it is a list."""
    if value is not _ABSENT:
        yield from (_PART.decode(it) for it in _items(value) or (value,) if _starts_with(it, b"{"))


def _name(value: Raw, limit: int = _MAX_NAME_BYTES) -> str:
    """Return a short string's text, "" for null, and otherwise a placeholder that matches no known name."""
    if value == _ABSENT:
        return ""
    if len(value) > limit or not _starts_with(value, b'"'):
        return "(unreadable)"
    return str(parse_json(bytes(value)))
