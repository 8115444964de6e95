"""Builds the shell text that the proctor runs in the sandbox."""

import re
from collections.abc import Mapping
from pathlib import Path
from shlex import quote

from aos_operator.suites.task import ROOT_USERS

_VARIABLE = re.compile("[A-Za-z_][A-Za-z0-9_]*")

# BusyBox's setpriv cannot change the user, and su needs a name.
_SWITCH_USER = """\
aos_name= aos_uid=$aos_user aos_gid=0 HOME=/
while IFS=: read -r aos_1 _ aos_3 aos_4 _ aos_6 _; do
    [ "$aos_user" = "$aos_1" ] || [ "$aos_user" = "$aos_3" ] || continue
    aos_name=$aos_1 aos_uid=$aos_3 aos_gid=$aos_4 HOME=$aos_6
    break
done </etc/passwd
case $aos_uid in *[!0-9]*) echo "the image has no user $aos_user"; exit 126 ;; esac
export HOME USER="$aos_name" LOGNAME="$aos_name"
if setpriv --reuid=0 /bin/sh -c : 2>/dev/null; then
    [ -n "$aos_name" ] && aos_groups=--init-groups || aos_groups=--clear-groups
    exec setpriv --reuid="$aos_uid" --regid="${aos_group:-$aos_gid}" $aos_groups "$aos_program"
fi
[ -n "$aos_name" ] && command -v su >/dev/null && exec su -m -s /bin/sh -c "exec $aos_program" "$aos_name"
echo "the image needs setpriv or su to run as user $aos_user"
exit 126"""

# The gateway and the dispatcher listen on the pod's loopback, which no proxy can reach, so this adds it to
# NO_PROXY. It runs in the sandbox, where the image's variables are known. Programs read either no_proxy or
# NO_PROXY, so one that is unset starts as a copy of the other. A lone * exempts every host, and would stop
# working if anything were appended.
_BYPASS_PROXY = """\
if [ -n "$http_proxy$HTTP_PROXY$https_proxy$HTTPS_PROXY$all_proxy$ALL_PROXY" ]; then
    no_proxy=${no_proxy:-$NO_PROXY}
    NO_PROXY=${NO_PROXY:-$no_proxy}
    [ "$no_proxy" = "*" ] || no_proxy=${no_proxy:+$no_proxy,}127.0.0.1
    [ "$NO_PROXY" = "*" ] || NO_PROXY=${NO_PROXY:+$NO_PROXY,}127.0.0.1
    export no_proxy NO_PROXY
fi
"""


def cd_script(workdir: str | None) -> str:
    if workdir is None:
        return ""
    return f"{mkdir_script(workdir)}cd {quote(workdir)} || exit\n"


def mkdir_script(folder: str) -> str:
    return f"[ -d {quote(folder)} ] || mkdir -p -- {quote(folder)}\n"


def mkdir_writable_script(*folders: str) -> str:
    """Create folders under /logs that every user can write, since agents and graders may not be root."""
    return f"{mkdir_script('/logs')}(umask 0; mkdir -p {' '.join(map(quote, folders))})\n"


def launch_script(
    script: str,
    folder: Path,
    workdir: str | None,
    env: Mapping[str, str],
    user: str | None = None,
    *,
    last_in_path: str = "",
    reaches_proctor: bool = False,
) -> str:
    """Write `script` into `folder`, and return shell text that runs it with this workdir, env and user."""
    path = folder / "program"
    path.write_bytes((script if script.startswith("#!") else f"#!/bin/sh\n{script}").encode() + b"\n")
    path.chmod(0o755)
    # Skip names that a shell cannot export. A Secret's keys can be such names.
    exports = "".join(f"export {name}={quote(it)}\n" for name, it in env.items() if _VARIABLE.fullmatch(name))
    if last_in_path:
        exports += f'export PATH="$PATH:{last_in_path}"\n'
    if reaches_proctor:
        exports += _BYPASS_PROXY
    if user is None or user in ROOT_USERS:
        return f"{cd_script(workdir)}{exports}exec {path}"
    name, _, group = user.partition(":")
    who = f"aos_user={quote(name)} aos_group={quote(group)} aos_program={path}\n"
    return f"{cd_script(workdir)}{exports}{who}{_SWITCH_USER}"
