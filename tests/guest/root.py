"""A Linux distribution in a folder, with a copy of this checkout installed as a user would install it."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from aos_operator.host.commands import ISOLATING_PREFIX, SYSTEM_PATH, remove_tree, run_logged
from aos_operator.images import keyring
from aos_operator.images.mirrors import Mirrors
from tests.runs import ROOT

CHECKOUT = "/src"
_ENTER = Path(__file__).with_name("enter.sh")
_STEP_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Root:
    folder: Path

    def path(self, inner):
        return self.folder / str(inner).lstrip("/")

    def bootstrap(self, suite, mirrors, options, home, report):
        """Creates the folder with mmdebstrap, unless it was made from the same arguments."""
        stamp, inputs = self.path("bootstrapped"), repr([suite, mirrors, options])
        if stamp.exists() and stamp.read_text() == inputs:
            return
        report(f"Installing a system into {self.folder}")
        remove_tree(self.folder)
        with tempfile.NamedTemporaryFile("w") as settings:
            settings.write(Mirrors.of_host().apt)
            settings.flush()
            command = ["mmdebstrap", "--mode=root", "--variant=apt", f"--aptopt={settings.name}", *options]
            launcher = [*ISOLATING_PREFIX, *keyring.launcher(home, report)]
            self._run_logged("mmdebstrap", [*launcher, *command, suite, self.folder, *mirrors])
        stamp.write_text(inputs)

    def copy_checkout(self):
        """Replaces the copy but for its .venv. An edit of the checkout then cannot disturb a run."""
        copy = self.path(CHECKOUT)
        copy.mkdir(exist_ok=True)
        for entry in copy.iterdir():
            if entry.name != ".venv":
                remove_tree(entry)
        ignore = shutil.ignore_patterns(".*", "__pycache__", "dist")
        shutil.copytree(ROOT, copy, symlinks=True, ignore=ignore, dirs_exist_ok=True)

    def command(self, *command, mounts):
        """Runs with this folder as /, in namespaces that end with it. `mounts` maps inner paths to ours."""
        pairs = [it for inner, outer in mounts.items() for it in (outer, inner)]
        return [*ISOLATING_PREFIX, "sh", _ENTER, self.folder, *pairs, "--", *command]

    def run(self, name, script, mounts=None):
        """Runs a shell script in the checkout's copy, with the host's network and its mirrors."""
        host = Mirrors.of_host()
        with tempfile.TemporaryDirectory() as folder:
            settings = {inner: outer for outer, inner in host.write(Path(folder)).items()}
            variables = {**host.variables, "LANG": "C.UTF-8", "HOME": "/root", "PATH": SYSTEM_PATH}
            if host.certificates:
                variables["SSL_CERT_FILE"] = "/run/host-certificates.pem"
            shell = ["env", "-i", *map("=".join, variables.items()), "sh", "-ec", f"cd {CHECKOUT}; {script}"]
            self._run_logged(name, self.command(*shell, mounts=settings | (mounts or {})))

    def _run_logged(self, name, command):
        run_logged(
            command,
            action=f"The step {name} in {self.folder}",
            log=self.folder.with_name(f"{self.folder.name}-{name}.log"),
            fix=f"Fix what the log names, or delete {self.folder} to start again.",
            timeout=_STEP_TIMEOUT_SECONDS,
        )
