"""Builds images with Docker's BuildKit, or with Podman, which accepts the same commands.

The engine decides what a build can reach, and it is usually the host's network, as the host's root.
"""

from dataclasses import replace
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.host.commands import output_of, user_path_env
from aos_operator.images.containerd import ImageStore
from aos_operator.images.tasks.builder import (
    Builder,
    OpenStore,
    StepError,
    plain_http_options,
    run_step,
    write_dockerfile,
)
from aos_operator.suites.dockerfile import Dockerfile


class DockerBuilder(Builder):
    def __init__(
        self,
        program: str,
        scratch: Path,
        time_limit: float,
        platform: str | None = None,
        *,
        lends_passwords: bool,
    ) -> None:
        self._program = program
        self._platform = platform
        super().__init__(scratch, time_limit, lends_passwords=lends_passwords)
        self._environment = {"DOCKER_BUILDKIT": "1", **user_path_env()}
        self._output("version")  # If the daemon is down, fail once here instead of for each task.

    def image_id(self, name: str) -> str | None:
        try:
            return self._output("image", "inspect", "--format={{.Id}}", name)
        except SetupError:
            return None

    def import_archive(self, archive: Path, name: str, log: Path) -> None:
        self._run(f"Reading {archive}", log, "load", "--quiet", f"--input={archive}")
        loaded = [
            line.split()[-1]
            for line in log.read_text("utf-8", "replace").splitlines()
            if line.startswith("Loaded image")
        ]
        if not loaded:
            raise StepError(f"Docker found no image in {archive}.", log)
        self._output("tag", loaded[-1], name)

    def build(self, dockerfile: Dockerfile, context: Path, name: str, log: Path) -> None:
        # Docker has no --volume for builds, so each RUN mounts the mirror settings as secrets.
        mirror_files = self._mirrors.write(self._scratch)
        mounts = [
            f"--mount=type=secret,id=aos-{it.name},target={mirror_files[it]},mode=0444" for it in mirror_files
        ]
        steps = (
            replace(it, flags=(*it.flags, *mounts)) if it.keyword == "RUN" else it
            for it in dockerfile.instructions
        )
        file = write_dockerfile(replace(dockerfile, instructions=tuple(steps)), self._scratch / "Dockerfile")
        options = [
            *(f"--secret=id=aos-{it.name},src={it}" for it in mirror_files),
            # Pass only the names, because a proxy's URL may hold a password.
            *(f"--build-arg={name}" for name in self._mirrors.variables),
            *([f"--platform={self._platform}"] if self._platform else []),
            "--progress=plain",
            "--load",
        ]
        command = [self._program, "build", *options, f"--file={file}", f"--tag={name}", str(context)]
        with self._explaining_withheld_passwords():
            run_step(command, "The build", log, self._time_limit, self._environment | self._mirrors.variables)

    def pull(self, name: str, log: Path, *, is_users_choice: bool) -> None:
        self._run(f"Pulling {name}", log, "pull", name)

    def push(self, name: str, target: str, log: Path) -> None:
        self._output("tag", name, target)
        options = plain_http_options(target) if Path(self._program).name == "podman" else []
        self._run("The push", log, "push", *options, target)

    def save(self, name: str, archive: Path, log: Path) -> None:
        self._run("The export", log, "save", f"--output={archive}", name)

    def load(self, name: str, target: str, images: ImageStore, open_store: OpenStore, log: Path) -> None:
        archive = self._scratch / "saved.tar"
        self._output("tag", name, target)
        self.save(target, archive, log)
        with open_store() as store:
            store.load(archive, [target])

    def _output(self, *arguments: str) -> str:
        return output_of([self._program, *arguments], timeout=self._time_limit, env=self._environment).strip()

    def _run(self, action: str, log: Path, *arguments: str) -> None:
        run_step([self._program, *arguments], action, log, self._time_limit, self._environment)
