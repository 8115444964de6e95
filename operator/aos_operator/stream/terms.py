"""The enums, sizes and constants that resources, journals and metrics share."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

MANAGER = ""  # used in place of a task id for the agent that manages a stream
SANDBOX = "sandbox"  # the name of the agent's container, in a pod that has only one
SAMPLE_PERIOD = 0.5  # seconds between samples of a sandbox's CPU and memory
# CPU limits are enforced per 100 ms, so a rate over a much shorter time than this is noise.
MIN_RATE_WINDOW_SECONDS = 0.4
# A trial's clock stops here, far past any time limit. Readers allocate a value per second up to it.
MAX_CLOCK_SECONDS = 30 * 24 * 3600.0


class Setting(StrEnum):
    """Whether a trial runs one task alone, or a workload's tasks as a stream."""

    ISOLATED = "isolated"
    STREAM = "stream"


class Sharing(StrEnum):
    QUOTA = "Quota"
    CONTAINER = "Container"
    POD = "Pod"


class MemoryOverrun(StrEnum):
    FORFEIT = "Forfeit"
    KILL = "Kill"


class PristineGrading(StrEnum):
    """When a grader runs in a pristine container instead of the agent's own."""

    WHEN_NEEDED = "WhenNeeded"
    ALWAYS = "Always"
    NEVER = "Never"


class TaskPhase(StrEnum):
    PENDING = "Pending"
    QUEUED = "Queued"
    RUNNING = "Running"
    GRADING = "Grading"
    FINISHED = "Finished"


class Outcome(StrEnum):
    COMPLETED = "Completed"
    GAVE_UP = "GaveUp"
    TIMED_OUT = "TimedOut"
    NEVER_STARTED = "NeverStarted"
    OUT_OF_MEMORY = "OutOfMemory"
    OUT_OF_DISK = "OutOfDisk"
    SANDBOX_BROKEN = "SandboxBroken"
    BUDGET_EXHAUSTED = "BudgetExhausted"
    MODEL_ERROR = "ModelError"
    INFRASTRUCTURE_ERROR = "InfrastructureError"
    CANCELLED = "Cancelled"


class Grade(StrEnum):
    GRADED = "Graded"
    GRADER_ERROR = "GraderError"
    NOT_GRADED = "NotGraded"


class CloseReason(StrEnum):
    """Why a stream stopped taking work."""

    ALL_ENDED = "AllEnded"
    TIME_LIMIT = "TimeLimit"
    MEMORY_OVERRUN = "MemoryOverrun"
    SANDBOX_LOST = "SandboxLost"
    BUDGET_EXHAUSTED = "BudgetExhausted"
    AGENT_EXITED = "AgentExited"

    @property
    def is_agents_doing(self) -> bool:
        """Whether the agent's own behaviour closed the stream early."""
        return self not in (CloseReason.ALL_ENDED, CloseReason.TIME_LIMIT)


class Cause(StrEnum):
    """The reasons for aborting a try that get special handling. Any other reason is a plain string."""

    SANDBOX_UNUSABLE = "SandboxUnusable"
    AGENT_UNUSABLE = "AgentUnusable"
    INPUT_MISSING = "InputMissing"
    MODEL_REFUSED = "ModelRefused"
    MODEL_ERROR = "ModelError"
    DNS_UNAVAILABLE = "DnsUnavailable"
    BUDGET_SPENT = "BudgetSpent"
    OUT_OF_CREDIT = "OutOfCredit"
    CANCELLED = "Cancelled"
    NETWORK_NOT_ENFORCED = "NetworkNotEnforced"
    POD_LIMITS_IGNORED = "PodLimitsIgnored"
    NODE_OUT_OF_MEMORY = "NodeOutOfMemory"
    POLICY_FAILED = "PolicyFailed"  # a Custom policy's code is at fault, which fails the run
    POLICY_LOST = "PolicyLost"  # the cluster lost a Custom policy's pod
    BUNDLE_NOT_MOUNTED = "BundleNotMounted"
    # The node could not give an image as it was asked for, and the next pod asks in another way.
    POD_REPLACED = "PodReplaced"
    CACHE_WARM = "CacheWarm"  # a replay's server had its prompts already, and the next try salts them
    SANDBOX_LOST = "SandboxLost"  # excludes a task that had ended when its sandbox was destroyed


# A try that is aborted for lack of money uses no retry. Its trial waits until the run can pay again.
PAUSE_CAUSES = (Cause.BUDGET_SPENT, Cause.OUT_OF_CREDIT)
FREE_CAUSES = (*PAUSE_CAUSES, Cause.POD_REPLACED, Cause.CACHE_WARM)  # all that use no retry


class Enforcement(StrEnum):
    """Whether the cluster enforced a pod's NetworkPolicy. The members go from best to worst."""

    ENFORCED = "Enforced"
    UNKNOWN = "Unknown"
    NOT_ENFORCED = "NotEnforced"

    @classmethod
    def worst(cls, found: Iterable["Enforcement | None"]) -> "Enforcement | None":
        return max(filter(None, found), key=list(cls).index, default=None)


class Size(Struct, frozen=True, rename="camel"):
    """CPU and memory in whole units, so that adding up reservations is exact."""

    millicores: int
    memory_bytes: int

    @property
    def cores(self) -> float:
        return self.millicores / 1000

    def __add__(self, other: "Size") -> "Size":
        return Size(self.millicores + other.millicores, self.memory_bytes + other.memory_bytes)

    def __sub__(self, other: "Size") -> "Size":
        return Size(self.millicores - other.millicores, self.memory_bytes - other.memory_bytes)

    def fits_in(self, capacity: "Size") -> bool:
        return self.millicores <= capacity.millicores and self.memory_bytes <= capacity.memory_bytes


ZERO_SIZE = Size(0, 0)


class Machine(Struct, frozen=True, rename="camel"):
    """The CPU and memory that a trial's tasks share, and the rules for sharing them."""

    size: Size
    sharing: Sharing
    memory_overrun: MemoryOverrun
