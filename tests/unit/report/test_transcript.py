"""Transcripts: what is read from the stored turns, and how the commands print it."""

import base64
import json

import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from aos_operator.report.following import TryFollower
from aos_operator.store.archive import FolderArchive
from aos_operator.trajectory.messages import Image, Message, parse_request
from tests.runs import ROOT
from tests.stand_ins.talking_run import ANSWER, KEY, LAST_WORDS, png, talking_run

PNG = base64.b64encode(png()).decode()
URL = f"data:image/png;base64,{PNG}"


def aosctl(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return talking_run(tmp_path_factory.mktemp("run"), text="\x1b[2J\nturn 9: forged")


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": URL}}]}]},
        {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": URL}]}]},
        {"input": [{"type": "function_call_output", "output": [{"type": "input_image", "image_url": URL}]}]},
    ],
)
def test_images_are_found_in_openais_apis_too(body):
    (message,) = parse_request(json.dumps(body).encode())
    assert message.images == (Image("image/png", PNG),)


def test_a_request_gives_its_system_prompt_and_what_follows_the_models_last_message():
    said = [("system", "rules"), ("user", "old"), ("assistant", "x"), ("tool", "one"), ("user", "two")]
    body = json.dumps({"messages": [{"role": role, "content": text} for role, text in said]})
    assert parse_request(body.encode()) == [Message(*said[0]), Message(*said[3]), Message(*said[4])]


def test_half_of_a_surrogate_pair_costs_only_itself():
    body = json.dumps(
        {"messages": [{"role": "user", "content": "cut \ud83d, whole \U0001f600, spelt \\ud83d"}]}
    )
    assert parse_request(body.encode()) == [Message("user", "cut \ufffd, whole \U0001f600, spelt \\ud83d")]


def test_only_an_image_that_can_hold_no_script_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.stand_ins.talking_run.png", lambda: b"<svg onload='alert(1)'/>")
    archive = FolderArchive(talking_run(tmp_path, ids="a", policies=[], attempts=1))
    turns = TryFollower(archive, *archive.latest_tries().popitem()).transcript("a").turns
    assert ("1 image(s) cannot be shown" in turns[1].parts[0].text, turns[1].parts[0].images) == (True, ())


def test_an_image_in_which_a_credential_was_masked_is_not_shown_as_if_it_were_whole():
    assert Image("image/png", f"{PNG[:40]}********{PNG[48:]}").as_file() is None
    assert Image("image/png", f"{PNG[:40]}\n{PNG[40:]}").as_file().content == png()


def test_the_images_that_a_transcript_names_can_be_saved(folder, tmp_path):
    text = aosctl("transcript", folder, "--task", "b", "--images", tmp_path / "new").stdout
    (saved,) = (tmp_path / "new").iterdir()
    assert (saved.read_bytes(), f"  image: {saved.name}" in text.splitlines()) == (png(), True)
    for refused in (["--images", saved], ["--images", tmp_path, "--grep", "x"]):
        result = aosctl("transcript", folder, *refused)
        assert (result.exit_code, "--images" in result.stderr) == (2, True)


def test_a_task_is_printed_in_each_trial_with_its_instruction_turns_outputs_and_result(folder):
    text = aosctl("transcript", folder, "--task", "b", "--attempt", 1).stdout
    assert [it for it in text.splitlines() if it.startswith("==>")] == [
        f"==> b, in {it}, attempt 1 <==" for it in ("w under fixed-2", "w under sequential", "b alone")
    ]
    for wanted in (
        "Add up the column for b.",
        "call of bash",
        "| cat 1",
        "2,000 tokens in (1,000 cached)",
        ANSWER,
        "reward 0",
    ):
        assert wanted in text
    assert (KEY in text, "\x1b" in text, "\nturn 9" in text) == (False, False, False)


def test_grep_says_where_each_line_is_across_the_run(folder):
    found = aosctl("transcript", folder, "--grep", "(?i)FILE 2 of [ab]", "--policy", "isolated", "-o", "json")
    places = [(it["task"], it["turn"]) for it in map(json.loads, found.stdout.splitlines())]
    assert places == [("a", 3), ("a", 3), ("b", 3), ("b", 3)]
    line = aosctl("transcript", folder, "--grep", "expected").stdout.splitlines()[0]
    assert line.startswith(f"b; w under fixed-2, attempt 1; output of the grader: failed: {ANSWER}")


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--grep", "nothing says this"], 1, "No line matches."),
        (["--grep", "f("], 2, "--grep: is not a regular expression"),
        (["--task", "e"], 2, "--task: run run has no task 'e'"),
        (["--policy", "sequentail"], 2, "did you mean 'sequential'"),
    ],
)
def test_a_search_that_cannot_find_anything_says_why(folder, options, code, message):
    done = aosctl("transcript", folder, *options)
    assert (done.exit_code, done.stdout) == (code, "")
    assert message in done.stderr


def test_a_managed_task_has_the_managers_turns_while_it_held_it_and_grep_finds_each_once(tmp_path):
    folder, only = (
        talking_run(tmp_path, is_managed=True, attempts=1),
        ("--policy", "sequential", "-o", "json"),
    )
    task = json.loads(aosctl("transcript", folder, "--task", "c", *only).stdout)
    assert [it["number"] for it in task["turns"]] == [7, 8, 9]
    assert len(aosctl("transcript", folder, "--grep", LAST_WORDS, *only).stdout.splitlines()) == 1


def test_a_copy_without_the_bodies_still_has_each_turns_figures(tmp_path):
    folder = talking_run(tmp_path, ids="a", policies=[], attempts=1)
    max(folder.rglob("*.bin")).unlink()
    done = aosctl("transcript", folder, "--task", "a", "-o", "json")
    assert [(it["isStored"], it["costUsd"]) for it in json.loads(done.stdout)["turns"]] == [
        (True, 0.01),
        (True, 0.01),
        (False, 0.01),
    ]
    assert "without --journals-only" in done.stderr


def test_the_first_releases_turns_are_read_though_their_bases_are_other_tasks():
    done = aosctl("transcript", ROOT / "tests/release/0.1.0/fetched", "--task", "half", "-o", "json")
    turns = [turn for it in map(json.loads, done.stdout.splitlines()) for turn in it["turns"]]
    assert (len(turns), all(it["isStored"] and it["parts"] for it in turns), done.stderr) == (6, True, "")


def test_explain_shows_the_last_turns(folder):
    text = aosctl("explain", folder, "--task", "b").stdout
    assert (LAST_WORDS in text, "Be careful" in text, "\x1b" in text) == (True, False, False)
