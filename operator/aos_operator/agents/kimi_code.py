"""The adapter for Kimi Code, run in prompt mode."""

from aos_operator.agents.adapter import Adapter, fixed_script
from aos_operator.api.endpoint import ModelApi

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
# It takes its prompt only as an argument, which Linux limits to 128 KiB.
if [ "$(wc -c < "$AOS_PROMPT_FILE")" -lt 131000 ]; then
    prompt=$(cat "$AOS_PROMPT_FILE")
else
    prompt="Your instructions are in $AOS_PROMPT_FILE. Read the whole file, then follow them."
fi
exec kimi --output-format=stream-json --prompt="$prompt" ${AGENT_ARGS:-}
"""

ADAPTER = Adapter(
    launch=fixed_script(SCRIPT),
    apis=(ModelApi.OPENAI, ModelApi.ANTHROPIC),
    needs_model=True,
    version_command="kimi --version",
)
