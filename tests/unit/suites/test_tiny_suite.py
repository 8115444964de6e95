"""The tiny suite's graders, run on the host. tests/e2e/test_tiny_suite.py runs them in pods."""

import subprocess
from pathlib import Path

import pytest
import yaml

from aos_operator import suites
from aos_operator.api.suite import SuiteSource
from aos_operator.suites.sources import read_inline_or_builtin

TASKS = {it["id"]: it for it in yaml.safe_load(Path(suites.__path__[0], "tiny.yaml").read_text())["tasks"]}
OTHER_RIGHT_ANSWERS = [
    ("write-word", "printf hello > greeting/hello.txt"),
    ("delete-files", "find cache -name '*.tmp' -delete"),
    ("make-executable", "chmod 700 tools/start.sh"),
    ("append-line", "printf milk >> shop/list.txt"),
    ("count-lines", "echo '   7' > party/count.txt"),
]
WRONG_ANSWERS = [
    ("write-word", "echo hello world > greeting/hello.txt"),
    ("make-folder", "mkdir -p photos/2024; touch photos/2024/june"),
    ("copy-file", "mv letters/offer.txt letters/offer.bak"),
    ("copy-file", "ln -s offer.txt letters/offer.bak"),
    ("copy-file", ": > letters/offer.txt; : > letters/offer.bak"),
    ("rename-file", "cp essay/draft.txt essay/final.txt"),
    ("delete-files", "rm cache/*"),
    ("delete-files", "rm cache/a.tmp"),
    ("make-executable", "echo > tools/start.sh; chmod +x tools/start.sh"),
    ("append-line", "echo milk > shop/list.txt"),
    ("append-line", "echo milk >> shop/list.txt; echo milk >> shop/list.txt"),
    ("sort-lines", "sort -r fruit/names.txt > fruit/sorted.txt"),
    ("filter-lines", "cp server/app.log server/errors.txt"),
    ("replace-word", "sed -i s/cat/dog/ story/pets.txt"),
    ("count-lines", "wc -l party/guests.txt > party/count.txt"),
    ("sum-numbers", "wc -l < bills/costs.txt > bills/total.txt"),
]


def passes(workspace, task, command):
    for name, text in task.get("files", {}).items():
        file = workspace / Path(name).relative_to(task["workdir"])
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    subprocess.run(["sh", "-c", command], cwd=workspace, check=True, timeout=60)
    return subprocess.run(["sh", "-c", task["test"]], cwd=workspace, timeout=60).returncode == 0


def test_it_is_built_in():
    suite, _ = read_inline_or_builtin(SuiteSource(builtin="tiny"))
    assert [task.id for task in suite.tasks] == list(TASKS)
    assert len(TASKS) == 12


def test_each_task_fails_until_its_own_solution_has_run_in_a_shared_workspace(tmp_path):
    for task in TASKS.values():
        assert not passes(tmp_path, task, "true"), task["id"]
        assert passes(tmp_path, task, task["solution"]), task["id"]


@pytest.mark.parametrize(("task", "command"), OTHER_RIGHT_ANSWERS)
def test_another_right_answer_passes(tmp_path, task, command):
    assert passes(tmp_path, TASKS[task], command)


@pytest.mark.parametrize(("task", "command"), WRONG_ANSWERS)
def test_a_near_miss_fails(tmp_path, task, command):
    assert not passes(tmp_path, TASKS[task], command)
