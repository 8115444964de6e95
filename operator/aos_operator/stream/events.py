"""The events of a journal.

Every figure is derived from them, and their class and field names are a stored format: do not rename them.
"""

from typing import Annotated

from msgspec import Meta, Struct

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import (
    MAX_CLOCK_SECONDS,
    SANDBOX,
    ZERO_SIZE,
    CloseReason,
    Enforcement,
    Grade,
    Machine,
    Outcome,
    Setting,
    Size,
)

ClockTime = Annotated[float, Meta(ge=0, le=MAX_CLOCK_SECONDS)]
Reward = Annotated[float, Meta(ge=0, le=1)]

# The `Turn.error` of a request that the agent abandoned, and that the endpoint did not reject.
AGENT_LEFT = "the agent left before the answer was whole"


class Entry(
    Struct, frozen=True, kw_only=True, tag=True, tag_field="event", rename="camel", omit_defaults=True
):
    """The fields that every event has."""

    at: ClockTime  # seconds on the trial's clock; 0 before the clock starts
    pod: str = ""  # the pod that the entry is about, if any
    seq: int = 0  # its position in that pod's own journal, from 1; 0 if the operator wrote it


class Earlier(Struct, frozen=True, rename="camel", omit_defaults=True):
    """What a try carries over from the trial's earlier tries."""

    clock_origin: float | None = None  # Unix time at which the first running try's clock started
    faults: int = 0  # tries that count against spec.retries
    spend: Spend = Spend()
    reason: str = ""  # why the previous try was aborted
    message: str = ""


class Opened(Entry, frozen=True, kw_only=True):
    """The first line of every journal."""

    format: int
    run: str
    trial: str
    setting: Setting
    attempt: int
    retry: int
    agent: str
    suite_digest: str
    machine: Machine
    time_limit: float
    workload: str = ""
    tier: str = ""
    policy: PolicySettings | None = None
    model: str = ""
    prompt_digest: str = ""
    earlier: Earlier = Earlier()
    simulated: bool = False
    reused: str = ""  # if the trial was copied: the earlier run that ran it and paid for it


class Scheduled(Entry, frozen=True, kw_only=True):
    """A task will be released at `due`. No policy sees it before then."""

    task: str
    due: float
    reserves: Size = ZERO_SIZE  # its share of a Quota machine
    arrival: str = ""  # the TaskArrival's name, where a user made it
    expected: Size | None = None  # only from 0.1.0's useIsolated: its mean CPU and peak memory alone


class Sealed(Entry, frozen=True, kw_only=True):
    """The list of tasks is complete: the stream waits for none that is due after `last_due`."""

    last_due: float


class SandboxReady(Entry, frozen=True, kw_only=True):
    """The proctor can run commands in the sandbox."""

    readings: str  # where samples come from: cgroup-v1, cgroup-v2, cgroup-total, process or none
    is_gvisor: bool = False
    node_type: str = ""
    network: Enforcement = Enforcement.UNKNOWN
    # The operator adds these, from the pod.
    node: str = ""
    images: dict[str, str] = {}  # the digest of the sandbox's image and of an agent's bundle, by name


class Prepared(Entry, frozen=True, kw_only=True):
    """The agent is set up, and the model has answered."""

    agent_version: str = ""
    start_up: float | None = None  # in a Quota stream: seconds since the operator asked for the pod


class ClockStarted(Entry, frozen=True, kw_only=True):
    """The trial's clock read 0 at `unix_time`."""

    unix_time: float


class Released(Entry, frozen=True, kw_only=True):
    """The task arrived and joined the queue."""

    task: str


class Admitted(Entry, frozen=True, kw_only=True):
    """The policy gave the task a slot. Any start-up that is not yet done follows."""

    task: str
    reason: str = ""  # empty for a policy whose rule is simple enough to need none


class Held(Entry, frozen=True, kw_only=True):
    """The policy kept the oldest task waiting. It is journalled once per task and cause."""

    task: str
    reason: str


class Paused(Entry, frozen=True, kw_only=True):
    """The policy stopped a running task's processes, until `Resumed`."""

    task: str
    reason: str


class Resumed(Entry, frozen=True, kw_only=True):
    task: str
    reason: str


class Started(Entry, frozen=True, kw_only=True):
    """The agent began work on the task."""

    task: str


class ManagerStarted(Entry, frozen=True, kw_only=True):
    """The agent that manages the stream was started."""


class Delivered(Entry, frozen=True, kw_only=True):
    """The task was sent to the agent as a user's message."""

    task: str
    session: int  # from 1; an agent that has exited is replaced
    steered: bool = False  # it joined a turn that was running

    @property
    def reason(self) -> str:
        how = "steered into the running turn" if self.steered else "as the prompt of a new turn"
        return f"{how} of session {self.session}"


class Returned(Entry, frozen=True, kw_only=True):
    """A claimed task went back to the queue."""

    task: str


class Turn(Entry, frozen=True, kw_only=True):
    """One request to the model, journalled when it ended. Times are in seconds, and None means unknown."""

    route: str
    sent: float
    latency: float
    number: int = 0  # within its pod
    task: str = ""  # empty for an agent that manages the stream
    status: int | None = None
    error: str = ""
    endpoint_failed: bool = False  # the endpoint caused the error, and not the request
    out_of_credit: bool = False  # the endpoint failed it because the account cannot pay
    queued: float = 0.0  # seconds spent waiting on model.maxConcurrentRequests or the gateway's limits
    tool_time: float | None = None  # since the same agent's last turn, if it had no other in flight
    time_to_first_token: float | None = None
    time_per_output_token: float | None = None
    input_tokens: int | None = None  # cached ones included
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    context_tokens: int | None = None  # input and output
    provider_tool_calls: int = 0  # such as web searches; their price is part of usd
    request_bytes: int = 0
    usd: float | None = None
    estimated_tokens: int = 0  # estimated from the bodies' size if usage is missing; only for budgets
    estimated_usd: float = 0.0
    size: int = 0  # bytes of its stored request and response; 0 if they were not stored
    # Only for an agent that manages the stream, to tell its main conversation from those on the side.
    conversation: int = 0  # a checksum of the request's first user's message
    has_tools: bool = False

    @property
    def is_answered(self) -> bool:
        """Whether the turn counts as answered.

        An answer that the agent cut short counts, or disconnecting early would evade the turn budget.
        """
        is_accepted = self.status is not None and self.status < 300 and not self.endpoint_failed
        return is_accepted and self.error in ("", AGENT_LEFT)

    @property
    def spend(self) -> Spend:
        return Spend(
            turns=int(self.is_answered),
            turns_without_usage=int(self.is_answered and self.context_tokens is None),
            input_tokens=self.input_tokens or 0,
            cached_tokens=self.cached_tokens or 0,
            output_tokens=self.output_tokens or 0,
            usd=self.usd or 0.0,
            queued_seconds=self.queued,
            estimated_tokens=self.estimated_tokens,
            estimated_usd=self.estimated_usd,
            provider_tool_calls=self.provider_tool_calls,
        )


class RequestRefused(Entry, frozen=True, kw_only=True):
    """The gateway rejected an agent's request, and sent nothing to the endpoint."""

    task: str
    status: int
    message: str


class RequestDelayed(Entry, frozen=True, kw_only=True):
    """A request waited on the gateway's limits, and has no Turn in which to record the wait."""

    task: str
    queued: float


class Sampled(Entry, frozen=True, kw_only=True):
    """One reading of a sandbox's cgroup, or the sum over the containers of a pod."""

    cpu_seconds: float  # since the sandbox started
    memory_bytes: Annotated[int, Meta(ge=0, le=2**62)]  # anonymous and shared memory
    oom_kills: int = 0  # processes killed for memory since the sandbox started
    killed_in: tuple[str, ...] = ()  # on a Pod machine: the tasks that lost a process since the last sample
    starved_seconds: float = 0.0  # lost so far because the node withheld CPU that was within the limit


class UsageMeasured(Entry, frozen=True, kw_only=True):
    """What a task's own containers used, its services included, until its pod's agents had all stopped."""

    task: str
    cpu_seconds: float
    peak_memory_bytes: int


class Ended(Entry, frozen=True, kw_only=True):
    """Work on the task is over, or will never begin. Grading follows if the task had started."""

    task: str
    outcome: Outcome
    message: str
    exit_code: int | None = None


class Closed(Entry, frozen=True, kw_only=True):
    """The stream stopped taking work."""

    reason: CloseReason


def name_for_step(name: str, step: int) -> str:
    """Adds the step's number to a stored file's name, except for the first step. `step` counts from 0."""
    return f"{name}.{step + 1}" if step else name


class OutputKept(Entry, frozen=True, kw_only=True):
    """A command's output was stored. `dropped` bytes of it were over the limit."""

    task: str  # empty for an agent that manages the stream, or a hook that is no one task's
    # "agent", "grader" or "grader-in-place", with the step's number from `name_for_step`, or a failed hook's
    # name from hooks.py.
    source: str
    size: int
    dropped: int = 0


class ArtifactsKept(Entry, frozen=True, kw_only=True):
    """A tar archive of the files that the agent left at the task's declared paths was stored."""

    task: str
    step: int = 0
    digest: str
    size: int
    files: int
    workdir: str  # the folder against which relative paths were resolved
    note: str = ""  # a collect hook that failed, or links that were dropped


class GradingStarted(Entry, frozen=True, kw_only=True):
    task: str


class CheckResult(Struct, frozen=True, rename="camel", omit_defaults=True):
    name: str
    kind: str
    score: float | None  # from 0 to 1; None if the check could not be made
    weight: float
    message: str
    gate: bool = False


class StepResult(Struct, frozen=True, rename="camel", omit_defaults=True):
    name: str
    reward: float | None
    message: str


class Graded(Entry, frozen=True, kw_only=True):
    """The task has its result. `reward` is None if the grader gave none."""

    task: str
    grade: Grade
    reward: Reward | None
    message: str = ""
    exit_code: int | None = None
    rewards: dict[str, float] = {}  # every value of a reward file that has several keys
    checks: tuple[CheckResult, ...] = ()
    steps: tuple[StepResult, ...] = ()  # of a task that has several
    outcome: Outcome | None = None  # replaces the task's own when its finished work was destroyed
    excused: bool = False  # a GraderError that the agent cannot have caused, such as a judge's outage
    out_of_credit: bool = False  # the judge failed because its account cannot pay
    judge_spend: Spend = Spend()
    unconfirmed: bool = False  # the agent could have swayed the grader, and grading.pristine is Never
    # A better grade from the agent's own sandbox. It counts only if the task's control needs that place too.
    in_place: "Graded | None" = None


class ControlGraded(Entry, frozen=True, kw_only=True):
    """The task's reference solution was graded, after a GraderError or a grade that was better in place."""

    task: str
    failure: str = ""  # why the reference solution got no grade either; empty if the grader works
    needs_in_place: bool = False  # it too did better in its own sandbox than in a pristine container
    judge_spend: Spend = Spend()


class LeftOut(Entry, frozen=True, kw_only=True):
    """The task is excluded from scoring, because of a fault that is not the agent's. This is final."""

    task: str
    reason: str
    message: str
    permanent: bool = False  # another try would meet the same fault


class PodDiscarded(Entry, frozen=True, kw_only=True):
    """A Quota stream deleted the task's pod before its agent had started. The task may get another."""

    task: str
    failure: str = ""  # empty if a pre-warmed pod was deleted only to free capacity


class SandboxLost(Entry, frozen=True, kw_only=True):
    """The proctor lost its sandbox. The operator decides whose fault that is, from the pod's status."""

    message: str
    exited: bool = False
    grading: bool = False
    container: str = SANDBOX
    node_short_of_memory: bool = False  # it had less free at the last sample than the sandbox could take
    is_partial: bool = False  # the container was one task's or a service's, and the proctor carries on


class PristineRequested(Entry, frozen=True, kw_only=True):
    """The proctor asks the operator to add a container of the sandbox's image to the pod, for graders."""

    container: str
    token: str  # with which its supervisor connects, once
    original: str = SANDBOX  # the container that it is to be like
    loss: SandboxLost | None = None  # if the sandbox is gone, and only its saved files are left to grade


class Interrupted(Entry, frozen=True, kw_only=True):
    """The proctor stopped for a cause that is not the agent's."""

    cause: str
    message: str


class PodFinished(Entry, frozen=True, kw_only=True):
    """Every task in the pod has its result."""


class Vacated(Entry, frozen=True, kw_only=True):
    """The task's pod has finished, and its share of the machine is free."""

    task: str


class Finished(Entry, frozen=True, kw_only=True):
    """The last line of a try that completed, and whose results count."""

    line: int = 0  # its own line number, which reveals a lost line; 0 if the writer did not number it


class Aborted(Entry, frozen=True, kw_only=True):
    """The last line of an invalid try. Nothing in it counts, and another try follows unless it is `final`."""

    reason: str
    message: str
    final: bool


Event = (
    Opened
    | Scheduled
    | Sealed
    | SandboxReady
    | Prepared
    | ClockStarted
    | Released
    | Admitted
    | Held
    | Paused
    | Resumed
    | Started
    | ManagerStarted
    | Delivered
    | Returned
    | Turn
    | RequestRefused
    | RequestDelayed
    | Sampled
    | UsageMeasured
    | Ended
    | Closed
    | OutputKept
    | ArtifactsKept
    | GradingStarted
    | Graded
    | ControlGraded
    | LeftOut
    | PodDiscarded
    | SandboxLost
    | PristineRequested
    | Interrupted
    | PodFinished
    | Vacated
    | Finished
    | Aborted
)
