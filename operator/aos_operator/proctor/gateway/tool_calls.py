"""Counts the calls of provider-run tools in a response."""

from dataclasses import dataclass
from typing import Any

from aos_operator.outbound.parsing import count_at, list_at, text_at, value_at

# Items of the Responses API that the client runs, or that are free.
_UNBILLED_CALLS = (
    *("function_call", "custom_tool_call", "local_shell_call", "apply_patch_call", "computer_call"),
    *("tool_search_call", "clock_call", "video_read_call", "video_metadata_call"),
)


@dataclass
class ProviderToolCalls:
    """Calls are counted as they begin too, since a stream that is cut short never gives its totals."""

    begun: int = 0
    reported: int = 0

    @property
    def count(self) -> int:
        return max(self.begun, self.reported)

    def read(self, body: Any) -> None:
        """Reads a response or one event of it, in any of the three APIs."""
        if text_at(body, "type") in ("response.output_item.added", "content_block_start"):
            self.begun += _is_provider_call(value_at(body, "item") or value_at(body, "content_block"))
        for choice in list_at(body, "choices"):
            calls = list_at(value_at(choice, "delta") or value_at(choice, "message"), "tool_calls")
            # Moonshot's built-in functions, such as $web_search.
            self.begun += sum(text_at(call, "function", "name").startswith("$") for call in calls)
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
