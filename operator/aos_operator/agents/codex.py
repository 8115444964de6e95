"""The adapter for Codex, run through `codex exec`. It supports only OpenAI's Responses API."""

from aos_operator.agents.adapter import Adapter, fixed_script
from aos_operator.api.endpoint import ModelApi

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
exec codex exec --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check --json \
    --model="$AOS_MODEL_NAME" ${AGENT_ARGS:-} - < "$AOS_PROMPT_FILE"
"""

ADAPTER = Adapter(
    launch=fixed_script(SCRIPT),
    apis=(ModelApi.OPENAI,),
    needs_model=True,
    routes=("responses",),
    version_command="codex --version",
)
