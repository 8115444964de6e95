"""As in ALE, every task gets a desktop where it can, and only a task that needs one insists."""

import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.planning.design import build_design
from aos_operator.planning.manifests import validate_manifest
from aos_operator.suites.folder import read_folder
from tests.ale_tasks import ale_task
from tests.runs import run

SUITE = {
    "digest": "sha256:" + "0" * 64,
    "defaults": {"image": "ale:1"},
    "data": {"claimName": "data"},
    "overrides": {"memory": "1Gi"},
}
UNUSABLE = [{"agent": {"kind": "mini-swe-agent"}}, {"machine": {"sharing": "Container"}}]


def plan(folder, **spec):
    usual = {"suite": SUITE, "agent": {"kind": "codex"}, "model": {"name": "m", "url": "http://vllm:8000/v1"}}
    return validate_manifest(run(**usual | spec), read_folder(folder)[0])


def test_every_task_gets_the_tools_and_only_one_that_needs_them_is_reported_so(tmp_path):
    ale_task(tmp_path)
    ale_task(tmp_path, card={"taskPrompt": "Use the GUI."}, task="sums/draw")
    made = plan(tmp_path)
    assert [[server.name for server in it.mcp_servers] for it in made.tasks.values()] == [["cua"], ["cua"]]
    assert build_design(made).desktop_tasks == ("sums/draw",)


@pytest.mark.parametrize("spec", UNUSABLE)
def test_a_run_that_can_give_no_desktop_loses_only_the_tasks_that_need_one(tmp_path, spec):
    ale_task(tmp_path)
    (task,) = plan(tmp_path, **spec).tasks.values()
    assert (task.desktop, task.mcp_servers) == (None, ())
    ale_task(tmp_path, card={"taskPrompt": "Use the GUI."})
    with pytest.raises(InvalidInputError, match="has a desktop"):
        plan(tmp_path, **spec)
