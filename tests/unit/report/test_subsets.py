"""The tasks that need a desktop are named, and are scored apart from the rest."""

import json

import pytest

from aos_operator import sdk
from aos_operator.sdk.catalog import Catalog
from aos_operator.viewer.site import Query, Site
from tests.stand_ins.sample_runs import rush
from tests.stand_ins.stored_run import Work, stored_run

TITLE = "Scores by what a task needs"


def mixed_run(folder, on_desktop="cd"):
    """In a stream, c always fails, and so does a in every other attempt."""

    def work(trial, task):
        return Work(
            0 if trial.policy and (task == "c" or (task == "a" and trial.attempt % 2)) else 1, seconds=1
        )

    stored_run(folder, rush(policies=[{"kind": "Fixed"}], attempts=6), work)
    stored = json.loads((folder / "run.json").read_text())
    stored["design"]["desktopTasks"] = list(on_desktop)
    (folder / "run.json").write_text(json.dumps(stored))
    return folder


def test_each_subset_has_the_delta_pairs_and_interval_of_its_own_tasks(aosctl, tmp_path):
    report = json.loads(aosctl("report", mixed_run(tmp_path), "-o", "json").stdout)
    subsets = {it["tag"]: it["result"] for it in report["subsets"]}
    assert {tag: (it["delta"], it["scored"]) for tag, it in subsets.items()} == {
        "needs:command-line": (-25, 12),
        "needs:desktop": (-50, 12),
    }
    (without,) = json.loads(aosctl("report", tmp_path, "--exclude=c", "--exclude=d", "-o", "json").stdout)[
        "results"
    ]
    low, high = subsets["needs:command-line"]["intervals"]["delta"]
    assert (low < -25 < high, [low, high]) == (True, without["intervals"]["delta"])
    assert {it["task"] for it in report["tasks"] if it["needsDesktop"]} == {"c", "d"}
    assert report["card"]["desktopTasks"] == "c, d"


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_every_format_has_the_subsets(aosctl, tmp_path, format):
    assert TITLE in aosctl("report", mixed_run(tmp_path), "-o", format).stdout


@pytest.mark.parametrize(("on_desktop", "exclude"), [("", []), ("abcd", []), ("cd", ["c", "d"])])
def test_a_run_that_scores_only_one_kind_has_no_subsets(tmp_path, on_desktop, exclude):
    assert not sdk.report(mixed_run(tmp_path, on_desktop), exclude=exclude).subsets


@pytest.mark.filterwarnings("ignore:.*a stand-in")
def test_the_data_frames_and_the_viewer_have_them(tmp_path):
    data = sdk.load(folder := mixed_run(tmp_path))
    deltas = data.tags().set_index("tag")["result_delta"]
    assert (deltas["needs:command-line"], deltas["needs:desktop"]) == (-25, -50)
    assert set(data.tasks().query("needs_desktop")["task"]) == {"c", "d"}
    with Catalog([folder], None, sdk.Client()) as catalog:
        site = Site(catalog)
        table = site.find("runs/run/overview.json", Query()).score_tables[1]
        trial = site.find("runs/run/results.json", Query()).trials[0].address
        tags = {it: site.find(f"runs/run/trials/{trial}/tasks/{it}/task.json", Query()).tags for it in "bc"}
    assert (table.title, [(row[0], row[5]) for row in table.rows]) == (
        TITLE,
        [("command-line", "-25.0"), ("desktop", "-50.0")],
    )
    assert tags == {"b": (), "c": ("needs:desktop",)}
