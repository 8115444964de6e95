"""BenchmarkRun's spec: one agent measured on one suite, alone and in streams."""

from typing import Annotated, Any

from pydantic import Field, StrictBool, StrictInt

from aos_operator.api.agent import Agent
from aos_operator.api.endpoint import Budget, Endpoint
from aos_operator.api.grading import EarlierRun, Grading
from aos_operator.api.model import Model, Rule
from aos_operator.api.names import Name
from aos_operator.api.network import Network
from aos_operator.api.pod import PodSettings
from aos_operator.api.suite import Globs, Image, SuiteSource
from aos_operator.api.units import Bytes, Cpu, Duration, parse_duration
from aos_operator.api.workload import ArrivalProcess, Workload
from aos_operator.stream.policies import DEFAULT_SLOTS, ExtraTool, PolicyKind
from aos_operator.stream.terms import MemoryOverrun, Sharing

MAX_WORKLOADS = 64
MAX_POLICIES = 16
# Tiers times policies. This keeps status under 300 KiB.
MAX_RESULTS = 320

MUTABLE_FIELDS = ("parallelism", "budget", "suspend", "cancel", "ttlAfterFinished")

# Only the API server sees a change, so offline it always holds.
_ONE_WAY = Rule(
    "a run that was cancelled cannot go on; see `aosctl retry`", "self || !oldSelf", lambda _: True
)
_TIME_TO_BE_SEEN = Rule(
    "must be at least 10s, so that whoever follows the run sees it end",
    "duration(self) >= duration('10s')",
    lambda text: parse_duration(text) >= 10,
)


class MachineSpec(Model):
    """The CPU and memory that a workload's tasks share."""

    cpu: Cpu | None = None
    """The machine's cores. Default: those of the suite's own workloads, else 4."""
    memory: Bytes | None = None
    """The machine's memory. Default: that of the suite's own workloads, else 8Gi."""
    storage: Bytes | None = None
    """What one sandbox may write to disk before its tasks end as OutOfDisk. Default: 20Gi or what
    its task asks for if that is more, which unlike a given size is not reserved on the node."""
    sharing: Sharing | None = None
    """Quota gives each task a pod of its own under one ResourceQuota, so tasks reserve the machine.
    Container runs them all in one pod, where they share files and contend for cores. Default:
    Container for a suite with workloads of its own, else Quota."""
    image: Image | None = None
    """The image of a Container machine, in isolated trials too. Default: the one image that the
    workload's tasks name."""
    memory_overrun: MemoryOverrun | None = None
    """Forfeit stops the trial at the first sample over the machine's memory, and grades what had
    finished. Kill leaves it to the kernel. Default: Forfeit for Container; Quota always uses Kill."""
    prewarmed_pods: Annotated[StrictInt, Field(ge=0, le=100)] | None = None
    """For Quota: how many pods a stream may start and set up for waiting tasks while its machine or its
    slots are full. They take room on the cluster, but no agent runs in them. Default: 4."""


class Policy(Model):
    """What decides when a waiting task starts."""

    kind: PolicyKind
    """Sequential runs one task at a time, Fixed up to slots, and Unbounded each as it is released. All
    take the oldest first, and on a Quota machine wait until it fits. Adaptive admits while the
    machine has room, as measured in a Container and as reserved under Quota. With Agent, one agent claims
    its tasks over MCP."""
    slots: Annotated[StrictInt, Field(ge=1, le=1000)] | None = None
    """Tasks at once, for Fixed. Default: 2."""
    name: Name | None = None
    """Unique in the run. Default: sequential, fixed-2, unbounded and so on."""
    prompt: Annotated[str, Field(min_length=1, max_length=32 * 1024)] | None = None
    """For Agent: text added to the prompt, which by itself suggests no strategy."""
    tools: Annotated[list[ExtraTool], Field(max_length=len(ExtraTool))] | None = None
    """For Agent: tools beyond AOS-Bench's five. Each makes the result less like the paper's."""
    use_isolated: StrictBool | None = None
    """For Adaptive in a Container: tell it each task's mean CPU and peak memory in this run's isolated
    trials. Its streams then follow those trials, and its default name is adaptive-informed."""

    rules = (
        Rule(
            "slots applies only to kind: Fixed",
            "!has(self.slots) || self.kind == 'Fixed'",
            lambda policy: policy.slots is None or policy.kind is PolicyKind.FIXED,
        ),
        Rule(
            "useIsolated applies only to kind: Adaptive",
            "!has(self.useIsolated) || self.kind == 'Adaptive'",
            lambda policy: policy.use_isolated is None or policy.kind is PolicyKind.ADAPTIVE,
        ),
        Rule(
            "prompt and tools apply only to kind: Agent",
            "!has(self.prompt) && !has(self.tools) || self.kind == 'Agent'",
            lambda policy: (
                (policy.prompt is None and policy.tools is None) or policy.kind is PolicyKind.AGENT
            ),
        ),
    )


class Isolated(Model):
    """The reference against which streams are compared: each task alone, once per attempt."""

    enabled: StrictBool = True
    """Without it there is a stream score but no delta."""
    time_limit: Duration = "90m"
    """The time limit of each isolated trial."""
    from_: Annotated[Name | None, Field(alias="from")] = None
    """A run in this namespace whose isolated trials to take in place of running them. It must have had
    the same agent, model, machine and tasks. If it has not ended, this run waits. What it lacks is run."""


class Scoring(Model):
    """What counts."""

    exclude: Globs = []
    """Globs of the ids of tasks that are run, and so load the machine, but are scored in neither setting."""


def _external_is_single(spec: Any) -> bool:
    workloads = spec.workloads or []
    if all(workload.arrivals.process is not ArrivalProcess.EXTERNAL for workload in workloads):
        return True
    return len(workloads) == len(spec.policies) == spec.attempts == 1


def _dollars_have_prices(spec: Any) -> bool:
    if spec.budget is None or spec.model is None or spec.model.prices is not None:
        return True
    return all(
        it is None or it.usd is None for it in (spec.budget, spec.budget.per_task, spec.budget.per_trial)
    )


class RunSpec(Model):
    """What to measure. Only parallelism, budget, suspend, cancel and ttlAfterFinished can change later."""

    suite: SuiteSource
    agent: Agent
    model: Endpoint | None = None
    budget: Budget | None = None
    machine: MachineSpec = MachineSpec()
    workloads: Annotated[list[Workload], Field(min_length=1, max_length=MAX_WORKLOADS)] | None = None
    """The streams to run. Default: the suite's own, else one, named default, with every task and Normal
    arrivals."""
    policies: Annotated[list[Policy], Field(max_length=MAX_POLICIES)] = [
        Policy(kind=PolicyKind.FIXED, slots=DEFAULT_SLOTS)
    ]
    """Each workload runs under each of these. An empty list means isolated trials only."""
    isolated: Isolated = Isolated()
    grading: Grading = Grading()
    scoring: Scoring = Scoring()
    network: Network = Network()
    pod: PodSettings | None = None
    keep_sandbox: Duration | None = None
    """How long to keep the pod of a trial in which a task did not pass, for kubectl exec. The pods of a
    Quota stream, or of a stream that is graded separately, are never kept. Only a run's last five stay,
    and none while one of its trials waits for room."""
    attempts: Annotated[StrictInt, Field(ge=1, le=100)] = 1
    """How many times each trial is run."""
    parallelism: Annotated[StrictInt, Field(ge=1, le=1000)] = 1
    """Trials at once. It can be changed while the run goes on."""
    retries: Annotated[StrictInt, Field(ge=0, le=10)] = 2
    """How often a trial, or a separate grader's pod, is started again after a fault of the infrastructure.
    An agent's own failure is never retried."""
    seed: Annotated[StrictInt, Field(ge=0, le=2**53 - 1)] = 0
    """Fixes the release times, the reference agent's pauses, the order of trials and the intervals' draws."""
    retry_of: EarlierRun | None = None
    """Keep every result of this run, and do only what has none. `aosctl retry` sets it."""
    suspend: StrictBool = False
    """Start no more trials. Those that are running finish."""
    cancel: Annotated[StrictBool, _ONE_WAY] = False
    """Stop the running trials and end the run. Finished results are kept. It cannot be taken back."""
    ttl_after_finished: Annotated[Duration, _TIME_TO_BE_SEEN] | None = None
    """Delete the run this long after it has ended. Its results stay in the store."""

    rules = (
        Rule(
            "nothing to run: give a policy, or set isolated.enabled to true",
            "size(self.policies) > 0 || self.isolated.enabled",
            lambda spec: spec.policies or spec.isolated.enabled,
        ),
        Rule(
            "process External needs exactly one workload, one policy and one attempt",
            "!has(self.workloads) || self.workloads.all(w, w.arrivals.process != 'External')"
            " || (size(self.workloads) == 1 && size(self.policies) == 1 && self.attempts == 1)",
            _external_is_single,
        ),
        Rule(
            "isolated.from needs isolated.enabled",
            "!has(self.isolated.from) || self.isolated.enabled",
            lambda spec: spec.isolated.from_ is None or spec.isolated.enabled,
        ),
        Rule(
            "budget needs a model",
            "!has(self.budget) || has(self.model)",
            lambda spec: spec.budget is None or spec.model is not None,
        ),
        Rule(
            "a budget in usd needs model.prices",
            "!has(self.budget) || !has(self.model) || has(self.model.prices)"
            " || !has(self.budget.usd) && !(has(self.budget.perTrial) && has(self.budget.perTrial.usd))"
            " && !(has(self.budget.perTask) && has(self.budget.perTask.usd))",
            _dollars_have_prices,
        ),
        Rule(
            "budget.perTask cannot be changed, since a task must have the same alone as in a stream",
            "has(self.budget) && has(self.budget.perTask)"
            " ? has(oldSelf.budget) && has(oldSelf.budget.perTask)"
            " && self.budget.perTask == oldSelf.budget.perTask"
            " : !(has(oldSelf.budget) && has(oldSelf.budget.perTask))",
            lambda _: True,
        ),
    )
