"""What users read of a replay: its report, its comparison with another, and its tables."""

import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from aos_operator import sdk
from aos_operator.api.problems import InvalidInputError
from aos_operator.api.status import Phase, RunStatus
from aos_operator.cli.main import app
from aos_operator.cli.progress import show_results
from aos_operator.report.sweep import REPLAY_NOTE
from aos_operator.sdk.reruns import regrade_manifests, stored_manifests
from aos_operator.store.archive import FolderArchive
from aos_operator.store.exchanges import Exchange, Packer
from aos_operator.stream import journal
from aos_operator.stream.events import Turn
from tests.stand_ins.replayed_run import Server, conversations, loaded_server, replay_design, stored_replay
from tests.stand_ins.sample_runs import noisy_run
from tests.task_folders import write


def aosctl(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def words(text):
    return " ".join(text.replace("\\", "").split())


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    return [loaded_server(folder, name, speed) for name, speed in {"old": 1, "new": 2, "mid": 1.5}.items()]


def chat(folder, name="chat", **options):
    return stored_replay(
        folder / name, replay_design(conversations(a=(2, 0), b=(3, 0)), [1]), name=name, **options
    )


@pytest.mark.parametrize("output", ["text", "markdown", "json", "html"])
def test_every_format_marks_the_points_that_mislead_and_disclaims_mlperf(servers, output):
    text = words(aosctl("report", servers[0], "-o", output).stdout)
    assert "not an MLPerf result" in text
    assert "In fixed-16, the client was at least 90% busy" in text
    assert "In fixed-8, turns failed" in text
    assert ("ClientSaturated" if output == "json" else "fixed-16 (client saturated)") in text


def test_a_report_has_nothing_about_agents_machines_or_passing(servers):
    text = aosctl("report", servers[0]).stdout.lower()
    assert [
        it for it in ("pass", "idle", "machine", "network", "never started", "stopped") if it in text
    ] == []
    assert "1 task(s): the server failed a turn" in text


def test_a_short_window_is_pointed_out_with_its_fix(tmp_path):
    run = stored_replay(tmp_path, replay_design(conversations(a=1, b=9), [1, 2]))
    (note,) = (it for it in sdk.report(run).notes if "window" in it)
    assert note.startswith("In fixed-2, ")
    assert "agent.replay.conversations" in note


def test_the_tables_agree_on_the_window_and_on_the_accuracy(servers):
    with pytest.warns(sdk.AosWarning):
        data = sdk.load(servers[0])
    point = data.sweep().set_index("policy").loc["fixed-4"]
    turns = data.turns().query("policy == 'fixed-4'")
    held = turns[turns.in_window]
    assert (point.turns_measured, point.turns_sent) == (len(held), len(turns))
    assert len(held) < len(turns)
    assert point.system_tps == round(
        held.output_tokens.sum() / max(held.sent_seconds + held.latency_seconds), 2
    )
    tasks = data.tasks().query("policy == 'fixed-4'")
    by_turn = (tasks.credit * tasks.scored_turns).sum() / tasks.scored_turns.sum()
    assert round(100 * by_turn, 2) == data.results().set_index("policy").stream_score["fixed-4"] == 40
    assert set(tasks[tasks.credit.isna()].task.str[0]) == {"d"}
    assert list(data.sweep().caveats) == [*[""] * 4, "FailedTurns", "ClientSaturated"]


def test_other_runs_have_no_sweep_and_no_window(tmp_path):
    data = sdk.load(noisy_run(tmp_path, "agent", attempts=1))
    assert data.sweep().empty
    assert list(data.turns().in_window.isna().unique()) == [True]


def test_a_replay_with_no_turn_to_score_has_its_figures_and_no_score(tmp_path):
    report = sdk.report(chat(tmp_path))
    assert [it.system_tps for it in report.sweep] == [50, 50]
    assert [(it.stream_score, it.isolated_score) for it in report.results] == [(None, None)]
    assert {it.reward for it in report.tasks} == {None}
    assert "No turn has been scored" in aosctl("report", tmp_path / "chat").stdout


def test_a_run_ends_with_its_sweep_and_then_its_accuracy_check(servers, capsys):
    report = sdk.report(servers[0])
    status = RunStatus(phase=Phase.SUCCEEDED, results=report.results, sweep=report.sweep)
    assert show_results(None, SimpleNamespace(status=status)) == 0
    text = words(capsys.readouterr().out)
    assert (
        text.index("fixed-4 4 134.0 39.4") < text.index("fixed-16 (client saturated)") < text.index("40.00")
    )
    assert text.endswith(REPLAY_NOTE)


def test_two_servers_are_compared_at_the_highest_load_that_measured_both(servers):
    found = sdk.compare(*servers[:2])
    old, new = (curve.points[3].system_tps for curve in found.curves)
    assert found.finding.sentence.startswith("At a concurrency of 4, ")
    assert (
        f"new served {100 * (new / old - 1):.1f}% more output tokens a second than old"
        in found.finding.sentence
    )
    text = words(aosctl("compare", *servers[:2]).stdout)
    assert (
        text.index("old fixed-4 4 134.0") < text.index(f"new fixed-4 4 {new:.1f}") < text.index("paired by")
    )
    assert "pass rate" not in text.lower()


def test_a_comparison_weighs_turns_as_the_report_does(tmp_path):
    design = replay_design(conversations(passes=2, long=9, short=1), [1])
    servers = {"a": Server(accuracy=lambda _: 1.0), "b": Server(accuracy=lambda task: float("short" in task))}
    a, b = (
        stored_replay(tmp_path / name, design, lambda *_, it=it: it, name) for name, it in servers.items()
    )
    found = sdk.compare(a, b, fail_on_drop=60)
    assert [(it.scores.b, it.scores.difference) for it in found.rows] == [(10, -90)] * 2
    assert (found.results[1][0].stream_score, found.verdict) == (10, "regression")


def test_replays_with_no_score_can_be_compared_but_cannot_pass_a_gate(tmp_path):
    runs = chat(tmp_path, "a"), chat(tmp_path, "b")
    assert sdk.compare(*runs).verdict == "ok"
    assert sdk.compare(*runs, fail_on_drop=5).verdict == "invalid"


def test_replays_under_different_loads_are_not_comparable(tmp_path):
    hurried = chat(tmp_path, "b", agent={"kind": "replay", "replay": {"toolDelays": False}})
    usual = chat(tmp_path, "a"), chat(tmp_path, "c", agent={"kind": "replay", "replay": {"toolDelays": True}})
    assert [aosctl("compare", *it).exit_code for it in (usual, (usual[0], hurried), (*usual, hurried))] == [
        0,
        5,
        5,
    ]


def test_a_leaderboard_sets_replays_curves_side_by_side_and_ranks_no_accuracy(servers, tmp_path):
    board = json.loads(aosctl("report", *servers, "-o", "json").stdout)
    assert (board["standings"], [it["title"] for it in board["curves"]]) == ([], ["old", "new", "mid"])
    assert " new served " in board["finding"]["sentence"]
    assert " than mid, the next of 3" in board["finding"]["sentence"]
    mixed = sdk.leaderboard(servers[0], noisy_run(tmp_path, "agent", attempts=1))
    assert ({it.run for it in mixed.standings}, len(mixed.curves)) == ({"agent"}, 1)
    assert "incomplete" not in mixed.finding.sentence


def talking_replay(folder):
    """One conversation alone. Its recording calls `bash`, and the server calls `editor` with the same id."""

    def calling(name, command):
        call = {"id": "c", "function": {"name": name, "arguments": json.dumps({"command": command})}}
        return {"role": "assistant", "tool_calls": [call]}

    result = {"role": "tool", "tool_call_id": "c", "content": "3 passed"}
    history = [{"role": "user", "content": "Fix it."}, calling("bash", "pytest -q"), result]
    answer = json.dumps({"choices": [{"message": calling("editor", "open a.py")}]}).encode()
    archive = FolderArchive(stored_replay(folder, replay_design(conversations(a=2), [])))
    (events,), packer, files = archive.journals(), Packer(), {}
    turns = [place for place, it in enumerate(events) if isinstance(it, Turn)]
    for number, (place, messages) in enumerate(zip(turns, (history[:1], history), strict=True), start=1):
        packed = packer.pack(number, Exchange(json.dumps({"messages": messages}).encode(), answer), "a")
        files[archive.keys.turn(events[0].trial, 0, "p", number)] = packed
        events[place] = replace(events[place], number=number, size=len(packed))
    files[archive.keys.journal(events[0].trial, 0)] = journal.encode(events)
    return write(folder, {archive.relative_path(key): it for key, it in files.items()})


def test_a_transcript_shows_the_recorded_call_that_each_result_answers(tmp_path):
    text = words(aosctl("transcript", talking_replay(tmp_path)).stdout)
    live = "call of editor: | command: open a.py"
    assert f"user: | Fix it. {live} turn 2" in text
    assert f"recorded call of bash: | command: pytest -q result of bash: | 3 passed {live}" in text
    assert REPLAY_NOTE in text


@pytest.mark.parametrize("with_graders", [False, True])
def test_a_bundle_has_the_curve_and_the_live_answers_but_the_recorded_ones_only_on_request(
    tmp_path, with_graders
):
    aosctl(
        "view",
        talking_replay(tmp_path / "run"),
        "--bundle",
        tmp_path / "copy",
        *["--with-graders"] * with_graders,
    )
    held = "".join(it.read_text() for it in (tmp_path / "copy/data").rglob("*.json"))
    assert ('"systemTps":50' in held, "open a.py" in held, "pytest -q" in held) == (True, True, with_graders)


@pytest.mark.parametrize("layout", ["harbor", "aos-bench"])
def test_a_replay_is_not_exported_as_if_it_had_solved_tasks(servers, tmp_path, layout):
    done = aosctl("export", servers[0], "--format", layout, "--to", tmp_path / "out")
    assert (done.exit_code, "old is a replay" in done.stderr, (tmp_path / "out").exists()) == (2, True, False)


def test_a_replay_is_not_regraded(servers):
    stored = FolderArchive(servers[0]).stored
    with pytest.raises(InvalidInputError, match="old is a replay, which leaves nothing to grade"):
        regrade_manifests(stored_manifests(stored, None), stored, None)
