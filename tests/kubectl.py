"""kubectl, as a user would run it."""

import json
import subprocess
import time
import uuid


class RefusedError(Exception):
    pass


class Kubectl:
    def __init__(self, program, kubeconfig, namespace="default"):
        self._base = (program, kubeconfig)
        self.namespace = namespace

    def command(self, *arguments):
        program, kubeconfig = self._base
        return [str(program), "--kubeconfig", str(kubeconfig), "-n", self.namespace, *map(str, arguments)]

    def __call__(self, *arguments, stdin=None, timeout=400):
        done = subprocess.run(
            self.command(*arguments), input=stdin, capture_output=True, text=True, timeout=timeout
        )
        if done.returncode != 0:
            raise RefusedError(done.stderr)
        return done.stdout

    def within(self, namespace):
        return Kubectl(*self._base, namespace)

    def new_namespace(self):
        name = f"test-{uuid.uuid4().hex[:8]}"
        self("create", "namespace", name)
        return self.within(name)

    def apply(self, *manifests, flags=()):
        return self("apply", "-f", "-", *flags, stdin="\n".join(map(json.dumps, manifests)))

    def get(self, kind, name):
        return json.loads(self("get", kind, name, "-o", "json"))

    def items(self, kind, *flags):
        return json.loads(self("get", kind, *flags, "-o", "json"))["items"]


def eventually(look, what, limit=180):
    """The first true value that `look` gives. The limit only ends a test that would hang."""
    deadline = time.monotonic() + limit
    while time.monotonic() < deadline:
        if found := look():
            return found
        time.sleep(0.7)
    raise AssertionError(f"gave up waiting for {what}")
