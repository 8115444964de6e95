"""The adapter for `kind: noop`, which does nothing. A grader that rewards it is broken."""

from aos_operator.agents.adapter import Adapter
from aos_operator.agents.launch import Launch

ADAPTER = Adapter(lambda *_: Launch(""), why_cannot_manage="it calls no tools")
