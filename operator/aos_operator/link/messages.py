"""What the operator and a proctor say to each other.

The operator connects and sends Follow. The proctor answers Hello and then its journal from the cursor on.
The operator sends whatever Hello shows to be missing, so a connection can drop at any point.
"""

from msgspec import Struct

from aos_operator.agents.launch import Launch
from aos_operator.stream.events import Event
from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.terms import Size
from aos_operator.suites.task import File, Grader, Upload

PROTOCOL = 1
PORT = 8470
HEARTBEAT_SECONDS = 5.0

# The proctor's environment, and the volume that it writes and the sandbox mounts read-only.
IDENTITY_VARIABLE = "AOS_LINK_IDENTITY"
PEER_VARIABLE = "AOS_LINK_PEER"
NODE_VARIABLE = "AOS_NODE"
SHARED_FOLDER = "/aos"
PRIVATE_FOLDER = "/proctor"
LOOP_SCRIPT = "loop.sh"


class Message(Struct, frozen=True, tag=True):
    pass


class Follow(Message, frozen=True):
    cursor: int  # how many of the pod's events the operator has


class Blob(Message, frozen=True):
    """A file's content follows this message."""

    digest: str
    size: int


class Offer(Message, frozen=True):
    """A task, sent after the blobs of its files."""

    task: str
    due: float
    instruction: str
    workdir: str | None
    timeout: float | None
    inputs: tuple[Upload, ...]
    launch: Launch
    env: dict[str, str]
    grader: Grader

    @property
    def files(self) -> list[File]:
        uploads = self.inputs + self.launch.uploads
        return [file for upload in uploads for file in upload.files] + list(self.grader.files)


class Seal(Message, frozen=True):
    last_due: float


class Begin(Message, frozen=True):
    policy: PolicySettings
    size: Size  # what the sandbox's tasks may use
    forfeit: bool  # stop at the first sample over size.memory_bytes
    time_limit: float
    clock: float | None  # the trial's clock now; None to start one at 0


class Hello(Message, frozen=True):
    protocol: int
    offered: list[str]
    begun: bool


class Heartbeat(Message, frozen=True):
    pass


ToProctor = Follow | Blob | Offer | Seal | Begin


class Journalled(Message, frozen=True):
    """After an OutputKept event comes the output itself."""

    event: Event


ToOperator = Hello | Heartbeat | Journalled
