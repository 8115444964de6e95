"""How much of the public network a pod gets. The model, the judge and network.allow come on top."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

from aos_operator.api.network import NetworkMode
from aos_operator.suites.task import Network, Task

# Each is looked up every minute, and is a rule of a NetworkPolicy.
MAX_HOSTS = 64


class EgressScope(NamedTuple):
    is_public: bool
    hosts: frozenset[str] = frozenset()

    def __or__(self, other: "EgressScope") -> "EgressScope":
        hosts = self.hosts | other.hosts
        return (
            PUBLIC
            if self.is_public or other.is_public or len(hosts) > MAX_HOSTS
            else EgressScope(False, hosts)
        )


PUBLIC, CLOSED = EgressScope(True), EgressScope(False)


def agent_egress(mode: NetworkMode, tasks: Iterable[Task]) -> EgressScope:
    """A policy holds for a pod's whole life, so it is the widest that any task needs at any time."""
    return _widest(mode, (limit for task in tasks for limit in _agent_pod_limits(task)))


def grader_egress(mode: NetworkMode, task: Task) -> EgressScope:
    return _widest(mode, _grader_pod_limits(task))


def exceeds_own_limit(task: Task, agents: EgressScope, graders: EgressScope) -> bool:
    def exceeds(reach: EgressScope, limits: Iterable[Network | None]) -> bool:
        return any(it and (reach.is_public or not reach.hosts <= set(it.hosts)) for it in limits)

    is_separate = task.is_graded_separately
    return exceeds(agents, _agent_pod_limits(task)) or (
        is_separate and exceeds(graders, _grader_pod_limits(task))
    )


def _agent_pod_limits(task: Task) -> Iterator[Network | None]:
    yield task.environment.network
    for step in task.steps:
        yield step.network
        if not task.is_graded_separately and not step.grader.checks:
            yield step.grader.network


def _grader_pod_limits(task: Task) -> Iterator[Network | None]:
    yield (task.grader_environment or task.environment).network
    yield from (step.grader.network for step in task.steps if not step.grader.checks)


def _widest(mode: NetworkMode, limits: Iterable[Network | None]) -> EgressScope:
    return reduce(EgressScope.__or__, map(_reach, limits), CLOSED) if mode is NetworkMode.PUBLIC else CLOSED


def _reach(limit: Network | None) -> EgressScope:
    # A NetworkPolicy knows addresses, and a wildcard has none.
    if limit is None or any("*" in host for host in limit.hosts):
        return PUBLIC
    return EgressScope(False, frozenset(limit.hosts))
