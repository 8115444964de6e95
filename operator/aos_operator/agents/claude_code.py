"""The adapter for Claude Code, run in print mode."""

from collections.abc import Sequence

from aos_operator.agents.adapter import Adapter
from aos_operator.agents.task_settings import mcp_json, script_with_settings
from aos_operator.api.endpoint import ModelApi
from aos_operator.suites.task import DESKTOP_PROGRAM, McpServer

SCRIPT = r"""
set -euf
home=$(mktemp -d)
export CLAUDE_CONFIG_DIR="${CLAUDE_CONFIG_DIR:-$home}"
export ANTHROPIC_BASE_URL="$AOS_MODEL_URL" ANTHROPIC_API_KEY="$AOS_MODEL_KEY"
# The gateway serves one model, whichever alias asks.
for alias in ANTHROPIC_MODEL ANTHROPIC_SMALL_FAST_MODEL CLAUDE_CODE_SUBAGENT_MODEL \
    ANTHROPIC_DEFAULT_FABLE_MODEL ANTHROPIC_DEFAULT_OPUS_MODEL \
    ANTHROPIC_DEFAULT_SONNET_MODEL ANTHROPIC_DEFAULT_HAIKU_MODEL; do
    export "$alias=$AOS_MODEL_NAME"
done
# Without this it refuses to skip its permission prompts as root.
export IS_SANDBOX="${IS_SANDBOX:-1}"
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="${CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC:-1}"
export DISABLE_TELEMETRY="${DISABLE_TELEMETRY:-1}" DISABLE_AUTOUPDATER="${DISABLE_AUTOUPDATER:-1}"

# It looks for skills only in its own folder, so those that the image has in the usual one are copied too.
# As in Harbor, what cannot be copied is left out.
for skills in "${HOME:-}/.claude/skills" "${AOS_SKILLS_DIR:-}"; do
    if [ -d "$skills" ]; then
        mkdir -p "$CLAUDE_CONFIG_DIR/skills" && cp -R -- "$skills/." "$CLAUDE_CONFIG_DIR/skills" || true
    fi
done

set --
if [ -n "${AOS_MCP_SERVERS_FILE:-}" ]; then set -- --mcp-config "$AOS_MCP_SERVERS_FILE"; fi
if [ -n "${AOS_MCP_URL:-}" ]; then
    # A day, since todo_next is silent for as long as the model asks it to wait.
    export MCP_TOOL_TIMEOUT="${MCP_TOOL_TIMEOUT:-86400000}"
    export CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT="${CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT:-86400000}"
    # Without alwaysLoad the model is shown only the tools' names, and must search for the rest.
    printf '{"mcpServers": {"aos_pool": {"type": "http", "url": "%s", "alwaysLoad": true}}}' \
        "$AOS_MCP_URL" > "$home/mcp.json"
    set -- --mcp-config "$home/mcp.json"
fi
# WebSearch is run by the provider. WebFetch runs in the sandbox, where the network's rules hold.
if [ "${AOS_PROVIDER_TOOLS:-}" != 1 ]; then set -- "$@" --disallowedTools=WebSearch; fi
exec claude "$@" --print --verbose --output-format=stream-json --permission-mode=bypassPermissions \
    ${AGENT_ARGS:-} < "$AOS_PROMPT_FILE"
"""


def _servers_json(servers: Sequence[McpServer]) -> str:
    """The model is shown a desktop's tools from the start, as it is the dispatcher's."""
    return mcp_json(servers, lambda it: {"alwaysLoad": True} if it.command == DESKTOP_PROGRAM else {})


ADAPTER = Adapter(
    launch=script_with_settings(SCRIPT, _servers_json),
    apis=(ModelApi.ANTHROPIC,),
    needs_model=True,
    version_command="claude --version",
)
