"""All that a proctor knows about an agent."""

from msgspec import Struct

from aos_operator.suites.task import Upload

# In a prompt, the proctor puts the time in place of this.
DEADLINE = "{deadline}"
BUNDLE_FOLDER = "/opt/agent"
# It goes last in PATH, so that it hides none of the task's own programs.
BUNDLE_PROGRAMS = f"{BUNDLE_FOLDER}/bin"


class Launch(Struct, frozen=True):
    script: str  # shell, run in the task's working directory
    uploads: tuple[Upload, ...] = ()
    env: dict[str, str] = {}  # of the task's own, so it may hold ${NAME}
