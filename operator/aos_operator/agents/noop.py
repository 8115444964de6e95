"""The adapter for `kind: noop`, which does nothing. A grader that rewards it is broken."""

from aos_operator.agents.adapter import Adapter, fixed_script

ADAPTER = Adapter(fixed_script(""), why_cannot_manage="it calls no tools")
