"""The entries of a journal. Every figure is derived from these, so their names are a stored format."""

from typing import Annotated

from msgspec import Meta, Struct

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import (
    MAX_CLOCK_SECONDS,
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

# The `Turn.error` of a request that the agent abandoned. The endpoint did not refuse it.
AGENT_LEFT = "the agent left before the answer was whole"


class Entry(
    Struct, frozen=True, kw_only=True, tag=True, tag_field="event", rename="camel", omit_defaults=True
):
    at: ClockTime  # seconds on the trial's clock; 0 before the clock starts
    pod: str = ""  # the pod that the entry is about, if any
    seq: int = 0  # its place in that pod's own journal; 0 if the operator wrote it


class Earlier(Struct, frozen=True, rename="camel", omit_defaults=True):
    """What a try inherits from those before it."""

    clock_origin: float | None = None  # of the first whose clock started
    faults: int = 0  # tries that count against spec.retries
    spend: Spend = Spend()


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
    reused: str = ""  # the earlier run in which its agent worked, and which paid for that


class Scheduled(Entry, frozen=True, kw_only=True):
    task: str
    due: float
    reserves: Size = ZERO_SIZE
    arrival: str = ""  # the TaskArrival's name, where a user made it
    expected: Size | None = None  # for a policy with useIsolated: its mean CPU and peak memory alone


class Sealed(Entry, frozen=True, kw_only=True):
    """The stream waits for no task that is due later than `last_due`."""

    last_due: float


class SandboxReady(Entry, frozen=True, kw_only=True):
    readings: str  # where samples come from: cgroup-v1, cgroup-v2 or none
    node: str
    node_type: str = ""
    network: Enforcement = Enforcement.UNKNOWN
    # The operator adds these, from the pod's status.
    images: dict[str, str] = {}  # the digest of the sandbox's image and of an agent's bundle, by name


class Prepared(Entry, frozen=True, kw_only=True):
    """The agent is set up, and the model has answered."""

    agent_version: str = ""
    start_up: float | None = None  # in a Quota stream: seconds since the operator asked for the pod


class ClockStarted(Entry, frozen=True, kw_only=True):
    unix_time: float


class Released(Entry, frozen=True, kw_only=True):
    task: str


class Admitted(Entry, frozen=True, kw_only=True):
    """The policy gave the task a slot. Any start-up that is not yet done follows."""

    task: str
    reason: str = ""  # given by a policy whose rule does not say it all


class Held(Entry, frozen=True, kw_only=True):
    """The policy kept the oldest task waiting, for a cause that it had not yet given for that task."""

    task: str
    reason: str


class Paused(Entry, frozen=True, kw_only=True):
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


class Returned(Entry, frozen=True, kw_only=True):
    """A claimed task went back to the queue."""

    task: str


class Turn(Entry, frozen=True, kw_only=True):
    """One request to the model, at the time when it ended. Times are seconds; what is unknown is absent."""

    route: str
    sent: float
    latency: float
    number: int = 0  # within its pod
    task: str = ""  # empty for an agent that manages the stream
    status: int | None = None
    error: str = ""
    endpoint_failed: bool = False  # the error is the endpoint's and not the request's
    out_of_credit: bool = False  # the endpoint failed it because the account cannot pay
    queued: float = 0.0  # behind model.maxConcurrentRequests or the gateway's own limits, before it was sent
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
    estimated_tokens: int = 0  # from its size, in place of missing usage, for budgets alone
    estimated_usd: float = 0.0
    size: int = 0  # of its kept bodies; 0 if they were not kept

    @property
    def is_answered(self) -> bool:
        """An answer that the agent cut short counts, or leaving early would evade the turn budget."""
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
    """The gateway answered an agent's request itself, and sent nothing to the endpoint."""

    task: str
    status: int
    message: str


class RequestDelayed(Entry, frozen=True, kw_only=True):
    """A request waited on the gateway's limits, and has no Turn that could say so."""

    task: str
    queued: float


class Sampled(Entry, frozen=True, kw_only=True):
    cpu_seconds: float  # since the sandbox started
    memory_bytes: Annotated[int, Meta(ge=0, le=2**62)]  # anonymous and shared


class Ended(Entry, frozen=True, kw_only=True):
    task: str
    outcome: Outcome
    message: str
    exit_code: int | None = None


class Closed(Entry, frozen=True, kw_only=True):
    reason: CloseReason


def name_for_step(name: str, step: int) -> str:
    """What is kept of the first step has the plain name. Steps are counted from 0."""
    return f"{name}.{step + 1}" if step else name


class OutputKept(Entry, frozen=True, kw_only=True):
    task: str  # empty for an agent that manages the stream
    source: str  # agent or grader, by `of_step`
    size: int
    dropped: int = 0


class ArtifactsKept(Entry, frozen=True, kw_only=True):
    """A tar archive of what the agent left at the task's declared paths."""

    task: str
    step: int = 0
    digest: str
    size: int
    files: int
    workdir: str  # against which relative paths were resolved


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
    task: str
    grade: Grade
    reward: Reward | None
    message: str = ""
    exit_code: int | None = None
    rewards: dict[str, float] = {}  # all of a reward file that has several keys
    checks: tuple[CheckResult, ...] = ()
    steps: tuple[StepResult, ...] = ()  # of a task that has several
    outcome: Outcome | None = None  # replaces the task's own when its finished work was destroyed
    excused: bool = False  # a GraderError that the agent cannot have caused, such as a judge's outage
    out_of_credit: bool = False  # the judge failed because its account cannot pay
    judge_spend: Spend = Spend()


class ControlGraded(Entry, frozen=True, kw_only=True):
    """After a GraderError, the task's reference solution was graded in a fresh sandbox."""

    task: str
    failure: str = ""  # why that gave no grade either; empty if the grader works
    judge_spend: Spend = Spend()


class LeftOut(Entry, frozen=True, kw_only=True):
    """A fault that is not the agent's cost the task its result. No later entry gives it one."""

    task: str
    reason: str
    message: str
    permanent: bool = False  # another try would meet the same fault


class PodDiscarded(Entry, frozen=True, kw_only=True):
    """A Quota stream deleted the task's pod before its agent had started. The task may get another."""

    task: str
    failure: str = ""  # empty if the pod only gave up its room


class SandboxLost(Entry, frozen=True, kw_only=True):
    """The proctor can do no more. Only the operator can see whose fault that is."""

    message: str
    exited: bool = False
    grading: bool = False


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
    """The last line of a trial that measured what it was meant to."""


class Aborted(Entry, frozen=True, kw_only=True):
    """The last line of a try that infrastructure spoiled. Nothing in it counts."""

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
    | Returned
    | Turn
    | RequestRefused
    | RequestDelayed
    | Sampled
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
    | Interrupted
    | PodFinished
    | Vacated
    | Finished
    | Aborted
)
