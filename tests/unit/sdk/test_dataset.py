import csv
import io
import json
import sys

import pytest

from aos_operator import sdk
from aos_operator.report.loading import load_run
from aos_operator.store.archive import FolderArchive
from tests.runs import ROOT
from tests.stand_ins.sample_runs import MODEL, rush
from tests.stand_ins.stored_run import Work, stored_run

pytestmark = pytest.mark.filterwarnings("ignore::aos_operator.errors.AosWarning")

WITH_MODEL = {"agent": {"kind": "command", "command": "solve"}, "model": MODEL}
TABLES = ["results", "tags", "tasks", "turns", "samples"]


@pytest.fixture
def folders(tmp_path):
    """One run with no model, and one in which each task that starts takes three turns."""
    return [
        stored_run(tmp_path / "plain", rush("plain")),
        stored_run(tmp_path / "chatty", rush("chatty", **WITH_MODEL), lambda *_: Work(turns=3)),
    ]


def test_results_have_a_row_for_each_run_and_policy(folders):
    results = sdk.load(folders).results()
    assert results[["run", "policy", "delta", "delta_parts_never_started"]].values.tolist() == [
        [run, *row] for run in ("plain", "chatty") for row in (["sequential", -50, -25], ["fixed-2", 0, 0])
    ]
    assert results["slots"].tolist() == [1, 2, 1, 2]
    assert results.columns[0] == "run"
    assert results["complete"].all()


def test_a_task_has_its_turns_tokens_cost_and_times(folders):
    tasks = sdk.load(folders[1]).tasks().query("policy == 'sequential'").set_index("task")
    figures = ["turns", "input_tokens", "cached_tokens", "output_tokens", "cost_usd", "model_seconds"]
    assert tasks.loc["b", figures].tolist() == [3, 6000, 3000, 300, 0.03, 6]
    assert tasks.loc["b", ["wait_seconds", "duration_seconds", "reward"]].tolist() == [10, 10, 1]
    assert tasks.loc["d", ["outcome", "turns"]].tolist() == ["NeverStarted", 0]
    assert tasks.loc["d", ["input_tokens", "wait_seconds"]].isna().all()


def test_an_agent_with_no_model_has_unknown_usage_and_not_zero(folders):
    assert sdk.load(folders[0]).tasks()[["turns", "cost_usd", "model"]].isna().all(axis=None)


def test_a_grader_error_has_no_reward_but_counts_as_zero(tmp_path):
    tasks = sdk.load(stored_run(tmp_path, rush(), lambda *_: Work(reward=None, seconds=1))).tasks()
    assert tasks["reward"].isna().all()
    assert (tasks["credit"] == 0).all()


def test_turns_add_up_to_the_tasks_and_to_the_report(folders):
    data = sdk.load(folders)
    turns = data.turns()
    assert turns.groupby(["trial", "task"])["turn"].apply(list).tolist() == [[1, 2, 3]] * 11
    assert turns["input_tokens"].sum() == data.tasks()["input_tokens"].sum() == 66_000
    assert turns["cost_usd"].sum() == pytest.approx(sdk.report(folders[1]).cost_usd)


def test_samples_give_each_seconds_use_and_queue(folders):
    samples = sdk.load(folders[0]).samples().query("policy == 'sequential'")
    assert samples["waiting"].tolist() == [3] * 10 + [2] * 10 + [1] * 5
    distinct = samples[["running", "cpu_cores", "cpu_percent", "memory_bytes"]].drop_duplicates()
    assert distinct.values.tolist() == [[1, 1, 25, 2**30]]


@pytest.mark.parametrize("table", TABLES)
def test_a_table_has_the_same_columns_and_types_whatever_the_run_holds(folders, tmp_path, table):
    lost = stored_run(tmp_path / "lost", rush(), lost=lambda _: "no such image")
    full, empty = (getattr(sdk.load(it), table)() for it in (folders, lost))
    assert full.dtypes.to_dict() == empty.dtypes.to_dict()
    assert full.columns.is_unique


@pytest.mark.parametrize("table", TABLES)
def test_the_csv_of_several_runs_has_the_same_columns_and_rows(aosctl, folders, table):
    def letters(names):
        return sorted(name.lower().replace("_", "").replace(".", "") for name in names)

    rows = list(csv.DictReader(io.StringIO(aosctl("report", *folders, "-o", "csv", "--rows", table).stdout)))
    frame = getattr(sdk.load(folders), table)()
    assert letters(rows[0]) == letters(frame.columns)
    assert [row["run"] for row in rows] == frame["run"].tolist()


@pytest.mark.parametrize(
    "exclude", [lambda: "d", lambda: ["d"], lambda: iter("d")], ids=["one", "list", "generator"]
)
def test_exclusions_apply_to_every_run_however_they_are_written(folders, exclude):
    assert sdk.load(folders, exclude=exclude()).results()["excluded"].tolist() == [1] * 4


def test_a_sum_that_omits_a_turn_says_so(folders):
    for journal in folders[1].glob("trials/*/0/journal.jsonl"):
        events = list(map(json.loads, journal.read_text().splitlines()))
        for turn in (it for it in events if it.get("inputTokens") == 1000):
            del turn["inputTokens"], turn["contextTokens"]
        journal.write_text("".join(json.dumps(it) + "\n" for it in events))
    tasks = sdk.load(folders[1]).tasks().query("turns > 0")
    assert tasks[["input_tokens", "turns_without_usage"]].drop_duplicates().values.tolist() == [[5000, 1]]


def test_later_tables_show_the_run_as_it_was_loaded(folders):
    journal = next(folders[1].glob("trials/*/0/journal.jsonl"))
    whole = journal.read_text()
    journal.write_text(whole[: whole.index('{"event":"Turn"')])
    data = sdk.load(folders[1])
    journal.write_text(whole)
    assert len(data.turns()) == data.tasks()["turns"].sum() < len(sdk.load(folders[1]).turns())
    journal.unlink()
    with pytest.raises(sdk.ArchiveError, match="load it again"):
        data.samples()


def test_a_reused_trial_is_marked_so_that_its_cost_is_counted_once(folders):
    journal = next(folders[1].glob("trials/*/0/journal.jsonl"))
    header, rest = journal.read_text().split("\n", 1)
    journal.write_text(f"{json.dumps(json.loads(header) | {'reused': 'earlier'})}\n{rest}")
    data, paid = sdk.load(folders[1]), sdk.report(folders[1]).cost_usd
    for table in (data.tasks(), data.turns()):
        assert table["cost_usd"].sum() > table.query("not reused")["cost_usd"].sum() == pytest.approx(paid)


def test_two_runs_of_one_name_stay_apart(folders):
    assert sdk.load(folders[0], str(folders[0])).results()["run"].unique().tolist() == ["plain", "plain (2)"]


def test_an_incomplete_run_is_marked_and_warned_of(folders):
    next(folders[1].glob("trials/*/0/journal.jsonl")).unlink()
    with pytest.warns(sdk.AosWarning, match="chatty: The run is missing some journals"):
        results = sdk.load(folders).results()
    assert results.groupby("run")["complete"].all().to_dict() == {"plain": True, "chatty": False}


def test_the_first_releases_run_loads():
    data = sdk.load(ROOT / "tests/release/0.1.0/fetched")
    assert data.results()["stream_score"].tolist() == [75, 75]
    assert data.tasks()["turns"].tolist() == [2] * 6
    assert len(data.turns()) == 12


def test_without_pandas_the_error_names_the_extra_and_csv_still_works(folders, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    data = sdk.load(folders)
    with pytest.raises(ImportError, match=r"aos-operator\[pandas\]"):
        data.results()
    assert data.to_csv("results").startswith("tier,policy,")


@pytest.mark.parametrize(
    ("is_live", "words"), [(True, "Running"), (False, "deleted"), (None, "had not ended")]
)
def test_a_run_with_journals_and_no_status_yet_is_called_deleted_only_if_it_is(folders, is_live, words):
    stored = json.loads((folders[0] / "run.json").read_text())
    del stored["resource"]["status"]
    (folders[0] / "run.json").write_text(json.dumps(stored))
    archive = FolderArchive(folders[0])
    archive.is_live = is_live
    state = load_run(archive).state
    assert words in state
    assert ("deleted" in state) is (is_live is False)


def test_a_report_mentions_unscored_tries_only_if_they_cost_something(aosctl, folders):
    assert "The whole run cost 0.33 USD.\n" in aosctl("report", folders[1]).stdout
    journal = next(folders[1].glob("trials/*/0/journal.jsonl"))
    header, rest = journal.read_text().split("\n", 1)
    retried = json.loads(header) | {"earlier": {"spend": {"usd": 0.5}}}
    journal.write_text(f"{json.dumps(retried)}\n{rest}")
    assert (
        "0.83 USD, of which 0.50 USD went to tries that are not scored" in aosctl("report", folders[1]).stdout
    )


@pytest.mark.parametrize(
    ("layout", "folders_made"),
    [
        (
            "harbor",
            {
                f"{run}__{it}"
                for run in ("plain", "chatty")
                for it in ("isolated", "stream-sequential", "stream-fixed-2")
            },
        ),
        ("aos-bench", {"plain", "chatty"}),
    ],
)
def test_several_runs_are_exported_into_one_folder(aosctl, folders, tmp_path, layout, folders_made):
    assert aosctl("export", *folders, "--format", layout, "--to", "out").exit_code == 0
    assert {it.name for it in (tmp_path / "out").iterdir()} == folders_made


def test_runs_of_one_name_are_not_exported_over_each_other(folders, tmp_path):
    with pytest.raises(sdk.InvalidInputError, match="named plain"):
        sdk.export(folders[0], folders[0], to=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_comparison_finds_a_drop(folders, tmp_path):
    worse = stored_run(tmp_path / "worse", rush("worse"), lambda *_: Work(reward=0.5))
    assert sdk.compare(folders[0], worse).verdict == "ok"
    assert sdk.compare(folders[0], worse, fail_on_drop=5).verdict == "regression"
