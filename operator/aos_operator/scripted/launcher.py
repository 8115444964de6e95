"""The shell script through which the scripted model runs a reference solution.

It is put beside the solution, so that the model's command is short and plain whatever the solution holds,
and no variable's value passes through the conversation. Agents' shell tools may return while a command
runs, so the script says when the solution has ended, and can be run again to wait for that.
"""

import re
import shlex
from collections.abc import Mapping
from zlib import crc32

EXITED = "The reference solution exited"

_VARIABLE = re.compile("[A-Za-z_][A-Za-z0-9_]*")


def launcher_path(solution_folder: str) -> str:
    return f"{solution_folder}/.aos-run"


def launcher_text(solution_folder: str, script: str, env: Mapping[str, str]) -> str:
    exports = (f"export {name}={shlex.quote(it)}\n" for name, it in env.items() if _VARIABLE.fullmatch(name))
    return f"""running=/tmp/.aos-solution-{crc32(solution_folder.encode()):08x}
if [ "${{1:-}}" = wait ]; then
    while read -r pid < "$running" && [ -d "/proc/$pid" ]; do sleep 1; done 2>/dev/null
    echo "{EXITED}."
    exit
fi
{{ echo $$ > "$running"; }} 2>/dev/null
(
{"".join(exports)}{script}
) < /dev/null
status=$?
rm -f "$running"
echo
echo "{EXITED} $status."
exit $status
"""


def run_command(solution_folder: str) -> str:
    return f"sh {shlex.quote(launcher_path(solution_folder))}"


def wait_command(run: str, count: int) -> str:
    """The count makes each call differ, because agents stop a model that repeats itself."""
    return f"{run} wait {count}"
