"""The viewer's figures agree with those of the reports."""

import pytest

from aos_operator import sdk
from aos_operator.sdk.catalog import Catalog
from aos_operator.store.archive import FolderArchive
from aos_operator.viewer.site import Query, Site
from tests.stand_ins.talking_run import talking_run


def test_a_trials_mean_leaves_out_the_tasks_that_the_score_does(tmp_path):
    folder = talking_run(tmp_path, ids="ab", attempts=1, scoring={"exclude": ["b"]})
    with Catalog([folder], None, sdk.Client()) as catalog:
        site = Site(catalog)
        stream = site.find("runs/run/results.json", Query()).trials[0]
        own_page = site.find(f"runs/run/trials/{stream.address}/trial.json", Query())
    assert (stream.workload, stream.points, own_page.trial.points) == ("w", 100, 100)


@pytest.mark.parametrize(
    ("is_live", "ranked"), [(False, {"again", "other"}), (None, {"run", "again", "other"})]
)
def test_a_deleted_run_leaves_its_campaigns_finding_once_its_name_is_used_again(
    tmp_path, monkeypatch, is_live, ranked
):
    for name in ("run", "again", "other"):
        talking_run(tmp_path / name, name, ids="ab", attempts=1)
    newer = tmp_path / "again/run.json"
    newer.write_text(newer.read_text().replace('"name":"again"', '"name":"run"').replace("2027", "2028"))
    monkeypatch.setattr(FolderArchive, "is_live", is_live)  # False, as the store says of deleted runs
    with Catalog([tmp_path], None, sdk.Client()) as catalog:
        finding = Site(catalog).find("campaigns/study/finding.json", Query())
    assert {it.uid.removeprefix("uid-") for it in finding.summaries} == ranked


@pytest.mark.parametrize(("is_live", "state"), [(True, "Running"), (False, "Stopped: its run was deleted")])
def test_a_trial_does_not_run_on_once_its_run_is_deleted(tmp_path, monkeypatch, is_live, state):
    folder = talking_run(tmp_path, ids="a", policies=[], attempts=1)
    (journal,), run = folder.rglob("journal.jsonl"), folder / "run.json"
    journal.write_bytes(journal.read_bytes().partition(b'{"event":"Ended"')[0])
    run.write_text(run.read_text().replace("Succeeded", "Running"))
    monkeypatch.setattr(FolderArchive, "is_live", is_live)
    with Catalog([folder], None, sdk.Client()) as catalog:
        site = Site(catalog)
        (row,) = site.find("runs/run/overview.json", Query()).unfinished
        own_page = site.find(f"runs/run/trials/{row.address}/trial.json", Query())
    assert (row.state, own_page.trial.state) == (state, state)
