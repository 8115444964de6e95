"""Runs the release script on source trees made here, and reads the archives."""

import contextlib
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

KEPT = [
    "src/m.c",
    "VERSION",
    "bin/run",
    "src/Z.c",
    "docs/read me",
    "src/a.c",
    "rebuild/x.logic",
    "tools/build",
]
KEPT += [f"data/{n * 7 % 13:02}" for n in range(13)]
DROPPED = [".git/HEAD", "build/a.o", "src/build/b.o", "make.log", "docs/old.log"]
EXECUTABLE = ["bin/run", "tools/build"]
TOP = "release-3.1/"


def content(name):
    return b"3.1\n" if name == "VERSION" else name.encode() * 3


def release(source, names, mode, env):
    """The archive's bytes, its members, and its files' contents by name."""
    for name in names:
        path = source / name
        path.parent.mkdir(mode | 0o100, parents=True, exist_ok=True)
        path.write_bytes(content(name))
        path.chmod(mode | 0o100 if name in EXECUTABLE else mode)
        os.utime(path, (mode, mode))
        with contextlib.suppress(OSError):
            os.chown(path, 0, mode)
    output = source.with_suffix(".tar.gz")
    script = "/workspace/reproducible-release/release.sh"
    subprocess.run(
        ["timeout", "-s", "KILL", "30", "sh", script, source, output],
        env={"PATH": os.environ["PATH"], **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        check=True,
    )
    if not output.is_file() or output.stat().st_size > 100_000:
        raise SystemExit("no archive, or one far larger than its sources")
    with tarfile.open(output, "r:gz") as archive:
        members = archive.getmembers()
        files = {m.name: archive.extractfile(m).read(1000) for m in members if m.isfile()}
    return output.read_bytes(), members, files


with tempfile.TemporaryDirectory() as scratch:
    every, dated = KEPT + DROPPED, {"SOURCE_DATE_EPOCH": "1700000000"}
    first, members, files = release(Path(scratch, "one"), every, 0o600, dated)
    second, _, _ = release(Path(scratch, "an other"), every[::-1], 0o664, dated)
    _, undated, _ = release(Path(scratch, "three"), every, 0o644, {})

required, allowed = ({TOP + name: content(name) for name in names} for names in (KEPT, every))
if not required.items() <= files.items() <= allowed.items():
    print("failed: the archive does not hold the source's files")
    raise SystemExit

paths = [m.name.split("/") for m in members]
checks = {
    "exclusions": files == required
    and not any(m.isdir() and Path(m.name).name in (".git", "build") for m in members),
    "order": paths == sorted(paths),
    "owners": all((m.uid, m.gid, m.uname, m.gname) == (0, 0, "", "") for m in members),
    "times": {m.mtime for m in members} == {1700000000} and {m.mtime for m in undated} == {0},
    "modes": all(
        m.mode == (0o755 if m.isdir() or m.name.removeprefix(TOP) in EXECUTABLE else 0o644) for m in members
    ),
    "bytes": first == second and not first[3] & 0x08 and first[4:8] == bytes(4),
}
Path("/logs/verifier/reward.txt").write_text(f"{sum(checks.values()) / len(checks):.4g}\n")
print(", ".join(f"{name} {'passed' if ok else 'failed'}" for name, ok in checks.items()))
