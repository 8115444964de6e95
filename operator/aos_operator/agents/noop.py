"""Does nothing. A grader that rewards it is broken."""

from aos_operator.agents.adapter import Adapter, always

ADAPTER = Adapter(always("exit 0"), cannot_manage="it calls no tools")
