"""The adapter for Kimi Code, run in prompt mode."""

import json
from collections.abc import Sequence

from aos_operator.agents.adapter import Adapter
from aos_operator.agents.task_settings import address_of, script_with_settings
from aos_operator.api.endpoint import ModelApi
from aos_operator.suites.task import McpServer, McpTransport

SCRIPT = r"""
set -euf
KIMI_CODE_HOME=$(mktemp -d)
export KIMI_CODE_HOME
if [ "$AOS_MODEL_API" = Anthropic ]; then provider=anthropic; else provider=openai; fi
export KIMI_MODEL_PROVIDER_TYPE="${KIMI_MODEL_PROVIDER_TYPE:-$provider}" KIMI_MODEL_NAME="$AOS_MODEL_NAME"
export KIMI_MODEL_BASE_URL="$AOS_MODEL_URL" KIMI_MODEL_API_KEY="$AOS_MODEL_KEY"
export KIMI_DISABLE_TELEMETRY="${KIMI_DISABLE_TELEMETRY:-1}"
export KIMI_CODE_NO_AUTO_UPDATE="${KIMI_CODE_NO_AUTO_UPDATE:-1}"
export KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START="${KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START:-0}"

if [ -n "${AOS_MCP_URL:-}" ]; then
    # A day, since todo_next is silent for as long as the model asks it to wait.
    export KIMI_MCP_TOOL_TIMEOUT_MS="${KIMI_MCP_TOOL_TIMEOUT_MS:-86400000}"
    printf '{"mcpServers": {"aos_pool": {"url": "%s"}}}' "$AOS_MCP_URL" > "$KIMI_CODE_HOME/mcp.json"
fi
if [ -n "${AOS_MCP_SERVERS_FILE:-}" ]; then cat "$AOS_MCP_SERVERS_FILE" > "$KIMI_CODE_HOME/mcp.json"; fi
set --
if [ -n "${AOS_SKILLS_DIR:-}" ]; then set -- --skills-dir="$AOS_SKILLS_DIR"; fi
# It takes its prompt only as an argument, where `pkill -f` would match it and Linux allows 128 KiB.
# So Node adds that argument after it has started, and hides how from the agent's own commands.
cat > "$KIMI_CODE_HOME/prompt.cjs" <<'END'
const { env, argv } = process;
if (env.AOS_NODE_OPTIONS !== undefined) {
    argv.splice(2, 0, "--prompt=" + require("fs").readFileSync(env.AOS_PROMPT_FILE, "utf8"));
    if (env.AOS_NODE_OPTIONS) env.NODE_OPTIONS = env.AOS_NODE_OPTIONS;
    else delete env.NODE_OPTIONS;
    delete env.AOS_NODE_OPTIONS;
}
END
export AOS_NODE_OPTIONS="${NODE_OPTIONS:-}"
export NODE_OPTIONS="--require \"$KIMI_CODE_HOME/prompt.cjs\" $AOS_NODE_OPTIONS"
exec kimi "$@" --output-format=stream-json ${AGENT_ARGS:-}
"""


def _servers_json(servers: Sequence[McpServer]) -> str:
    entries = {
        it.name: address_of(it) | ({"transport": "sse"} if it.transport is McpTransport.SSE else {})
        for it in servers
    }
    return json.dumps({"mcpServers": entries})


ADAPTER = Adapter(
    launch=script_with_settings(SCRIPT, _servers_json),
    apis=(ModelApi.OPENAI, ModelApi.ANTHROPIC),
    needs_model=True,
    version_command="kimi --version",
)
