"""An image's USER and ENTRYPOINT, whether it is built from a Dockerfile or ready-made."""

from dataclasses import replace

from tests.conformance.case import ERROR, REFUSED, Case, Other, says
from tests.conformance.cases.commands import DEV, ROOT, WHO, probe
from tests.conformance.cases.processes import ANSWERS, AWAIT_SERVER
from tests.conformance.images import AS_DEV, DROPS_ROOT, EXITS, SERVES

BESIDE = "the entrypoint runs beside our supervisor"


def after(file, **environment):
    """Harbor does not wait for an entrypoint, so a task that needs its work has a health check."""
    check = {"command": f"[ -s {file} ]", "interval_sec": 0.2, "retries": 100}
    return {"environment": {"healthcheck": check} | environment}


EITHER_WAY = [
    *(probe("images-user", it, WHO, DEV, image=AS_DEV) for it in ("solution", "test", "health")),
    Case(
        "entrypoint-user",
        says("cat /tmp/entrypoint", "dev /home/dev /home/dev"),
        config=after("/tmp/entrypoint"),
        image=AS_DEV,
    ),
    Case("entrypoint-in-foreground", ANSWERS, AWAIT_SERVER, image=SERVES),
]

CASES = [
    *EITHER_WAY,
    *(replace(it, name=f"ready-made-{it.name}", is_ready_made=True) for it in EITHER_WAY),
    probe("images-user", "collect", WHO, DEV, {"agent": {"user": "root"}}, AS_DEV),
    probe("root-over-images-user", "solution", WHO, ROOT, {"agent": {"user": "root"}}, AS_DEV),
    probe(
        "apart-from-entrypoint",
        "solution",
        'echo "$(id -un) $PWD $(umask) ${EXPORTED-unset}"',
        "root /srv/job 0022 unset",
        image=DROPS_ROOT,
    ),
    Case(
        "entrypoint-arguments",
        says("cat /tmp/arguments", "sh -c sleep infinity") + " && [ ! -e /tmp/cmd ]",
        config=after("/tmp/arguments"),
        image=DROPS_ROOT,
    ),
    Case(
        "entrypoint-variables",
        says("cat /tmp/variable", "task"),
        config=after("/tmp/variable", env={"A": "task"}),
        image=DROPS_ROOT,
        ack=Other(0, "ack gives the task's variables to commands only"),
    ),
    Case("entrypoint-exits", image=EXITS, docker=ERROR, ours=Other(1, BESIDE)),
    # A variable hides from `suite check` what the test needs.
    Case(
        "entrypoint-is-pid-1",
        "pid=1; grep -qa http.server /proc/$pid/cmdline",
        AWAIT_SERVER,
        image=SERVES,
        ours=Other(0, BESIDE),
    ),
    Case(
        "entrypoint-is-pid-1-plainly",
        "grep -qa http.server /proc/1/cmdline",
        AWAIT_SERVER,
        image=SERVES,
        ours=Other(REFUSED, BESIDE),
    ),
    Case("pid-1-environment", "pid=1; grep -qa PATH= /proc/$pid/environ", ours=Other(0, BESIDE)),
]
