"""Runs the user's shell text."""

from aos_operator.agents.launch import Launch, Occasion
from aos_operator.api.agent import Agent


def launch(agent: Agent, occasion: Occasion) -> Launch:
    assert agent.command is not None
    return Launch(agent.command)
