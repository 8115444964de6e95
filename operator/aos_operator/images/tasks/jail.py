"""Runs one command in a runc container that has none of the host's privileges, variables or private files.

The whole of buildah runs in here, not only a Dockerfile's RUN steps, because buildah itself follows what a
Dockerfile says: it fetches ADD's URLs, opens FROM's transports and resolves the sources of mounts.
"""

import hashlib
import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from aos_operator.host import privileges
from aos_operator.host.commands import ISOLATING_PREFIX, SYSTEM_PATH, Command, find_program, output_of
from aos_operator.images.tasks import firewall
from aos_operator.images.tasks.firewall import Firewall

STORAGE = "/storage"
OUTPUT = "/output"
MAX_PROCESSES = 4096
# The Debian package of each program.
_PACKAGES = {
    "buildah": "buildah",
    "runc": "runc",
    "slirp4netns": "slirp4netns",
    "iptables-restore": "iptables",
    "ip": "iproute2",
}

# Under root, the jail's IDs are the upper half of the host's, which nothing hands out. Otherwise they are
# the user's subordinate IDs. Each pair is the first ID and the count.
_IDS_UNDER_ROOT = (2**31, 2**31 - 2**16)
_IDS_UNDER_A_USER = (1, 2**16 - 1)
# What the jail sees of the host, read-only: its programs and libraries.
_HOST_PATHS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache")
# The jail's root must reach its own folder, so that is mounted here, in a private mount namespace.
_BUNDLE = "/mnt"
# These hold only inside the jail's user namespace. buildah needs them to start containers of its own.
_CAPABILITIES = [
    f"CAP_{name}"
    for name in (
        *("CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "MKNOD"),
        *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_ADMIN", "SYS_CHROOT"),
        "SYS_PTRACE",
    )
]
_TUN = Path("/dev/net/tun")
_COPY_TIMEOUT_SECONDS = 600


def missing_packages() -> list[str]:
    return [package for program, package in _PACKAGES.items() if not find_program(program)]


def why_unavailable() -> str | None:
    """Return what the host's kernel lacks, with the fix."""
    limit = Path("/proc/sys/user/max_user_namespaces")
    if not limit.exists() or limit.read_text().strip() == "0":
        return "Builds need user namespaces. Run: sysctl user.max_user_namespaces=1000"
    if not _TUN.exists():
        return f"Builds need {_TUN}. Run `modprobe tun` on the host."
    return None


def memory_limit() -> int:
    """Half of the host's memory, in bytes."""
    return os.sysconf("SC_PHYS_PAGES") // 2 * os.sysconf("SC_PAGE_SIZE")


@dataclass(frozen=True)
class Access:
    """What one command gets besides the storage. The keys of `copies` and `texts` are paths in the jail."""

    network: Firewall | Literal["none", "host"] = "none"
    copies: Mapping[str, Path] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    output: Path | None = None  # a folder that the command may write, as OUTPUT


class Jail:
    """Runs one command at a time. Only the storage lasts from one to the next."""

    def __init__(self, folder: Path) -> None:
        self._storage = folder / "layers"
        self._bundle = folder / "jail"
        self._root = self._bundle / "root"
        self._name = f"aos-build-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"
        self._is_root = privileges.is_root()
        self._as_root = () if self._is_root else ("unshare", "--map-root-user", "--map-auto")
        self._ids = _IDS_UNDER_ROOT if self._is_root else _IDS_UNDER_A_USER

    @contextmanager
    def command(self, program: Sequence[str], access: Access) -> Iterator[Command]:
        """Yield a command line that runs `program`. Killing it ends all that it started."""
        self._clear()
        try:
            self._write_bundle(program, access)
            script = "\n".join([*self._file_steps(access), *_network_steps(access.network), self._run_step()])
            yield ["setpriv", "--pdeathsig=KILL", *self._as_root, *ISOLATING_PREFIX, "sh", "-ec", script]
        finally:
            self._clear()

    def _clear(self) -> None:
        remove = ["rm", "-rf", "--one-file-system", "--", str(self._bundle)]
        output_of([*self._as_root, *remove], timeout=_COPY_TIMEOUT_SECONDS)

    def _write_bundle(self, program: Sequence[str], access: Access) -> None:
        self._storage.mkdir(exist_ok=True)
        for name in ("tmp", "run", "var/tmp", "root", STORAGE, OUTPUT):
            self._inside(name).mkdir(parents=True)
        self._bundle.chmod(0o755)
        texts = {"/etc/passwd": "root:x:0:0::/root:/bin/sh\n", "/etc/group": "root:x:0:\n", **access.texts}
        if isinstance(access.network, Firewall):
            (self._bundle / "rules").write_text(access.network.rules())
            texts["/etc/resolv.conf"] = f"nameserver {firewall.RESOLVER}\n"
            texts["/etc/hosts"] = access.network.hosts_file()
        for name in (*texts, *access.copies):
            self._inside(name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            self._inside(name).write_text(text, encoding="utf-8", errors="surrogateescape")
            self._inside(name).chmod(0o644)
        spec = runtime_spec(program, access, self._ids, has_limits=self._is_root)
        (self._bundle / "config.json").write_text(json.dumps(spec))

    def _file_steps(self, access: Access) -> Iterator[str]:
        def step(*words: str | Path) -> str:
            return shlex.join(map(str, words))

        owner = f"{self._ids[0]}:{self._ids[0]}"
        writable = {STORAGE: self._storage, **({OUTPUT: access.output} if access.output else {})}
        # Copy, because the jail may not be allowed to read the original. Links inside a folder stay links.
        for name, source in access.copies.items():
            options = ("-RH", "--preserve=mode,timestamps,links", "--reflink=auto")
            yield step("cp", *options, "--", source, self._inside(name))
        yield step("chown", "-hR", owner, self._root, *([access.output] if access.output else []))
        yield step("chown", owner, self._storage)
        for name, source in writable.items():
            yield step("mount", "--no-mtab", "--bind", source, self._inside(name))
        yield step("mount", "--no-mtab", "--rbind", self._bundle, _BUNDLE)
        yield f"cd {_BUNDLE}"

    def _run_step(self) -> str:
        return f"runc --root={_BUNDLE}/state run {self._name}"

    def _inside(self, name: str) -> Path:
        return self._root / name.removeprefix("/")


def _network_steps(network: Firewall | Literal["none", "host"]) -> Iterator[str]:
    """The namespace is made outside the jail, so not even the jail's root can change its rules."""
    if network == "host":
        return
    yield "touch net"
    yield "unshare --net=net ip link set lo up"
    if network == "none":
        return
    yield "XTABLES_LOCKFILE=lock nsenter --net=net iptables-restore <rules"
    options = ["--configure", f"--cidr={firewall.SUBNET}", "--mtu=65520", "--enable-seccomp", "--ready-fd=3"]
    yield "nsenter --net=net sh -c 'echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start'"
    if network.opens_loopback:
        yield "nsenter --net=net sh -c 'echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet'"
    else:
        options.append("--disable-host-loopback")
    # Confine slirp4netns, which parses whatever a build sends. Its sandbox shows only these two folders.
    if Path("/etc/resolv.conf").resolve().parts[1] in ("etc", "run"):
        options.append("--enable-sandbox")
    yield "mkfifo ready"
    yield f"slirp4netns {shlex.join(options)} --netns-type=path net {firewall.LINK} 3>ready >slirp.log 2>&1 &"
    yield '[ "$(head -c1 ready)" = 1 ] || { cat slirp.log; exit 1; }'


def runtime_spec(
    program: Sequence[str], access: Access, ids: tuple[int, int], *, has_limits: bool
) -> dict[str, Any]:
    """Return runc's config.json. Only root can make the cgroup that `has_limits` asks for."""
    mapping = [{"containerID": 0, "hostID": ids[0], "size": ids[1]}]
    namespaces = [{"type": kind} for kind in ("user", "mount", "pid", "ipc", "uts")]
    if access.network != "host":
        namespaces.append({"type": "network", "path": f"{_BUNDLE}/net"})
    limits = {
        "pids": {"limit": MAX_PROCESSES},
        "memory": {"limit": memory_limit()},
        # A process's niceness counts only within its cgroup, so the cgroup gets the same weight.
        "cpu": {"shares": round(1024 / 1.25 ** os.nice(0))},
    }
    variables = {"PATH": SYSTEM_PATH, "HOME": "/root", **access.variables}
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "root"},
        "hostname": "build",
        "process": {
            "args": list(program),
            "env": [f"{name}={value}" for name, value in variables.items()],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), _CAPABILITIES),
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            *(
                {"destination": path, "type": "bind", "source": path, "options": ["rbind", "ro"]}
                for path in (*_HOST_PATHS, "/sys")
                if Path(path).exists()
            ),
        ],
        "linux": {
            "uidMappings": mapping,
            "gidMappings": mapping,
            "namespaces": namespaces,
            **({"resources": limits} if has_limits else {}),
        },
    }
