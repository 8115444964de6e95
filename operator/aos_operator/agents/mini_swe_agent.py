"""The adapter for mini-swe-agent, run with its default configuration plus any YAML in AGENT_CONFIG."""

import shlex
from collections.abc import Sequence

from aos_operator.agents.adapter import Adapter
from aos_operator.agents.task_settings import script_with_settings
from aos_operator.api.endpoint import ModelApi
from aos_operator.suites.task import McpServer

# YAML rejects these characters, or reads them as white space. NUL is missing because sed's scripts cannot
# hold it: it is escaped afterwards, as the only control character left.
_NOT_LITERAL_IN_YAML = (
    *range(1, 10),
    *range(11, 32),
    *range(0x7F, 0xA0),
    0x2028,
    0x2029,
    0xFEFF,
    0xFFFE,
    0xFFFF,
)


def _sed_escape(code: int) -> str:
    """Return a format for printf that prints a line of sed, which replaces the character with its escape."""
    octal = "".join(f"\\{byte:03o}" for byte in chr(code).encode())
    return rf"s/{octal}/\\\\u{code:04x}/g\n"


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

set --
if [ -n "${AGENT_CONFIG:-}" ]; then
    printf '%s\n' "$AGENT_CONFIG" > "$home/user.yaml"
    set -- --config="$home/user.yaml"
fi
# As an argument, the task would be matched by `pkill -f` and limited to 128 KiB. mini reads none from its
# input, so it goes in the configuration, as a quoted string with one line for each of the prompt's.
printf '@ESCAPES@' > "$home/escapes.sed"
{
    printf 'run:\n  task: "\\\n'
    { cat "$AOS_PROMPT_FILE" "${AOS_MCP_SERVERS_FILE:-/dev/null}"; echo; } |
        LC_ALL=C sed -e 's/[\\"]/\\&/g' -f "$home/escapes.sed" \
        -e 's/[[:cntrl:]]/\\0/g; s/^ /\\ /; s/^/    /; $!s/$/\\n\\/; $s/$/"/'
} > "$home/task.yaml"
set -- "$@" --config="$home/task.yaml"
exec mini --yolo --exit-immediately --model="$provider/$AOS_MODEL_NAME" --output="$home/trajectory.json" \
    --config=mini --config=agent.cost_limit=0 --config=agent.step_limit=0 \
    --config="model.model_kwargs.api_base=$AOS_MODEL_URL" \
    --config="model.model_kwargs.api_key=\"$AOS_MODEL_KEY\"" "$@" ${AGENT_ARGS:-}
""".replace("@ESCAPES@", "".join(map(_sed_escape, _NOT_LITERAL_IN_YAML)))

# mini has no --version option, but prints its version whenever it starts.
_VERSION = r"""
said=$(MSWEA_GLOBAL_CONFIG_DIR=$(mktemp -d) MSWEA_SILENT_STARTUP= mini --help 2>&1)
echo "$said" | grep -oE 'mini-swe-agent version [0-9a-z.]*[0-9]' || { echo "$said"; exit 1; }
"""


def _describe_servers(servers: Sequence[McpServer]) -> str:
    """mini has no MCP client. As in Harbor, its prompt lists the servers, for the model's own commands."""
    lines = (
        f"- {it.name}, over {it.transport}: {shlex.join([it.command, *it.args]) if it.command else it.url}\n"
        for it in servers
    )
    return "\n\nYou can use these MCP servers for the task:\n" + "".join(lines)


ADAPTER = Adapter(
    launch=script_with_settings(SCRIPT, _describe_servers),
    apis=(ModelApi.OPENAI, ModelApi.ANTHROPIC),
    needs_model=True,
    why_cannot_manage="it has no MCP client, so it cannot call the dispatcher's tools",
    version_command=_VERSION,
    has_mcp_client=False,
    takes_skills=False,
)
