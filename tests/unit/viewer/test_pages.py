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
