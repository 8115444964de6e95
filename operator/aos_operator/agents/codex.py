"""The adapter for Codex, run through `codex exec`. It supports only OpenAI's Responses API."""

import json
from collections.abc import Sequence

from aos_operator.agents.adapter import Adapter
from aos_operator.agents.task_settings import address_of, script_with_settings
from aos_operator.api.endpoint import ModelApi
from aos_operator.suites.task import McpServer, McpTransport

SCRIPT = r"""
set -euf
# Codex does not set up apply_patch in a home that is under /tmp.
mkdir -p /var/tmp
CODEX_HOME=$(mktemp -d /var/tmp/codex.XXXXXX)
export CODEX_HOME
# The gateway would refuse every request that lists a tool which the provider runs.
if [ "${AOS_PROVIDER_TOOLS:-}" != 1 ]; then
    printf '%s\n' 'web_search = "disabled"' 'features.image_generation = false' > "$CODEX_HOME/config.toml"
fi
cat >> "$CODEX_HOME/config.toml" <<END
model_provider = "aos"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
# Both fetch catalogues at start-up.
features.apps = false
features.plugins = false
# After a second it would begin without a task's MCP server, and on a busy machine one starts more slowly.
mcp_optional_startup_grace_ms = 60000

# The built-in provider would try a WebSocket first.
[model_providers.aos]
# Codex compacts on the server only for a provider named OpenAI or Azure.
name = "${AOS_MODEL_PROVIDER:-aos}"
base_url = "$AOS_MODEL_URL"
env_key = "AOS_MODEL_KEY"
wire_api = "responses"
END
if [ -n "${AOS_MCP_URL:-}" ]; then
    cat >> "$CODEX_HOME/config.toml" <<END

[mcp_servers.aos_pool]
url = "$AOS_MCP_URL"
required = true
startup_timeout_sec = 60
# A day, since todo_next is silent for as long as the model asks it to wait.
tool_timeout_sec = 86400
END
fi
if [ -n "${AOS_MCP_SERVERS_FILE:-}" ]; then cat "$AOS_MCP_SERVERS_FILE" >> "$CODEX_HOME/config.toml"; fi
# As in Harbor, what cannot be copied is left out.
if [ -d "${AOS_SKILLS_DIR:-}" ]; then
    mkdir "$CODEX_HOME/skills" && cp -R -- "$AOS_SKILLS_DIR/." "$CODEX_HOME/skills" || true
fi
exec codex exec --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check --json \
    --model="$AOS_MODEL_NAME" ${AGENT_ARGS:-} - < "$AOS_PROMPT_FILE"
"""


def _toml(value: str | list[str]) -> str:
    """TOML reads JSON's strings and lists, except for a bare DEL and for escaped surrogate pairs."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _servers_toml(servers: Sequence[McpServer]) -> str:
    return "".join(
        f"\n[mcp_servers.{_toml(server.name)}]\nstartup_timeout_sec = 60\n"
        + "".join(f"{key} = {_toml(value)}\n" for key, value in address_of(server).items())
        for server in servers
    )


ADAPTER = Adapter(
    launch=script_with_settings(SCRIPT, _servers_toml),
    apis=(ModelApi.OPENAI,),
    needs_model=True,
    routes=("responses",),
    version_command="codex --version",
    mcp_transports=(McpTransport.HTTP, McpTransport.STDIO),
    mcp_name_characters="A-Za-z0-9_-",
)
