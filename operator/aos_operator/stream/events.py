"""The entries of a journal. Every figure is derived from these, so their names are a stored format."""

from msgspec import Struct

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.terms import NOTHING, CloseReason, Grade, Machine, Outcome, Setting, Size


class Entry(
    Struct, frozen=True, kw_only=True, tag=True, tag_field="event", rename="camel", omit_defaults=True
):
    at: float  # seconds on the trial's clock; 0 before the clock starts
    pod: str = ""  # the pod that the entry is about, if any
    seq: int = 0  # its place in that pod's own journal; 0 if the operator wrote it


class Earlier(Struct, frozen=True, rename="camel", omit_defaults=True):
    """What a try inherits from those before it."""

    clock_origin: float | None = None  # of the first whose clock started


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
    earlier: Earlier = Earlier()


class Scheduled(Entry, frozen=True, kw_only=True):
    task: str
    due: float
    reserves: Size = NOTHING
    arrival: str = ""  # the TaskArrival's name, where a user made it


class Sealed(Entry, frozen=True, kw_only=True):
    """The stream waits for no task that is due later than `last_due`."""

    last_due: float


class SandboxReady(Entry, frozen=True, kw_only=True):
    readings: str  # where samples come from: cgroup-v1, cgroup-v2 or none
    node: str


class ClockStarted(Entry, frozen=True, kw_only=True):
    unix_time: float


class Released(Entry, frozen=True, kw_only=True):
    task: str


class Admitted(Entry, frozen=True, kw_only=True):
    """The policy gave the task a slot. Its pod's start-up and its inputs' delivery follow."""

    task: str


class Started(Entry, frozen=True, kw_only=True):
    """The agent began work on the task."""

    task: str


class Sampled(Entry, frozen=True, kw_only=True):
    cpu_seconds: float  # since the sandbox started
    memory_bytes: int  # anonymous and shared


class Ended(Entry, frozen=True, kw_only=True):
    task: str
    outcome: Outcome
    message: str
    exit_code: int | None = None


class Closed(Entry, frozen=True, kw_only=True):
    reason: CloseReason


class OutputKept(Entry, frozen=True, kw_only=True):
    task: str
    source: str  # agent or grader
    size: int
    dropped: int = 0


class Graded(Entry, frozen=True, kw_only=True):
    task: str
    grade: Grade
    reward: float | None
    message: str = ""
    exit_code: int | None = None
    outcome: Outcome | None = None  # replaces the task's own when its finished work was destroyed


class SandboxLost(Entry, frozen=True, kw_only=True):
    """The proctor can do no more. Only the operator can see whose fault that is."""

    message: str
    exited: bool = False
    grading: bool = False


class PodFinished(Entry, frozen=True, kw_only=True):
    """Every task in the pod has its result."""


class Vacated(Entry, frozen=True, kw_only=True):
    """The task's pod is gone, and its share of the machine is free."""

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
    | ClockStarted
    | Released
    | Admitted
    | Started
    | Sampled
    | Ended
    | Closed
    | OutputKept
    | Graded
    | SandboxLost
    | PodFinished
    | Vacated
    | Finished
    | Aborted
)
