"""The adapter for mini-swe-agent, run with its default configuration plus any YAML in AGENT_CONFIG."""

from aos_operator.agents.adapter import Adapter, fixed_script
from aos_operator.api.endpoint import ModelApi

SCRIPT = r"""
set -euf
home=$(mktemp -d)
export MSWEA_GLOBAL_CONFIG_DIR="${MSWEA_GLOBAL_CONFIG_DIR:-$home}" MSWEA_CONFIGURED=true
# It would stop at a model whose price it does not know.
export MSWEA_COST_TRACKING="${MSWEA_COST_TRACKING:-ignore_errors}"
# LiteLLM would download these two tables.
export LITELLM_LOCAL_MODEL_COST_MAP="${LITELLM_LOCAL_MODEL_COST_MAP:-True}"
export LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="${LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS:-True}"
if [ "$AOS_MODEL_API" = Anthropic ]; then provider=anthropic; else provider=openai; fi

# Linux limits one argument to 128 KiB, and mini reads no task from its input.
if [ "$(wc -c < "$AOS_PROMPT_FILE")" -lt 131000 ]; then
    set -- --task="$(cat "$AOS_PROMPT_FILE")"
else
    { printf 'run:\n  task: |2-\n'; sed 's/^/    /' "$AOS_PROMPT_FILE"; } > "$home/task.yaml"
    set -- --config="$home/task.yaml"
fi
if [ -n "${AGENT_CONFIG:-}" ]; then
    printf '%s\n' "$AGENT_CONFIG" > "$home/user.yaml"
    set -- "$@" --config="$home/user.yaml"
fi
exec mini --yolo --exit-immediately --model="$provider/$AOS_MODEL_NAME" --output="$home/trajectory.json" \
    --config=mini --config=agent.cost_limit=0 --config=agent.step_limit=0 \
    --config="model.model_kwargs.api_base=$AOS_MODEL_URL" \
    --config="model.model_kwargs.api_key=\"$AOS_MODEL_KEY\"" "$@" ${AGENT_ARGS:-}
"""

# mini has no --version option, but prints its version whenever it starts.
_VERSION = r"""
said=$(MSWEA_GLOBAL_CONFIG_DIR=$(mktemp -d) MSWEA_SILENT_STARTUP= mini --help 2>&1)
echo "$said" | grep -oE 'mini-swe-agent version [0-9a-z.]*[0-9]' || { echo "$said"; exit 1; }
"""

ADAPTER = Adapter(
    launch=fixed_script(SCRIPT),
    apis=(ModelApi.OPENAI, ModelApi.ANTHROPIC),
    needs_model=True,
    why_cannot_manage="it has no MCP client, so it cannot call the dispatcher's tools",
    version_command=_VERSION,
)
