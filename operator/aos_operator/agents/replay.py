"""The adapter for `kind: replay`. The proctor sends the recorded requests itself, so nothing is launched."""

from aos_operator.agents.adapter import Adapter
from aos_operator.agents.launch import Launch
from aos_operator.api.endpoint import ModelApi

ADAPTER = Adapter(lambda *_: Launch(""), apis=(ModelApi.OPENAI,), needs_model=True)
