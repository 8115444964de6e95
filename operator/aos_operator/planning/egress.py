"""Works out which public hosts a pod may connect to, from the run's network mode and its tasks' own
limits.

The controller adds the model, the judge and `network.allow` to this when it writes the NetworkPolicy.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from ipaddress import ip_address
from typing import NamedTuple

from aos_operator.api.agent import AgentKind
from aos_operator.api.endpoint import ServedModel
from aos_operator.api.network import Destination, NetworkMode
from aos_operator.api.run import RunSpec
from aos_operator.outbound.route import host_and_port
from aos_operator.suites.task import Network, Task

# Each host is resolved every minute and becomes a NetworkPolicy rule. With more hosts, egress is public.
MAX_HOSTS = 64
ANYWHERE = "0.0.0.0/0"


class EgressScope(NamedTuple):
    """Either every public address, or only the listed hosts. `a | b` allows what either allows."""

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


def requires_enforcement(spec: RunSpec) -> bool:
    """Whether the run's pods start nothing until their policy is seen to be enforced."""
    stated = spec.network.require_enforcement
    return not spec.agent.kind.is_stand_in if stated is None else stated


def is_granted(spec: RunSpec, host: str, port: int) -> bool:
    """Whether the run's network.allow names the host, or it is a replay, which has no agent to keep out."""
    return spec.agent.kind is AgentKind.REPLAY or any(
        it.host == host and (not it.ports or port in it.ports) for it in spec.network.allow
    )


def served_models(spec: RunSpec) -> dict[str, ServedModel]:
    """Return the servers of the model and the judge, by the field that gives each one's URL."""
    models = {
        "spec.model.url": spec.model and spec.model.served,
        "spec.grading.judge.url": spec.grading.judge,
    }
    return {field: model for field, model in models.items() if model}


def endpoints_closed_to_agents(spec: RunSpec) -> Iterator[ServedModel]:
    """Yield the model and the judge, unless the run lets its agent use them directly."""
    for endpoint in served_models(spec).values():
        host, port = host_and_port(endpoint.url)
        if not (is_granted(spec, host, port) or _is_loopback(host)):
            yield endpoint


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def agent_egress(mode: NetworkMode, tasks: Iterable[Task]) -> EgressScope:
    """Return the widest scope that any task needs in any phase, because a pod has one policy for life."""
    return _widest(mode, (limit for task in tasks for limit in _agent_pod_limits(task)))


def grader_egress(mode: NetworkMode, task: Task) -> EgressScope:
    """Return the scope of the pod in which the task is graded separately."""
    return _widest(mode, _grader_pod_limits(task))


def exceeds_own_limit(task: Task, agent_scope: EgressScope, grader_scope: EgressScope) -> bool:
    """Whether the agent's or the grader's pod can reach more than the task asks for in some phase."""

    def exceeds(scope: EgressScope, limits: Iterable[Network | None]) -> bool:
        return any(it and (scope.is_public or not scope.hosts <= set(it.hosts)) for it in limits)

    is_separate = task.is_graded_separately
    return exceeds(agent_scope, _agent_pod_limits(task)) or (
        is_separate and exceeds(grader_scope, _grader_pod_limits(task))
    )


def ungranted_excess(task: Task, scope: EgressScope, allow: Iterable[Destination]) -> EgressScope:
    """Return what the task's agent could reach in `scope` that neither it nor `network.allow` asks for."""
    whole = [it for it in allow if not it.ports]
    limits = [step.network for step in task.steps if step.network]
    if not limits or any(it.cidr == ANYWHERE for it in whole):
        return CLOSED
    asked = frozenset.intersection(*(frozenset(it.hosts) for it in limits))
    return EgressScope(scope.is_public, scope.hosts - asked - {it.host for it in whole})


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
    return (
        reduce(EgressScope.__or__, map(_scope_of, limits), CLOSED) if mode is NetworkMode.PUBLIC else CLOSED
    )


def _scope_of(limit: Network | None) -> EgressScope:
    # A NetworkPolicy lists addresses, and a wildcard cannot be resolved to any.
    if limit is None or any("*" in host for host in limit.hosts):
        return PUBLIC
    return EgressScope(False, frozenset(limit.hosts))
