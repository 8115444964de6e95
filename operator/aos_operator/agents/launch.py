"""How to start an agent, as the operator sends it to a proctor. The proctor knows nothing of agent kinds."""

from msgspec import Struct

from aos_operator.suites.task import McpServer, Upload

# The proctor replaces this placeholder in a prompt with the actual deadline.
DEADLINE = "{deadline}"
BUNDLE_FOLDER = "/opt/agent"
# This folder goes last in PATH, so that it hides none of the task's own programs.
BUNDLE_PROGRAMS = f"{BUNDLE_FOLDER}/bin"
# An empty program in a bundle that can be mounted. Running it shows that the node mounted the image as asked.
MOUNT_MARKER = f"{BUNDLE_FOLDER}/.mountable"


class AcpSession(Struct, frozen=True):
    """The session to open with an agent that speaks the Agent Client Protocol."""

    mode: str = ""  # the id of the mode to set, if any
    servers: tuple[McpServer, ...] = ()
    auth_method: str = ""  # the id of the method with which to authenticate first, if any


class Launch(Struct, frozen=True):
    script: str  # shell text, run in the task's working directory
    uploads: tuple[Upload, ...] = ()
    env: dict[str, str] = {}  # defined by the task, so values may hold ${NAME}
    delay: float = 0.0  # seconds for which its process waits before it runs the script
    files: dict[str, str] = {}  # the text of each file, by the variable that gives the script its path
    acp: AcpSession | None = None  # if set, the script's standard input and output carry the protocol
