"""Builds the operator's image from the project's Dockerfile, with buildah, on a locally built Debian."""

import os
from collections.abc import Mapping
from pathlib import Path

from aos_operator.host import sources
from aos_operator.host.commands import Report, remove_tree, run_logged
from aos_operator.host.home import Home
from aos_operator.images import debian, mirrors
from aos_operator.images.buildah import BUILD_OPTIONS, Buildah, limit_options, volume_options
from aos_operator.images.layout import Layout

# The same list as in .dockerignore. No pod runs these packages, so editing them causes no rebuild.
HOST_ONLY_PACKAGES = (
    "chart",
    "cli",
    "client",
    "doctor",
    "embedded",
    "host",
    "images",
    "install",
    "kube",
    "report",
    "sdk",
    "simulator",
)
_PROJECT_FILES = ("Dockerfile", "requirements/image.txt")


def build(home: Home, report: Report) -> Layout:
    base = debian.operator_base(home, report)
    layout = Layout(home.images / "operator")
    files = build_context()
    inputs = f"{base.image_id} {sources.digest(files)}"
    if layout.is_built_from(inputs):
        return layout
    report("Building the operator's image")
    with layout.building(inputs):
        scratch = home.images / "scratch"
        remove_tree(scratch)
        try:
            write_context(files, scratch / "context")
            requirements = sources.digest({name: files[name] for name in _PROJECT_FILES})
            _build(home, base, layout, scratch, cache_key=f"{base.image_id} {requirements}")
        finally:
            remove_tree(scratch)
    return layout


def build_context() -> dict[str, sources.File]:
    """Read the build's files into memory, so that an edit during the build cannot make its digest wrong."""

    def is_wanted(path: Path) -> bool:
        parts = path.relative_to(sources.PACKAGE).parts
        return (
            parts[0] not in (*HOST_ONLY_PACKAGES, sources.BUNDLED_PROJECT.name) and "__pycache__" not in parts
        )

    package = sources.read_files(sources.PACKAGE, filter(is_wanted, sources.PACKAGE.rglob("*")))
    return {
        **{name: sources.File(sources.project_file(name).read_bytes()) for name in _PROJECT_FILES},
        **{f"operator/aos_operator/{name}": file for name, file in package.items()},
    }


def write_context(files: Mapping[str, sources.File], folder: Path) -> None:
    for name, file in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.content)
        path.chmod(0o755 if file.executable else 0o644)
        # Some versions of buildah include modification times in the key of their layer cache.
        os.utime(path, (0, 0))


def _build(home: Home, base: Layout, layout: Layout, scratch: Path, *, cache_key: str) -> None:
    storage = home.images / "buildah"
    program = Buildah(storage, scratch)
    environment = program.write_settings()

    def buildah(*arguments: str | Path) -> None:
        # Each command overwrites its log, so the build itself gets a separate one.
        log = home.log("image-operator" if arguments[0] == "bud" else "buildah")
        run_logged(
            program.command(*arguments),
            action="Building the operator's image",
            log=log,
            fix="Fix what the log names, then try again.",
            timeout=1200,
            env=environment,
        )

    # The layer cache is cleared when the base or the requirements change, which bounds its size.
    stamp = storage / "foundation"
    is_warm = stamp.exists() and stamp.read_text() == cache_key
    if not is_warm:
        remove_tree(storage)
        # Use a relative path, because it becomes the image's name, which allows no capital or space.
        buildah("pull", "--quiet", f"oci:{base.folder.relative_to(home.images)}")
    base_id = base.image_id.removeprefix("sha256:")
    options = [*BUILD_OPTIONS, *limit_options(), "--pull-never", f"--from={base_id}"]
    # Only a build that installs the compiler and the requirements needs apt's and pip's settings.
    mounts = [] if is_warm else volume_options(mirrors.Mirrors.of_host().write(scratch))
    # Without a tag of its own, the compiler's stage would be pruned from the cache.
    buildah("bud", *options, *mounts, "--target=supervisor", "--tag=supervisor", scratch / "context")
    buildah("bud", *options, *mounts, "--tag=operator", scratch / "context")
    if not is_warm:
        # buildah spends seconds compressing each layer that it writes to an OCI layout, but skips layers that
        # are already there uncompressed. Pushing to dir: first produces those.
        buildah("push", "--quiet", "--disable-compression", "operator", f"dir:{scratch / 'plain'}")
        layout.adopt_blobs((scratch / "plain").iterdir())
    buildah("push", "--quiet", "operator", f"oci:{layout.folder}")
    buildah("rmi", "--prune")
    stamp.write_text(cache_key)
