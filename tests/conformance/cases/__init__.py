"""Every conformance task, in the order of the table."""

from tests.conformance.cases import artifacts, commands, entrypoints, folders, processes, rewards, steps

CASES = [
    case
    for module in (commands, entrypoints, folders, processes, rewards, steps, artifacts)
    for case in module.CASES
]
