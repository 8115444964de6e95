"""Builds images with buildah, which needs no daemon.

The buildah of Debian and Ubuntu cannot read here-documents, so they are first rewritten as plain
instructions.
"""

import json
from dataclasses import replace
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.host.commands import Command, remove_tree
from aos_operator.images import archive as archives
from aos_operator.images.buildah import BUILD_OPTIONS, Buildah, volume_options
from aos_operator.images.layout import Layout
from aos_operator.images.tasks.builder import (
    Builder,
    OpenStore,
    plain_http_options,
    write_dockerfile,
)
from aos_operator.suites.dockerfile import Dockerfile, Heredoc, Instruction

_HEREDOC_CONTEXT = "aos-heredocs"
_DEFAULT_SHELL = ["/bin/sh", "-c"]

# Beyond this size, compressing the new layers takes longer than copying all layers uncompressed.
_MAX_BYTES_TO_COMPRESS = 64 * 2**20


def expand_heredocs(dockerfile: Dockerfile) -> tuple[Dockerfile, dict[str, str]]:
    """Return the Dockerfile without here-documents, and the files that it copies from an extra context."""
    files: dict[str, str] = {}
    instructions = []
    shell = _DEFAULT_SHELL
    shells: dict[str, list[str]] = {}  # by stage name, for later stages to inherit
    stage = ""
    for it in dockerfile.instructions:
        if it.keyword == "FROM":
            source, *alias = it.arguments.lower().split()
            shell, stage = shells.get(source, _DEFAULT_SHELL), "".join(alias[-1:])
        elif it.keyword == "SHELL":
            shell = _parse_shell(it)
        shells[stage] = shell
        if not it.heredocs:
            instructions.append(it)
        elif it.keyword == "RUN":
            command = json.dumps([*shell, _heredoc_script(it)], ensure_ascii=False)
            instructions.append(replace(it, arguments=command, heredocs=()))
        else:
            instructions.append(_heredoc_copy(it, files))
    return replace(dockerfile, instructions=tuple(instructions)), files


def _parse_shell(it: Instruction) -> list[str]:
    try:
        return [str(word) for word in json.loads(it.arguments)]
    except (ValueError, TypeError):
        raise SetupError(f'line {it.line}: SHELL takes a JSON list, such as ["/bin/bash", "-c"]') from None


def _heredoc_script(it: Instruction) -> str:
    first = it.heredocs[0]
    if it.arguments != first.opener:
        return f"{it.arguments}\n" + "".join(heredoc.terminated_body for heredoc in it.heredocs)
    if not first.body.startswith("#!"):
        return first.body
    return (
        f"script=$(mktemp) && trap 'rm -f \"$script\"' EXIT && cat >\"$script\" <<'{first.name}'\n"
        f'{first.terminated_body}chmod +x "$script" && "$script"\n'
    )


def _heredoc_copy(it: Instruction, files: dict[str, str]) -> Instruction:
    *sources, target = it.arguments.split()
    if sources != [heredoc.opener for heredoc in it.heredocs] or any(map(_needs_expansion, it.heredocs)):
        raise SetupError(
            f"line {it.line}: with buildah, {it.keyword} takes here-documents only by themselves, and with a"
            " quoted name (<<'EOF') if they hold $ or a backslash; or use --builder docker"
        )
    names = [f"{it.line}/{heredoc.name.replace('/', '_')}" for heredoc in it.heredocs]
    files.update(zip(names, (heredoc.body for heredoc in it.heredocs), strict=True))
    return Instruction(it.line, "COPY", (*it.flags, f"--from={_HEREDOC_CONTEXT}"), " ".join([*names, target]))


def _needs_expansion(heredoc: Heredoc) -> bool:
    return not heredoc.opener.endswith(("'", '"')) and bool(set(heredoc.body) & set("$\\"))


class BuildahBuilder(Builder):
    def __init__(self, storage: Path, scratch: Path, time_limit: float) -> None:
        self._program = Buildah(storage, scratch)
        super().__init__(scratch, time_limit, self._program.write_settings())
        self._output("rm", "--all")  # Remove the containers of builds that were killed.

    def image_id(self, name: str) -> str | None:
        try:
            return self._output("inspect", "--type=image", "--format={{.FromImageID}}", name)
        except SetupError:
            return None

    def import_archive(self, archive: Path, name: str, log: Path) -> None:
        transport = "docker-archive" if archives.has_docker_manifest(archive) else "oci-archive"
        # Use a link, because the path may become the image's name, which allows no capital, space or colon.
        link = self._scratch / "adopted.tar"
        link.unlink(missing_ok=True)
        link.symlink_to(archive)
        source = f"{transport}:{link.relative_to(self._program.storage.parent)}"
        self._run(f"Reading {archive}", log, "pull", "--quiet", source)
        self._output("tag", log.read_text("utf-8", "replace").split()[-1], name)

    def build(self, dockerfile: Dockerfile, context: Path, name: str, log: Path) -> None:
        plain, files = expand_heredocs(dockerfile)
        # The OCI format has no SHELL instruction, and buildah would silently ignore it.
        options = [*BUILD_OPTIONS, "--format=docker", *volume_options(self._mirror_mounts)]
        if files:
            options.append(f"--build-context={_HEREDOC_CONTEXT}={self._write_heredoc_files(files)}")
        file = write_dockerfile(plain, self._scratch / "Dockerfile")
        self._run("The build", log, "bud", *options, f"--file={file}", f"--tag={name}", context)

    def push(self, name: str, target: str, log: Path) -> None:
        self._run("The push", log, "push", *plain_http_options(target), name, f"docker://{target}")

    def drop_images(self) -> None:
        self._output("rmi", "--all", "--force")

    def load(self, name: str, target: str, open_store: OpenStore, log: Path) -> None:
        layout, plain = Layout(self._scratch / "layout"), self._scratch / "plain"
        sizes = self._layer_sizes(name)
        remove_tree(layout.folder)
        layout.create()
        with open_store() as store:
            # Link in the layers that containerd has, because buildah skips those already in the folder.
            present = store.blob_files(sizes)
            for digest, file in present.items():
                layout.blob(digest).symlink_to(file)
            if sum(size for digest, size in sizes.items() if digest not in present) > _MAX_BYTES_TO_COMPRESS:
                self._run("The export", log, "push", "--quiet", "--disable-compression", name, f"dir:{plain}")
                layout.adopt_blobs(plain.iterdir())
            self._run("The export", log, "push", "--quiet", name, f"oci:{layout.folder}")
            store.publish(target, layout)

    def _command(self, *arguments: str | Path) -> Command:
        return self._program.command(*arguments)

    def _layer_sizes(self, name: str) -> dict[str, int]:
        """Return each layer's size, by the digest of its uncompressed content."""
        image = json.loads(self._output("inspect", "--type=image", name))
        sizes = [layer["size"] for layer in json.loads(image["Manifest"])["layers"]]
        return dict(zip(image["OCIv1"]["rootfs"]["diff_ids"], sizes, strict=True))

    def _write_heredoc_files(self, files: dict[str, str]) -> Path:
        folder = self._scratch / _HEREDOC_CONTEXT
        remove_tree(folder)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8", errors="surrogateescape")
            (folder / name).chmod(0o644)
        return folder
