import csv
import io
import json
import re

import pytest

from aos_operator.report import loading
from tests.stand_ins.sample_runs import HOSTILE_IDS, MODEL, hostile_run, rush
from tests.stand_ins.stored_run import Work, stored_run


def test_the_figures_of_a_run_that_can_be_worked_out_by_hand(aosctl, tmp_path):
    report = json.loads(aosctl("report", stored_run(tmp_path, rush()), "--output", "json").stdout)
    sequential, fixed = report["results"]
    assert (sequential["isolatedScore"], sequential["streamScore"], fixed["delta"]) == (100, 50, 0)
    assert (sequential["deltaParts"]["neverStarted"], sequential["deltaParts"]["cutOff"]) == (-25, -25)
    # One of four cores works throughout, and tasks wait for 25 s or for 10 s.
    assert [(it["cpuWhileWaitingPercent"], it["idleCoreSeconds"]) for it in (sequential, fixed)] == [
        (25, 75),
        (25, 30),
    ]
    assert (sequential["throughput"], fixed["throughput"]) == (0.8, 2)
    assert "too little data" in fixed["intervals"]["note"]
    assert [(it["policy"], it["times"]["wait"]["mean"]) for it in report["details"]] == [
        (None, 0),
        ("sequential", 10),
        ("fixed-2", 5),
    ]
    assert [(it["tag"], it["result"]["scored"], it["result"]["delta"]) for it in report["tags"]] == [
        ("first", 1, 0)
    ] * 2
    assert (report["card"]["images"], len(report["tasks"])) == ("sandbox:1@sha256:ab", 12)
    assert "stand-in" in report["notes"][0]


def test_tasks_can_be_excluded_in_the_run_or_afterwards(aosctl, tmp_path):
    def first_row(*arguments):
        return json.loads(aosctl("report", *arguments, "-o", "json").stdout)["results"][0]

    declared = first_row(stored_run(tmp_path / "a", rush(scoring={"exclude": ["d"]})))
    assert declared == first_row(stored_run(tmp_path / "b", rush()), "--exclude", "d")
    assert (declared["streamScore"], declared["excluded"]) == (66.67, 1)
    assert "--exclude: 'x' matches no task" in aosctl("report", tmp_path / "b", "--exclude", "x").stderr


@pytest.mark.parametrize("form", ["text", "markdown", "json", "csv"])
def test_no_form_carries_a_terminal_escape_or_a_secret(aosctl, tmp_path, form):
    said = aosctl("report", hostile_run(tmp_path), "--output", form).stdout
    assert "onerror" in said
    assert not re.search("[\x00-\x09\x0b\x0c\x0e-\x1f\x7f-\x9f]|sk-private", said)


def test_text_stays_text_in_a_spreadsheet_and_in_markdown(aosctl, tmp_path):
    aosctl("report", hostile_run(tmp_path / "run"), "--file", "tasks.CSV")
    saved = (tmp_path / "tasks.CSV").read_text(encoding="utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(saved)))
    assert {it["task"] for it in rows} == {HOSTILE_IDS[0], "'" + HOSTILE_IDS[1], HOSTILE_IDS[2], "d"}
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(saved), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    assert not re.search(r"(?<!\\)[<\[]", aosctl("report", tmp_path / "run", "-o", "markdown").stdout)


def test_results_as_csv_keep_numbers_as_numbers(aosctl, tmp_path):
    said = aosctl("report", hostile_run(tmp_path), "-o", "csv", "--rows", "results").stdout
    first = next(csv.DictReader(io.StringIO(said)))
    assert (
        float(first["intervals.delta.low"]) < float(first["delta"]) < float(first["intervals.delta.high"]) < 0
    )


@pytest.mark.parametrize("form", ["text", "markdown", "json", "csv", "html"])
def test_a_run_in_which_every_trial_failed_says_why(aosctl, tmp_path, form):
    result = aosctl("report", stored_run(tmp_path, rush(), lost=lambda _: "no such image"), "-o", form)
    assert (result.exit_code, "no such image" in result.stdout, "Failed" in result.output) == (0, True, True)


def test_a_journal_that_is_cut_short_is_not_scored_and_a_damaged_one_is_named(aosctl, tmp_path):
    (journal,) = stored_run(tmp_path, rush()).glob("trials/*-d-*/0/journal.jsonl")
    journal.write_bytes(journal.read_bytes()[:-10])
    report = json.loads(aosctl("report", tmp_path, "-o", "json").stdout)
    assert (report["results"][0]["scored"], "intervals" in report["results"][0]) == (3, False)
    assert "1 finished trial(s) have no journal here." in report["notes"]
    assert "missing some journals" in aosctl("report", tmp_path, "-o", "csv").stderr
    journal.write_bytes(journal.read_bytes().replace(b'"Started"', b'"Begun"'))
    result = aosctl("report", tmp_path)
    assert (result.exit_code, f"{journal}: line 7 is not a journal entry" in result.stderr) == (2, True)


def test_a_folder_that_has_been_through_windows_reads_the_same(aosctl, tmp_path):
    clean = aosctl("report", stored_run(tmp_path, rush()), "-o", "json").stdout
    for path in tmp_path.rglob("*.json*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert aosctl("report", tmp_path, "-o", "json").stdout == clean


@pytest.mark.parametrize("pattern", ["run.json", "trials/*-d-*/0/journal.jsonl"])
def test_a_file_saved_with_a_byte_order_mark_is_named_with_the_fix(aosctl, tmp_path, pattern):
    (path,) = stored_run(tmp_path, rush()).glob(pattern)
    path.write_text(path.read_text(), encoding="utf-8-sig")
    result = aosctl("report", tmp_path)
    assert result.exit_code == 2
    assert str(path) in result.stderr
    assert "fetch the run again" in result.stderr


def test_a_journal_that_lacks_a_line_is_named_and_nothing_is_scored(aosctl, tmp_path):
    (path,) = stored_run(tmp_path, rush()).glob("trials/*-d-*/0/journal.jsonl")
    path.write_text("".join(it for it in path.read_text().splitlines(True) if '"Graded"' not in it))
    result = aosctl("report", tmp_path)
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{path}: a line is missing before line" in result.stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "give a folder that `aosctl fetch` made"), ("{", "cannot be read"), ('{"format": 9}', "upgrade")],
)
def test_what_is_not_a_run_is_refused(aosctl, tmp_path, content, words):
    if content:
        (tmp_path / "run.json").write_text(content)
    result = aosctl("report", tmp_path)
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_a_leaderboard_ranks_only_runs_that_sat_the_same_examination(aosctl, tmp_path):
    def entrant(name, reward, **spec):
        manifest = rush(name, policies=[{"kind": "Fixed"}], model=MODEL | {"name": name}, **spec)
        return stored_run(tmp_path / name, manifest, lambda *_: Work(reward))

    folders = [entrant("low", 0.25), entrant("high", 1), entrant("big", 0.5, machine={"cpu": "8"})]
    folders.append(stored_run(tmp_path / "dead", rush("dead"), lost=lambda _: "gone"))
    board = json.loads(aosctl("report", *folders, "-o", "json").stdout)
    places = [(it["division"], it["rank"], it["run"]) for it in board["standings"]]
    assert (places, list(board["unranked"])) == ([(1, 1, "high"), (1, 2, "low"), (2, 1, "big")], ["dead"])
    assert "Tier w, division 2" in aosctl("report", *folders).stdout


def test_explain_names_what_kept_a_task_waiting(aosctl, tmp_path):
    folder = stored_run(tmp_path, rush())
    said = aosctl("explain", folder, "--task", "d").stdout
    assert "w under sequential, attempt 1: reward 0" in said
    assert "3 other task(s) ran while it waited, the longest a for 10s" in said
    assert "1 task(s): stopped at a time limit" in aosctl("explain", folder).stdout
    assert aosctl("explain", folder, "--task", "e").exit_code == 2


def test_a_run_that_is_shared_between_processes_gives_the_same_report(aosctl, tmp_path, monkeypatch):
    alone = aosctl("report", hostile_run(tmp_path), "-o", "json").stdout
    monkeypatch.setattr(loading, "BATCH_BYTES", 1)
    assert aosctl("report", tmp_path, "-o", "json").stdout == alone
    next(tmp_path.rglob("*.jsonl")).write_text("damaged\n")
    assert "line 1 is not a journal entry" in aosctl("report", tmp_path).stderr


@pytest.mark.parametrize(
    ("mode", "turns", "shown"), [("Public", 2, ("allowed", "4")), ("ModelOnly", 1, ("refused", None))]
)
def test_the_card_shows_the_providers_tools(aosctl, tmp_path, mode, turns, shown):
    manifest = rush(
        agent={"kind": "command", "command": "true"}, model=MODEL, network={"mode": mode}, policies=[]
    )
    folder = stored_run(tmp_path, manifest, lambda *_: Work(turns=turns))
    card = json.loads(aosctl("report", folder, "--output", "json").stdout)["card"]
    assert (card["providerTools"], card.get("providerToolCalls")) == shown


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_report_opens_with_the_display_name_and_the_notes(aosctl, tmp_path, form):
    agent = {"kind": "command", "command": "solve", "env": {"API_KEY": "sk-private"}}
    manifest = rush(agent=agent, displayName="New\nprompt", notes="Shorter.\n\nWith key sk-private")
    lines = aosctl("report", stored_run(tmp_path, manifest), "-o", form).stdout.replace("\\", "").splitlines()
    assert [it.removeprefix("# ") for it in lines if it][:3] == [
        "New prompt (run run)",
        "Shorter.",
        "With key **********",
    ]
