import json
import os

import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from aos_operator.suites import files, folder, paths
from tests.task_folders import SANDBOX, aos_workload, harbor_task, write


def check(*arguments):
    return CliRunner().invoke(app, ["suite", "check", *map(str, arguments)], catch_exceptions=False)


def reasons(*arguments):
    return {
        it["id"]: it["reason"] for it in json.loads(check(*arguments, "--output", "json").stdout)["tasks"]
    }


def test_it_exits_0_only_if_all_are_supported(tmp_path):
    harbor_task(tmp_path / "plain")
    aos_workload(tmp_path / "w", {"streamed": 0})
    result = check(tmp_path, "--output", "json")
    said = json.loads(result.stdout)
    assert result.exit_code == 0
    assert [(it["id"], it["supported"]) for it in said["tasks"]] == [("plain", True), ("streamed", True)]
    assert [(it["name"], it["supported"]) for it in said["workloads"]] == [("w", True)]

    harbor_task(tmp_path / "gpu", SANDBOX + "gpus = 2")
    result = check(tmp_path)
    assert (result.exit_code, result.stdout.startswith("refused    gpu: needs 2 GPUs")) == (1, True)
    assert check(tmp_path, "--gpus", 2).exit_code == 0


@pytest.mark.parametrize(("name", "words"), [("none", "no such folder"), (".", "holds no tasks")])
def test_a_folder_without_tasks_is_an_error(tmp_path, name, words):
    result = check(tmp_path / name)
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_what_only_looks_like_a_task_is_not_passed_over(tmp_path):
    write(tmp_path, {"a/Task.toml": "", "b/task.yaml": "", "b/run-tests.sh": ""})
    harbor_task(tmp_path / "c", toml=None)
    a, b, c = reasons(tmp_path).values()
    assert "rename it to task.toml" in a
    assert "Terminal-Bench 1" in b
    assert "no task.toml" in c


def test_tasks_of_one_name_are_all_kept(tmp_path):
    for place in ("x/t", "y/t"):
        harbor_task(tmp_path / place)
    assert reasons(tmp_path) == {"x/t": "", "y/t": ""}


def test_nothing_outside_the_folder_is_read(tmp_path):
    suite = tmp_path / "suite"
    write(tmp_path, {"private/key": "", "suite/common/helper.py": "", "suite/.git/config": ""})
    targets = {"out": "../../../private/key", "folder": tmp_path / "private", "git": "../../.git/config"}
    for name, target in (targets | {"inside": "../../common", "loop": "."}).items():
        (harbor_task(suite / name) / "tests/link").symlink_to(target)
    os.mkfifo(harbor_task(suite / "pipe") / "tests/pipe")
    said = reasons(suite)
    assert all("leads out of the suite" in said[name] for name in targets)
    assert (said["inside"], "loop of links" in said["loop"], "is a pipe" in said["pipe"]) == ("", True, True)


def test_sizes_and_counts_have_limits(tmp_path, monkeypatch):
    with (harbor_task(tmp_path / "big") / "tests/data").open("wb") as file:
        file.truncate(paths.TASK_LIMIT.size + 1)
    assert "more than 4 GiB, the limit for a task" in reasons(tmp_path)["big"]
    monkeypatch.setattr(folder, "SUITE_LIMIT", paths.SUITE_LIMIT._replace(files=1))
    harbor_task(tmp_path / "small")
    assert "more than 1 files, the limit for a suite" in check(tmp_path).stderr


def test_folders_do_not_count_as_files(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "TASK_LIMIT", paths.TASK_LIMIT._replace(files=10))
    write(harbor_task(tmp_path / "fits"), {f"environment/{number}/file": "" for number in range(6)})
    harbor_task(tmp_path / "deep").joinpath("tests", *"abcdefghijk").mkdir(parents=True)
    found = reasons(tmp_path)
    assert (found["fits"], "more than 10 folders" in found["deep"]) == ("", True)


def test_a_name_cannot_drive_the_terminal(tmp_path):
    harbor_task(tmp_path / "a\x1b[2Jb")
    result = check(tmp_path)
    assert (result.exit_code, "\x1b" in result.output, "control characters" in result.output) == (
        1,
        False,
        True,
    )
