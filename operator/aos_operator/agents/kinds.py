"""Which file serves which agent.kind."""

from collections.abc import Callable

from aos_operator.agents import command, noop, reference
from aos_operator.agents.launch import Launch, Occasion
from aos_operator.api.agent import Agent, AgentKind

_LAUNCHERS: dict[AgentKind, Callable[[Agent, Occasion], Launch]] = {
    AgentKind.REFERENCE: reference.launch,
    AgentKind.NOOP: noop.launch,
    AgentKind.COMMAND: command.launch,
}


def launch_for(agent: Agent, occasion: Occasion) -> Launch:
    return _LAUNCHERS[agent.kind](agent, occasion)
