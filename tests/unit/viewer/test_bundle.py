"""What a static copy holds, and what it leaves out."""

import json
import re

import msgspec
import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from aos_operator.store.archive import FolderArchive
from aos_operator.stream.proof import Finding, PreflightRecord
from tests.stand_ins.sample_runs import rush
from tests.stand_ins.stored_run import Work, stored_run
from tests.stand_ins.talking_run import ANSWER, KEY, LAST_WORDS, add_files, talking_run


def bundle(*arguments):
    return CliRunner().invoke(app, ["view", *map(str, arguments)], catch_exceptions=False)


def everything_in(folder):
    return b"".join(it.read_bytes() for it in (folder / "data").rglob("*") if it.is_file()).decode(
        errors="replace"
    )


@pytest.mark.parametrize("with_graders", [False, True])
def test_it_never_has_a_credential_and_quotes_graders_only_on_request(tmp_path, with_graders):
    folder = talking_run(tmp_path / "run")
    stored = FolderArchive(folder).stored
    preflight = PreflightRecord(
        4, 3, unproven=(Finding("a", "its solution printed 1234567"),), has_passed=True
    )
    (folder / "run.json").write_bytes(
        msgspec.json.encode(msgspec.structs.replace(stored, preflight=preflight))
    )

    assert bundle(folder, "--bundle", tmp_path / "copy", *["--with-graders"] * with_graders).exit_code == 0
    held = everything_in(tmp_path / "copy")
    assert (LAST_WORDS in held, KEY in held, str(tmp_path) in held) == (True, False, False)
    assert (ANSWER in held, "1234567" in held) == (with_graders, with_graders)


@pytest.mark.parametrize("with_graders", [False, True])
def test_what_the_reference_agent_printed_and_left_is_a_reference(tmp_path, with_graders):
    folder = add_files(stored_run(tmp_path / "run", rush()), text="what the solution wrote")
    bundle(folder, "--bundle", tmp_path / "copy", *["--with-graders"] * with_graders)
    (task,) = (
        json.loads(it.read_text()) for it in (tmp_path / "copy").glob("data/**/run-a-*/tasks/a/task.json")
    )
    assert ("what the solution wrote" in task["outputs"]["the agent"]) == with_graders
    assert any((tmp_path / "copy").rglob("*.tar")) == with_graders
    assert "stand-in" in task["run"]["standInNotes"][0]


def test_a_lost_trial_keeps_its_reason_and_not_what_it_quoted(tmp_path):
    folder = stored_run(tmp_path / "run", rush(), lambda *_: Work(), lambda trial: trial.policy and ANSWER)
    bundle(folder, "--bundle", tmp_path / "copy")
    held = everything_in(tmp_path / "copy")
    assert ("Left out: ErrImagePull" in held, ANSWER in held) == (True, False)


def test_a_run_that_succeeded_in_part_does_not_quote_its_lost_trial(tmp_path):
    folder = stored_run(tmp_path / "run", rush())
    run = json.loads((folder / "run.json").read_text())
    run["resource"]["status"]["message"] = f"1 of 9 trials were lost to the infrastructure, such as {ANSWER}"
    (folder / "run.json").write_text(json.dumps(run))
    bundle(folder, "--bundle", tmp_path / "copy")
    held = everything_in(tmp_path / "copy")
    assert ("Succeeded" in held, ANSWER in held) == (True, False)


def test_the_reference_agents_last_words_are_left_out_even_without_an_exit_code(tmp_path):
    folder = stored_run(tmp_path / "run", rush(), lambda *_: Work(0, message=ANSWER))
    for journal in folder.rglob("journal.jsonl"):
        journal.write_bytes(re.sub(b'"Completed"|"TimedOut"', b'"GaveUp"', journal.read_bytes()))
    bundle(folder, "--bundle", tmp_path / "copy")
    held = everything_in(tmp_path / "copy")
    assert ("GaveUp" in held, ANSWER in held) == (True, False)


def test_a_task_id_cannot_name_a_file(tmp_path):
    folder = talking_run(tmp_path / "run", ids=["../../../../../../../escaped", "a.html"])
    bundle(folder, "--bundle", tmp_path / "copy")
    assert {it.name for it in tmp_path.iterdir()} == {"run", "copy"}
    assert {it.suffix for it in (tmp_path / "copy/data").rglob("*") if it.is_file()} == {
        ".json",
        ".png",
        ".tar",
    }


def test_a_folder_in_use_is_refused_and_a_failure_leaves_nothing(tmp_path):
    folder = talking_run(tmp_path / "run")
    refused = bundle(folder, "--bundle", folder)
    assert (refused.exit_code, "is not empty" in refused.stderr) == (2, True)
    journal = max(folder.rglob("journal.jsonl"))
    journal.write_bytes(journal.read_bytes().replace(b'"Started"', b'"Begun"'))
    failed = bundle(folder, "--bundle", tmp_path / "copy")
    assert (failed.exit_code, str(journal) in failed.stderr, list((tmp_path / "copy").iterdir())) == (
        2,
        True,
        [],
    )


def test_of_several_runs_the_one_whose_status_is_unreadable_is_named(tmp_path):
    for name in ("good", "odd"):
        stored_run(tmp_path / "runs" / name, rush(name))
    file = tmp_path / "runs/odd/run.json"
    file.write_text(file.read_text().replace("Succeeded", "Triumphed"))
    failed = bundle(tmp_path / "runs", "--bundle", tmp_path / "copy")
    assert (failed.exit_code, "the status of run odd cannot be read" in failed.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        (["--with-graders"], "add --bundle"),
        (["--bundle", "copy"], "name the runs"),
        (["./run", "--bundle", "copy", "--port", "1"], "leave out --port"),
        (["./missing"], "give a folder that `aosctl fetch` made"),
    ],
)
def test_wrong_options_name_the_fix(options, fix):
    done = bundle(*options)
    assert (done.exit_code, fix in done.stderr) == (2, True)
