"""Which file serves which agent.kind."""

from aos_operator.agents import claude_code, codex, command, kimi_code, mini_swe_agent, noop, reference
from aos_operator.agents.adapter import Adapter
from aos_operator.api.agent import AgentKind

ADAPTERS: dict[AgentKind, Adapter] = {
    AgentKind.REFERENCE: reference.ADAPTER,
    AgentKind.NOOP: noop.ADAPTER,
    AgentKind.COMMAND: command.ADAPTER,
    AgentKind.CLAUDE_CODE: claude_code.ADAPTER,
    AgentKind.CODEX: codex.ADAPTER,
    AgentKind.MINI_SWE_AGENT: mini_swe_agent.ADAPTER,
    AgentKind.KIMI_CODE: kimi_code.ADAPTER,
}
