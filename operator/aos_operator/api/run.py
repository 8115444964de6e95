"""Defines the spec of a BenchmarkRun, which measures one agent on one suite, alone and in streams."""

from typing import Annotated, Any

from pydantic import Field, StrictBool, StrictInt

from aos_operator.api.agent import Agent, AgentKind
from aos_operator.api.endpoint import Budget, Endpoint
from aos_operator.api.grading import EarlierRun, Grading
from aos_operator.api.model import JsonObject, Model, Rule
from aos_operator.api.names import Name
from aos_operator.api.network import Network
from aos_operator.api.pod import PodSettings
from aos_operator.api.suite import Globs, Image, SuiteSource
from aos_operator.api.units import Bytes, Cpu, Duration, parse_duration
from aos_operator.api.workload import ArrivalProcess, Workload
from aos_operator.stream.policies import DEFAULT_SLOTS, Delivery, ExtraTool, PolicyKind
from aos_operator.stream.terms import MemoryOverrun, Sharing

MAX_WORKLOADS = 64
MAX_POLICIES = 16
MAX_SOURCE_CHARS = 64 * 1024
# An attempt with a delta has at least two trials, so a run reaches its limit on trials no later than this.
MAX_ATTEMPTS = 10_000
# The limit on rows in status.results, which has one per tier and policy. It keeps the status under 300 KiB.
MAX_RESULTS = 320

# These describe a run to its readers, and affect nothing that it does or that it is compared by.
DESCRIPTIVE_FIELDS = ("displayName", "notes")
MUTABLE_FIELDS = (*DESCRIPTIVE_FIELDS, "parallelism", "budget", "suspend", "cancel", "ttlAfterFinished")

# This rule compares the old value with the new, which only the API server can do. Offline it always passes.
_CANNOT_BE_UNSET = Rule(
    "a run that was cancelled cannot go on; see `aosctl retry`", "self || !oldSelf", lambda _: True
)
_AT_LEAST_TEN_SECONDS = Rule(
    "must be at least 10s, so that whoever follows the run sees it end",
    "duration(self) >= duration('10s')",
    lambda text: parse_duration(text) >= 10,
)


class MachineSpec(Model):
    """The CPU and memory that a workload's tasks share. In a replay they are its client's, and the default
    is 1 and 1Gi, or as much more memory as its conversations need at once."""

    cpu: Cpu | None = None
    """The machine's CPU, such as 2, 0.5 or 500m. The default is what the suite's own workloads ask for, or
    else 4."""
    memory: Bytes | None = None
    """The machine's memory. The default is what the suite's own workloads ask for, or else 8Gi."""
    storage: Bytes | None = None
    """How much one sandbox may write to disk before its tasks end as OutOfDisk. The default is 20Gi, or
    what the task asks for if that is more. The space is reserved on the node only if you set this field."""
    sharing: Sharing | None = None
    """How tasks share the machine. `Quota` gives each task its own pod under one ResourceQuota, so each
    task reserves part of the machine. `Pod` gives each task its own container in one pod, where they compete
    for cores and memory; it needs Kubernetes 1.34. `Container` runs all tasks in one container, where they
    also share files. The default is `Container` for a suite that defines its own workloads, and `Quota`
    otherwise."""
    image: Image | None = None
    """The image of a Container machine, which is also used in isolated trials. By default all of a
    workload's tasks must name the same image, and that image is used. On a Pod machine it is the image of
    the manager of policy `Agent`, and the default is the chart's sandbox image."""
    memory_overrun: MemoryOverrun | None = None
    """What happens when the tasks use more memory than the machine has. `Forfeit` stops the trial at the
    first sample over the limit, and grades the tasks that had finished. `Kill` leaves it to the kernel's OOM
    killer, which ends the whole container of the largest process. The default is `Forfeit`, but a Quota
    machine always uses `Kill`. Under `Forfeit` the real limit is 50% higher, and at least 256 MiB higher, and
    a kernel kill there also counts as an overrun."""
    prewarmed_pods: Annotated[StrictInt, Field(ge=0, le=100)] | None = None
    """How many pods a Quota stream may start and set up for waiting tasks while its machine or its slots are
    full. These pods use capacity on the cluster, but no agent runs in them. The default is 4. Raise it if
    tasks are shorter than their start-up. If any run's admitted task lacks cluster capacity for 3 s, all
    pre-warmed pods are deleted until it is scheduled."""


class Policy(Model):
    """A scheduling policy, which decides when a waiting task starts."""

    kind: PolicyKind
    """The kind of policy. `Sequential` runs one task at a time, `Fixed` runs up to `slots` tasks at once,
    and `Unbounded` starts each task as soon as it is released. These three start the oldest task first,
    and on a Quota machine they wait until it fits. `Adaptive` starts tasks while the machine has spare
    capacity, judged by reservations on a Quota machine and by measured use on the others. With
    `Agent`, one agent manages the stream and claims tasks over MCP. `Custom` asks your own `source`."""
    slots: Annotated[StrictInt, Field(ge=1, le=1000)] | None = None
    """How many tasks may run at once, for kind `Fixed`. The default is 2."""
    name: Name | None = None
    """The policy's name in results, which must be unique within the run. The default is derived from the
    kind, such as sequential, fixed-2 or unbounded."""
    prompt: Annotated[str, Field(min_length=1, max_length=32 * 1024)] | None = None
    """Text that is added to the managing agent's prompt, for kind `Agent`. The built-in prompt suggests no
    strategy."""
    tools: Annotated[list[ExtraTool], Field(max_length=len(ExtraTool))] | None = None
    """Tools that the managing agent gets in addition to AOS-Bench's five, for kind `Agent`. Each one makes
    the result less comparable with the paper's."""
    delivery: Delivery | None = None
    """How tasks reach the agent, for kind `Agent`. With `Dispatcher`, the default, it claims them over MCP.
    With `Messages`, each is sent to its one session as a user's message, and the policy's default name is
    agent-messages. That needs `sharing: Container` and an agent that speaks the Agent Client Protocol."""
    source: Annotated[str, Field(min_length=1, max_length=MAX_SOURCE_CHARS)] | None = None
    """Python that defines `pick(view)`, for kind `Custom`. It returns the id of a waiting task to start now,
    or None. The option `--policy FILE` fills it in. Results show it, so it must hold no secret."""
    params: JsonObject | None = None
    """What `source` finds in `view.params`: any JSON, up to 16 KiB. As Kubernetes stores it, 1.0 becomes 1,
    and a null field is left out."""
    image: Image | None = None
    """The image in which `source` runs, if it needs more than the standard library of Python 3.11. It must
    have `python3`, version 3.9 or later, which runs as user 65532. The simulator uses your own Python."""

    rules = (
        Rule(
            "kind: Custom needs source; write it here, or give a name and pass --policy NAME.py",
            "has(self.source) || self.kind != 'Custom'",
            lambda policy: policy.source is not None or policy.kind is not PolicyKind.CUSTOM,
        ),
        Rule(
            "source, params and image apply only to kind: Custom",
            "!has(self.source) && !has(self.params) && !has(self.image) || self.kind == 'Custom'",
            lambda it: (it.source, it.params, it.image) == (None, None, None) or it.kind is PolicyKind.CUSTOM,
        ),
        Rule(
            "slots applies only to kind: Fixed",
            "!has(self.slots) || self.kind == 'Fixed'",
            lambda policy: policy.slots is None or policy.kind is PolicyKind.FIXED,
        ),
        Rule(
            "delivery applies only to kind: Agent",
            "!has(self.delivery) || self.kind == 'Agent'",
            lambda policy: policy.delivery is None or policy.kind is PolicyKind.AGENT,
        ),
        Rule(
            "tools are the dispatcher's, and delivery: Messages has none",
            "!has(self.tools) || !has(self.delivery) || self.delivery != 'Messages'",
            lambda policy: policy.tools is None or policy.delivery is not Delivery.MESSAGES,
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
    """Settings for the isolated trials, which run each task alone once per attempt. They are the baseline
    with which streams are compared."""

    enabled: StrictBool = True
    """Whether to run isolated trials. Without them the run has a stream score but no delta."""
    time_limit: Duration = "90m"
    """The time limit of each isolated trial."""
    from_: Annotated[Name | None, Field(alias="from")] = None
    """Another run in this namespace whose isolated trials are reused instead of being run again. If it has
    not ended, this run waits for it. Any trials that it lacks are run. It may have been deleted, but this run
    fails if it does not exist within 30 s. The agent, model, machine, grading, network mode, limits and
    shared tasks must match, as must the `seed` if the agent has a `pause`."""


class Scoring(Model):
    """Which tasks count towards the scores."""

    exclude: Globs = []
    """Globs that match the ids of tasks to exclude from both the isolated and the stream scores. These
    tasks still run, so they still load the machine."""


def _external_has_one_stream(spec: Any) -> bool:
    workloads = spec.workloads or []
    if all(workload.arrivals.process is not ArrivalProcess.EXTERNAL for workload in workloads):
        return True
    return len(workloads) == len(spec.policies) == spec.attempts == 1


def _usd_budget_has_prices(spec: Any) -> bool:
    if spec.budget is None or spec.model is None or spec.model.prices is not None:
        return True
    return spec.budget.campaign_usd is None and all(
        it is None or it.usd is None for it in (spec.budget, spec.budget.per_task, spec.budget.per_trial)
    )


class RunSpec(Model):
    """What the run measures. After the run is created, only `displayName`, `notes`, `parallelism`,
    `budget`, `suspend`, `cancel` and `ttlAfterFinished` can be changed."""

    display_name: Annotated[str, Field(min_length=1, max_length=80)] | None = None
    """What reports and comparisons call the run, such as "Opus with the new prompt". The default is the
    run's name. It can be changed even after the run has ended."""
    notes: Annotated[str, Field(max_length=2000)] | None = None
    """Plain text for the readers of reports and comparisons, such as what the run was meant to find out. It
    can be changed even after the run has ended."""
    suite: SuiteSource
    agent: Agent
    model: Endpoint | None = None
    budget: Budget | None = None
    machine: MachineSpec = MachineSpec()
    workloads: Annotated[list[Workload], Field(min_length=1, max_length=MAX_WORKLOADS)] | None = None
    """The workloads to run as streams. The default is the suite's own workloads. If it has none, the
    default is one workload named default, with every task and Normal arrivals."""
    policies: Annotated[list[Policy], Field(max_length=MAX_POLICIES)] = [
        Policy(kind=PolicyKind.FIXED, slots=DEFAULT_SLOTS)
    ]
    """The scheduling policies to measure. Each workload runs under each policy. With an empty list, only
    isolated trials run."""
    isolated: Isolated = Isolated()
    grading: Grading = Grading()
    scoring: Scoring = Scoring()
    preflight: StrictBool | None = None
    """Whether to prove the tasks with their reference solutions before the first trial. A task that cannot
    be passed here is left out of both settings, and the run fails if that is more than half of them. The
    default is true in a run with a model. A retry or a regrade leaves out what the earlier run did."""
    network: Network = Network()
    pod: PodSettings | None = None
    keep_sandbox: Duration | None = None
    """How long to keep the pod of a trial in which a task did not pass, so that you can inspect it with
    `kubectl exec`. The pods of a Quota stream, or of a stream that is graded separately, are never kept. A
    run keeps only its last five pods, and keeps none while one of its trials is waiting for capacity."""
    attempts: Annotated[StrictInt, Field(ge=1, le=MAX_ATTEMPTS)] = 1
    """How many times each trial is repeated. `aosctl plan --pilot` says how many a question needs. A run may
    have 20,000 trials in all."""
    parallelism: Annotated[StrictInt, Field(ge=1, le=1000)] = 1
    """How many trials may run at once. It can be changed while the run is in progress."""
    retries: Annotated[StrictInt, Field(ge=0, le=10)] = 2
    """How many times a trial, or a separate grader's pod, is started again after an infrastructure fault.
    A failure of the agent itself is never retried."""
    seed: Annotated[StrictInt, Field(ge=0, le=2**53 - 1)] = 0
    """The random seed. It determines the release times, the reference agent's pauses, the order of trials
    and the resampling for confidence intervals."""
    retry_of: EarlierRun | None = None
    """An earlier run whose results are all reused, so that only the work without a result is run. `aosctl
    retry` sets this field."""
    suspend: StrictBool = False
    """If true, no more trials are started. Trials that are already running finish."""
    cancel: Annotated[StrictBool, _CANNOT_BE_UNSET] = False
    """If true, the running trials are stopped and the run ends. The results of finished trials remain.
    Cancelling cannot be undone."""
    ttl_after_finished: Annotated[Duration, _AT_LEAST_TEN_SECONDS] | None = None
    """How long after the run has ended its object is deleted. Its results remain in the store."""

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
            _external_has_one_stream,
        ),
        Rule(
            "isolated.from needs isolated.enabled",
            "!has(self.isolated.from) || self.isolated.enabled",
            lambda spec: spec.isolated.from_ is None or spec.isolated.enabled,
        ),
        Rule(
            "a replay's trials would slow each other at the server; remove parallelism, and set slots",
            "self.agent.kind != 'replay' || self.parallelism == 1",
            lambda spec: spec.agent.kind is not AgentKind.REPLAY or spec.parallelism == 1,
        ),
        Rule(
            "budget needs a model",
            "!has(self.budget) || has(self.model)",
            lambda spec: spec.budget is None or spec.model is not None,
        ),
        Rule(
            "a budget in usd needs model.prices",
            "!has(self.budget) || !has(self.model) || has(self.model.prices)"
            " || !has(self.budget.usd) && !has(self.budget.campaignUsd)"
            " && !(has(self.budget.perTrial) && has(self.budget.perTrial.usd))"
            " && !(has(self.budget.perTask) && has(self.budget.perTask.usd))",
            _usd_budget_has_prices,
        ),
        Rule(
            "a scripted model costs the campaign nothing, so remove budget.campaignUsd",
            "!has(self.model) || !has(self.model.scripted) || !has(self.budget)"
            " || !has(self.budget.campaignUsd)",
            lambda spec: (
                not (spec.model and spec.model.scripted and spec.budget) or spec.budget.campaign_usd is None
            ),
        ),
        Rule(
            "a scripted model's pretend cost would be added to the judge's real one; remove model.prices",
            "!has(self.model) || !has(self.model.scripted) || !has(self.model.prices) || !has(self.grading)"
            " || !has(self.grading.judge) || !has(self.grading.judge.prices)",
            lambda spec: (
                not (
                    spec.model
                    and spec.model.scripted
                    and spec.model.prices
                    and spec.grading.judge
                    and spec.grading.judge.prices
                )
            ),
        ),
        Rule(
            "budget.perTask cannot be changed, since a task must have the same alone as in a stream",
            "has(self.budget) && has(self.budget.perTask)"
            " ? has(oldSelf.budget) && has(oldSelf.budget.perTask)"
            " && self.budget.perTask == oldSelf.budget.perTask"
            " : !(has(oldSelf.budget) && has(oldSelf.budget.perTask))",
            lambda _: True,  # offline there is no old value to compare with
        ),
    )
