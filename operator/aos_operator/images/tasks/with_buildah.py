"""Builds images with buildah, which needs no daemon. Every command runs in the jail (jail.py).

The buildah of Debian and Ubuntu cannot read here-documents, so they are first rewritten as plain
instructions.
"""

import base64
import json
import os
import resource
import ssl
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from aos_operator.errors import CommandError, SetupError, indented
from aos_operator.host.commands import output_of, remove_tree
from aos_operator.images import archive as archives
from aos_operator.images import mirrors
from aos_operator.images.containerd import ImageStore
from aos_operator.images.layout import Layout
from aos_operator.images.logins import find_login
from aos_operator.images.tasks import firewall
from aos_operator.images.tasks.builder import (
    Builder,
    OpenStore,
    StepError,
    plain_http_options,
    run_step,
    write_dockerfile,
)
from aos_operator.images.tasks.jail import MAX_PROCESSES, OUTPUT, STORAGE, Access, Jail, memory_limit
from aos_operator.outbound.parsing import value_at
from aos_operator.suites.dockerfile import Dockerfile, Heredoc, Instruction

_BUILDAH = ("buildah", f"--root={STORAGE}", "--runroot=/run/buildah", "--storage-driver=overlay")
# "host" is the jail's network. The OCI format has no SHELL instruction, and buildah would silently ignore it.
_BUILD_OPTIONS = ("--layers", "--force-rm", "--isolation=rootless", "--network=host", "--format=docker")
_SETTINGS = {
    "/etc/containers/policy.json": json.dumps({"default": [{"type": "insecureAcceptAnything"}]}),
    "/etc/containers/mounts.conf": "",  # Some distributions mount their subscription's keys by default.
}
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_LOGINS = "/etc/containers/auth.json"
_NAME_SERVICE_FILES = ("/etc/resolv.conf", "/etc/hosts")
_PRIVATE_BASE_ADVICE = (
    f"If it is private, list its registry's URL in {firewall.ALLOW_VARIABLE} or give --lend-passwords."
)
_CANNOT_CONFINE = (
    "Builds need user namespaces and Linux 5.11 or later. Without root, they also need newuidmap (in the"
    " package uidmap) and a range in /etc/subuid and /etc/subgid.\n"
    "For Dockerfiles that you trust, you can give --builder docker --unconfined instead."
)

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
    def __init__(self, folder: Path, scratch: Path, time_limit: float, *, lends_passwords: bool) -> None:
        super().__init__(scratch, time_limit, lends_passwords=lends_passwords)
        self._jail = Jail(folder)
        try:
            self._output("rm", "--all")  # Remove the containers of builds that were killed.
        except CommandError as error:
            cause = f"A build cannot be confined here.\n{indented(error.output)}"
            raise SetupError(f"{cause}\n{_CANNOT_CONFINE}") from None

    def image_id(self, name: str) -> str | None:
        try:
            return self._output("inspect", "--type=image", "--format={{.FromImageID}}", name)
        except SetupError:
            return None

    def import_archive(self, archive: Path, name: str, log: Path) -> None:
        transport = "docker-archive" if archives.has_docker_manifest(archive) else "oci-archive"
        access = Access(copies={"/base.tar": archive})
        self._run(f"Reading {archive}", log, access, "pull", "--quiet", f"{transport}:base.tar")
        self._output("tag", log.read_text("utf-8", "replace").split()[-1], name)

    def pull(self, name: str, log: Path, *, is_users_choice: bool) -> None:
        access = _registry_access(name, logs_in=is_users_choice or self._lends_passwords)
        if not is_users_choice:
            access = self._confined(access)
        try:
            # The prefix keeps a name such as dir:1/x from being read as a transport.
            with self._explaining_closed_servers(access, self._mirrors.proxies):
                self._run(f"Pulling {name}", log, access, "pull", f"docker://{name}")
        except StepError as error:
            if is_users_choice:
                raise
            raise StepError(f"{error} {_PRIVATE_BASE_ADVICE}", log) from None

    def _confined(self, access: Access) -> Access:
        """Put a pull behind a build's firewall, which also opens the host's mirrors of registries."""
        copies = {name: file for name, file in access.copies.items() if name not in _NAME_SERVICE_FILES}
        network = firewall.for_host(registry_mirrors(copies))
        return replace(
            access, network=network, copies=copies, variables={**access.variables, **self._mirrors.variables}
        )

    @contextmanager
    def _explaining_closed_servers(self, access: Access, servers: Sequence[str]) -> Iterator[None]:
        """The host's private proxies and package indexes are closed to a build, as they are to an agent."""
        try:
            yield
        except StepError as error:
            network = access.network
            if not isinstance(network, firewall.Firewall):
                raise
            if not (closed := " ".join(map(mirrors.without_login, filter(network.blocks, servers)))):
                raise
            advice = (
                "Your private proxies and package indexes are closed to builds. If the build needs them and"
                f" you trust the Dockerfile, add {closed} to {firewall.ALLOW_VARIABLE}."
            )
            raise StepError(f"{advice} {error}", error.log) from None

    def build(self, dockerfile: Dockerfile, context: Path, name: str, log: Path) -> None:
        plain, files = expand_heredocs(dockerfile)
        copies = {"/context": context, "/Dockerfile": write_dockerfile(plain, self._scratch / "Dockerfile")}
        max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # buildah's default is only 1,024.
        options = [
            *_BUILD_OPTIONS,
            f"--ulimit=nofile={max_files}:{max_files}",
            "--file=/Dockerfile",
            f"--tag={name}",
        ]
        for file, target in self._mirrors.write(self._scratch).items():
            copies[f"/mirrors/{file.name}"] = file
            options.append(f"--volume=/mirrors/{file.name}:{target}:ro")
        if files:
            copies[f"/{_HEREDOC_CONTEXT}"] = self._write_heredoc_files(files)
            options.append(f"--build-context={_HEREDOC_CONTEXT}=/{_HEREDOC_CONTEXT}")
        texts = {_CERTIFICATES: self._mirrors.certificates}
        access = Access(firewall.for_host(), copies, texts, self._mirrors.variables)
        servers = [*self._mirrors.proxies, *self._mirrors.indexes]
        try:
            with self._explaining_closed_servers(access, servers), self._explaining_withheld_passwords():
                self._run("The build", log, access, "bud", *options, "/context")
        except StepError as error:
            if not str(error).endswith("exit status 137"):
                raise
            limits = f"{memory_limit() / 2**30:.1f} GiB of memory and {MAX_PROCESSES:,} processes"
            raise StepError(f"A step was killed. A build may use {limits}. {error}", log) from None

    def push(self, name: str, target: str, log: Path) -> None:
        options = plain_http_options(target)
        self._run(
            "The push",
            log,
            _registry_access(target, logs_in=True),
            "push",
            *options,
            name,
            f"docker://{target}",
        )

    def load(self, name: str, target: str, images: ImageStore, open_store: OpenStore, log: Path) -> None:
        access = Access(output=(output := self._scratch / "output"))
        layout = Layout(output / "layout")
        image = json.loads(self._output("inspect", "--type=image", name))
        sizes = _layer_sizes(image)
        remove_tree(output)
        layout.create()
        # The export can take minutes, so the cluster is not locked during it.
        present = {digest: file.stat().st_size for digest, file in images.blob_files(sizes).items()}
        # Empty files stand in for the layers that containerd has, because buildah skips those that are
        # already in the folder. They are never sent.
        for digest, size in present.items():
            layout.blob(digest).touch()
            os.truncate(layout.blob(digest), size)
        if sum(size for digest, size in sizes.items() if digest not in present) > _MAX_BYTES_TO_COMPRESS:
            plain = f"dir:{OUTPUT}/plain"
            self._run("The export", log, access, "push", "--quiet", "--disable-compression", name, plain)
            layout.adopt_blobs((output / "plain").iterdir())
        self._run("The export", log, access, "push", "--quiet", name, f"oci:{OUTPUT}/layout")
        # The OCI format has no HEALTHCHECK, so the export has dropped it. A service needs it.
        if check := value_at(image, "Docker", "config", "Healthcheck"):
            layout.add_settings({"Healthcheck": check})
        with open_store() as store:
            if store.blob_files(present).keys() != present.keys():
                raise SetupError("The cluster dropped one of the image's layers meanwhile. Build it again.")
            store.publish(target, layout)

    def _output(self, *arguments: str) -> str:
        with self._jail.command([*_BUILDAH, *arguments], Access(texts=_SETTINGS)) as command:
            return output_of(command, timeout=self._time_limit).strip()

    def _run(self, action: str, log: Path, access: Access, *arguments: str) -> None:
        access = replace(access, texts={**_SETTINGS, **access.texts})
        with self._jail.command([*_BUILDAH, *arguments], access) as command:
            run_step(command, action, log, self._time_limit, {})

    def _write_heredoc_files(self, files: dict[str, str]) -> Path:
        folder = self._scratch / _HEREDOC_CONTEXT
        remove_tree(folder)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8", errors="surrogateescape")
            (folder / name).chmod(0o644)
        return folder


def _layer_sizes(image: Any) -> dict[str, int]:
    """Return each layer's size, by the digest of its uncompressed content."""
    sizes = [layer["size"] for layer in json.loads(image["Manifest"])["layers"]]
    return dict(zip(image["OCIv1"]["rootfs"]["diff_ids"], sizes, strict=True))


def registry_mirrors(settings: Mapping[str, Path]) -> Iterator[str]:
    """Yield the URLs of the mirrors in the files of `_host_registry_settings`."""
    folder = settings.get("/etc/containers/registries.conf.d")
    files = [
        settings.get("/etc/containers/registries.conf"),
        *(sorted(folder.glob("*.conf")) if folder else ()),
    ]
    for file in filter(None, files):
        # buildah itself reports a file that it cannot read.
        with suppress(OSError, ValueError), file.open("rb") as content:
            for registry in tomllib.load(content).get("registry", []):
                redirects = (
                    [registry] if registry.get("prefix") not in (None, registry.get("location")) else []
                )
                for it in (*redirects, *registry.get("mirror", [])):
                    yield from (f"{scheme}://{it.get('location')}" for scheme in ("https", "http"))


def _registry_access(image: str, *, logs_in: bool) -> Access:
    """Return the host's network and its settings for registries, and if asked the login for this one."""
    registry = image.partition("/")[0]
    bundle = mirrors.certificate_bundle({"cert": ssl.get_default_verify_paths().cafile or ""})
    texts = {_CERTIFICATES: mirrors.read_certificates(bundle)}
    variables = mirrors.proxy_variables()
    if logs_in and (login := find_login(registry)):
        pair = f"{login.username}:{login.secret}" if login.username else "<token>:"
        token = {} if login.username else {"identitytoken": login.secret}
        entry = {"auth": base64.b64encode(pair.encode()).decode(), **token}
        texts[_LOGINS] = json.dumps({"auths": {registry: entry}})
        variables["REGISTRY_AUTH_FILE"] = _LOGINS
    return Access("host", _host_registry_settings(), texts, variables)


def _host_registry_settings() -> dict[str, Path]:
    """Return the files that say how to reach and trust registries, by their paths in the jail."""
    names = ("policy.json", "registries.conf", "registries.conf.d", "registries.d", "certs.d")
    folders = (Path("/etc/containers"), Path.home() / ".config/containers")  # The user's come last, and win.
    files = [(f"/etc/containers/{name}", folder / name) for folder in folders for name in names]
    files += [(name, Path(name)) for name in (*_NAME_SERVICE_FILES, "/etc/docker/certs.d")]
    if named := os.environ.get("CONTAINERS_REGISTRIES_CONF"):
        files.append(("/etc/containers/registries.conf", Path(named).absolute()))
    return {name: file for name, file in files if os.access(file, os.R_OK)}
