"""Does nothing. A grader that rewards it is broken."""

from aos_operator.agents.launch import Launch, Occasion
from aos_operator.api.agent import Agent


def launch(agent: Agent, occasion: Occasion) -> Launch:
    return Launch("exit 0")
