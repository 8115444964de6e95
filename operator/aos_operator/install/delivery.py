"""Builds the images for `aosctl install`, and pushes them or loads them into kind or minikube."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from aos_operator.api.image_names import qualified
from aos_operator.errors import SetupError
from aos_operator.host import privileges
from aos_operator.host.commands import Report, failure, locked, output_of, run_logged, user_path_env
from aos_operator.images.buildah import Buildah
from aos_operator.images.operator import write_context
from aos_operator.images.tasks.builder import (
    Builder,
    StepError,
    plain_http_options,
    read_dockerfile,
    run_step,
)
from aos_operator.images.tasks.with_docker import DockerBuilder
from aos_operator.install import images as install_images
from aos_operator.install.root_steps import ExportImages, RootStep
from aos_operator.install.target import Kind, Minikube
from aos_operator.registry.architecture import own_architecture

ENGINES = ("docker", "podman")
_ENGINE_TIMEOUT_SECONDS = 20
# Applies to each build, push and load. It is long because builds under emulation are slow.
_STEP_TIMEOUT_SECONDS = 1800


def choose_engine(wanted: str | None, architecture: str) -> str | None:
    """Returns the path of docker or podman, or None to use buildah. Raises if nothing can build here."""
    for name in (it for it in ENGINES if wanted in (None, it)):
        if (program := shutil.which(name)) and _engine_is_running(program):
            return program
    if wanted in ENGINES:
        raise SetupError(f"{wanted} is not installed, or its engine does not answer. See: {wanted} info")
    if privileges.why_host_unsupported():
        raise SetupError(
            "Nothing here can build the images: no Docker or Podman engine answers, and buildah needs Linux"
            " and, in a container, privileges.\nInstall or start Docker or Podman, then try again."
        )
    if architecture != own_architecture():
        raise SetupError(
            f"The nodes are {architecture}, and buildah builds only for the host's {own_architecture()}.\n"
            f"Start Docker or Podman, which can emulate it, or run this on an {architecture} host."
        )
    return None


def _engine_is_running(program: str) -> bool:
    try:
        output_of([program, "info"], timeout=_ENGINE_TIMEOUT_SECONDS, env=user_path_env())
    except SetupError:
        return False
    return True


@dataclass(frozen=True)
class Loader:
    """The command that loads an image archive into a local cluster's nodes."""

    command: tuple[str, ...]  # the archive's path is appended
    environment: Mapping[str, str]
    list_command: tuple[str, ...] = ()  # lists the nodes' images, to verify the load


def loader_for(target: Kind | Minikube) -> Loader:
    """Returns the cluster's loader.

    Images travel as archives, because the engine that built them may not be the one that runs the nodes.
    """
    if isinstance(target, Kind):
        name, arguments = "kind", ["load", "image-archive", f"--name={target.name}"]
        settings = {"KIND_EXPERIMENTAL_PROVIDER": target.provider} if target.provider else {}
    else:
        name, arguments = "minikube", ["image", "load", f"--profile={target.profile}"]
        settings = {"MINIKUBE_WANTUPDATENOTIFICATION": "false"}
    if not (program := shutil.which(name)):
        raise SetupError(f"This is a {name} cluster, but {name} is not on PATH. Add it, or pass --registry.")
    # minikube exits 0 even if no node received the image.
    list_command = (
        (program, "image", "ls", f"--profile={target.profile}") if isinstance(target, Minikube) else ()
    )
    return Loader((program, *arguments), user_path_env() | settings, list_command)


@dataclass(frozen=True)
class Delivery:
    """Builds a set of images, and then pushes or loads each one."""

    images: Mapping[str, str]  # names, by role
    architecture: str
    engine: str | None  # None for buildah
    loader: Loader | None  # None to push
    folder: Path  # a working folder that the user owns; logs are left in it
    as_root: Callable[[RootStep], None]
    report: Report

    def run(self) -> None:
        # The folder is private, because package mirror settings may contain passwords.
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self.folder / "lock", self.report):
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch.mkdir()
            try:
                if self.engine:
                    self._deliver_with_engine(self.engine)
                else:
                    self._deliver_with_buildah()
            except StepError as error:
                cause = str(error).partition(". ")[0]  # the rest quotes the log, as `failure` does
                raise failure(f"{cause}.", log=error.log, fix=self._suggest_fix(error.log)) from None
            finally:
                shutil.rmtree(self._scratch, ignore_errors=True)

    def _deliver_with_engine(self, program: str) -> None:
        builder = DockerBuilder(
            program, self._scratch, _STEP_TIMEOUT_SECONDS, f"linux/{self.architecture}", lends_passwords=True
        )
        for role, name in self.images.items():
            if not builder.image_id(qualified(name)):
                self.report(f"Building {name} with {Path(program).name}")
                write_context(install_images.build_context(role), context := self._scratch / role)
                file = read_dockerfile(context / "Dockerfile")
                # Podman needs fully qualified base images.
                file = file.with_base_images({base: qualified(base) for base in file.base_images})
                builder.build(file, context, qualified(name), self._log("build", role))
            if self.loader:
                builder.save(name, self._archive(role), self._log("export", role))
                self._load(self.loader, role)
            else:
                self._push(builder, role)

    def _deliver_with_buildah(self) -> None:
        self.as_root(ExportImages(dict(self.images), str(self._scratch)))
        if self.loader:
            for role in self.images:
                self._load(self.loader, role)
            return
        # Push as the user, because root does not have the user's registry logins.
        buildah = Buildah(self.folder / "buildah", self._scratch)
        environment = buildah.write_settings()

        def run(action: str, log: Path, *arguments: str) -> None:
            run_step(buildah.command(*arguments), action, log, _STEP_TIMEOUT_SECONDS, environment)

        try:
            for role, name in self.images.items():
                # A relative path, because it may become the image's name, which allows no capital or space.
                source = f"docker-archive:{self._archive(role).relative_to(self.folder)}"
                run(f"Reading the {role} image", log := self._log("import", role), "pull", "--quiet", source)
                image, target = log.read_text("utf-8", "replace").split()[-1], qualified(name)
                self.report(f"Pushing {name}")
                options = plain_http_options(target)
                run("The push", self._log("push", role), "push", *options, image, f"docker://{target}")
        finally:
            output_of(
                buildah.command("rmi", "--all", "--force"), timeout=_STEP_TIMEOUT_SECONDS, env=environment
            )

    def _push(self, builder: Builder, role: str) -> None:
        self.report(f"Pushing {self.images[role]}")
        name = qualified(self.images[role])
        builder.push(name, name, self._log("push", role))

    def _load(self, loader: Loader, role: str) -> None:
        name, log = self.images[role], self._log("load", role)
        fix = "Check that the cluster runs on this machine and has free disk space, or pass --registry."
        self.report(f"Loading {name} into the nodes")
        run_logged(
            [*loader.command, self._archive(role)],
            action=f"Loading the {role} image",
            log=log,
            fix=fix,
            timeout=_STEP_TIMEOUT_SECONDS,
            env=loader.environment,
        )
        if loader.list_command and name not in output_of(loader.list_command, env=loader.environment):
            raise failure(f"The nodes did not receive the {role} image.", log=log, fix=fix)
        self._archive(role).unlink()

    def _suggest_fix(self, log: Path) -> str:
        if not log.name.startswith("push"):
            return "Fix the error in the log, or choose another builder with --builder, then try again."
        program = Path(self.engine).name if self.engine else "buildah"
        host = qualified(next(iter(self.images.values()))).partition("/")[0]
        return (
            f"Check that the repository exists and that you may push to it. To log in: {program} login {host}"
        )

    @property
    def _scratch(self) -> Path:
        return self.folder / "scratch"

    def _archive(self, role: str) -> Path:
        return self._scratch / f"{role}.tar"

    def _log(self, action: str, role: str) -> Path:
        return self.folder / f"{action}-{role}.log"
