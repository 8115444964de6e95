"""Each kind of hook fails on real pods, and `aosctl explain` shows what it printed."""

import json

import pytest

from tests.e2e.scenes import READY_MADE, SIZE, build
from tests.e2e.test_services import compose_task, service
from tests.runs import alone, run, workload
from tests.stand_ins import timed_model_pod
from tests.task_folders import harbor_task, rewarding, script


def failing(word):
    """A script whose cause is not on its last line, which is all that a message holds."""
    return f"echo cause-of-{word}; echo giving up; exit 3"


def health_check(word):
    return f'[environment.healthcheck]\ncommand = "{failing(word)}"\nretries = 1\n'


def hooks(bench, *options, of="run"):
    """Returns the first of the last lines of each failed hook, by its title."""
    done = bench.aosctl("explain", of, *options, "--output", "json")
    assert done.returncode == 0, done.stderr
    return {it["title"]: it["lastLines"][0] for it in json.loads(done.stdout)["failedHooks"]}


def start(bench, manifest, folder):
    (file := folder.with_suffix(".json")).write_text(json.dumps(manifest))
    done = bench.aosctl("run", file, "--suite", folder)
    assert done.returncode in (0, 1), done.stderr


def test_the_output_of_agent_setup_is_shown_for_a_run_that_it_fails_and_is_masked_when_fetched(
    bench, tmp_path
):
    secret = "sk-a-private-key-0123456789"
    setup = f"echo using $MY_API_KEY; {failing('setup')}"
    agent = {"kind": "command", "command": "true", "setup": setup, "env": {"MY_API_KEY": secret}}
    tasks = [{"id": it, "instruction": "Go.", "test": "true"} for it in "ab"]
    shared = {
        "machine": {"sharing": "Container", "cpu": "200m", "memory": "128Mi"},
        "workloads": [workload()],
    }
    bench.kubectl.apply(run(tasks=tasks, agent=agent, isolated={"enabled": False}, **shared))
    program = f"printf '#!/bin/sh\\n{failing('it')}' > /usr/local/bin/codex; chmod +x /usr/local/bin/codex"
    model = timed_model_pod.start(bench.kubectl)
    bench.kubectl.apply(alone("program", agent={"kind": "codex", "setup": program}, model=model))
    assert [bench.ended(it)["phase"] for it in ("run", "program")] == ["Failed"] * 2

    for options in ((), ("--task", "b")):
        text = bench.aosctl("explain", "run", *options).stdout
        assert "agent.setup. Its last lines:" in text
        assert "\n    cause-of-setup\n    giving up\n" in text
    assert hooks(bench, of="program") == {"the agent's program, asked for its version": "cause-of-it"}
    assert "cause-of" not in bench.aosctl("logs", "run").stdout

    assert bench.aosctl("fetch", "run", "--to", tmp_path).returncode == 0
    file = text.rpartition("its output is in ")[2].strip()
    assert b"cause-of-setup" in (content := (tmp_path / file).read_bytes())
    assert secret.encode() not in content


@pytest.mark.long
def test_each_of_a_tasks_hooks_has_its_output_shown(bench, tmp_path):
    suite = tmp_path / "suite"
    harbor_task(suite / "a-fine", READY_MADE)
    harbor_task(suite / "health", READY_MADE + health_check("health"))
    steps = {"instruction.md": None, "steps/two/workdir/setup.sh": failing("step")}
    for name in ("one", "two"):
        steps[f"steps/{name}/instruction.md"] = "Go."
        steps[f"steps/{name}/solution/solve.sh"] = script("true")
        steps[f"steps/{name}/tests/test.sh"] = rewarding("true")
    harbor_task(
        suite / "step", READY_MADE + '[[steps]]\nname = "one"\n[[steps]]\nname = "two"\n', None, None, steps
    )
    collect = f'[verifier]\ncollect = [{{command = "true"}}, {{command = "{failing("collect")}"}}]\n'
    harbor_task(suite / "collect", f'artifacts = ["done"]\n{READY_MADE}{collect}')
    compose_task(
        suite / "crash", {"db": service(failing("db")), "idle": service("echo fine; sleep infinity")}
    )
    late = service(f"until [ -e /seen/go ]; do sleep 0.2; done; {failing('late')}", volumes=["data:/seen"])
    late["healthcheck"] = {"test": ["CMD", "true"]}
    with_volume = {"late": late, "main": {"volumes": ["data:/seen"]}}
    compose_task(suite / "late", with_volume, "touch done /seen/go; sleep 3", volumes={"data": None})
    entrypoint = f'FROM debian\nENTRYPOINT ["sh", "-c", "{failing("entrypoint")}"]\n'
    harbor_task(suite / "entrypoint", SIZE, files={"environment/Dockerfile": entrypoint})
    separate = f'artifacts = ["done"]\n{READY_MADE}[verifier]\nenvironment_mode = "separate"\n'
    separate += SIZE.replace("[", "[verifier.")
    harbor_task(suite / "grader", separate, files={"tests/Dockerfile": entrypoint})
    build(suite)

    start(bench, run(policies=[], parallelism=3, retries=1), suite)

    expected = {
        "a-fine": {},
        "health": {"the health check": "cause-of-health"},
        "step": {"the task's set-up of step 2": "cause-of-step"},
        "collect": {"collect hook 2": "cause-of-collect"},
        "crash": {"service db": "cause-of-db"},
        "late": {"service late": "cause-of-late"},
        "entrypoint": {"the image's entrypoint": "cause-of-entrypoint"},
        "grader": {"the image's entrypoint in the grader's pod": "cause-of-entrypoint"},
    }
    assert {task: hooks(bench, "--task", task) for task in expected} == expected
    assert len(hooks(bench)) == 5


def test_a_hook_that_fails_in_the_preflight_is_shown_after_the_run_has_ended(bench, tmp_path):
    suite = tmp_path / "suite"
    harbor_task(suite / "fine", READY_MADE)
    harbor_task(suite / "health", READY_MADE + health_check("health"))
    start(bench, run(policies=[], preflight=True, parallelism=2), suite)

    assert bench.status()["preflight"]["leftOut"] == 1
    assert hooks(bench) == hooks(bench, "--task", "health") == {"the health check": "cause-of-health"}
    assert hooks(bench, "--task", "fine") == {}
