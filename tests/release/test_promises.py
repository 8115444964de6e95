"""What each release promised: its names keep working, and what it stored opens whole."""

import asyncio
import hashlib
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from aos_operator import __version__
from aos_operator.api.run import RunSpec
from aos_operator.api.status import RunStatus
from aos_operator.cli.main import app
from aos_operator.store import layout
from aos_operator.store.runs import load_latest_try, load_run, load_totals
from aos_operator.store.suites import load_suite
from aos_operator.store.volume import VolumeStore
from aos_operator.stream.record import TrialRecord
from tests.release.names import public_names
from tests.runs import ROOT

RELEASES = sorted(it.parent for it in Path(__file__).parent.glob("*/names.txt"))
# A name may leave only with an upgrade step in the changelog.
REMOVED = {"spec.policies[].useIsolated": "useIsolated"}
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda it: it.name)


def aosctl(*arguments):
    done = CliRunner().invoke(app, [str(it) for it in arguments], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def within(old, new):
    """The new document, less the keys that have been added since the old."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(it, new[key]) for key, it in old.items() if key in new}
    if isinstance(old, list) and isinstance(new, list):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_this_version_is_recorded_and_the_chart_has_its_number():
    assert __version__ in [it.name for it in RELEASES]
    assert f"version: {__version__}\nappVersion: {__version__}\n" in (ROOT / "helm/Chart.yaml").read_text()


@each_release
def test_no_field_command_flag_metric_or_chart_value_is_lost(release):
    lost = set((release / "names.txt").read_text().splitlines()) - public_names()
    assert {it for it in lost if not REMOVED.keys() & it.split()} == set()
    upgrading = (ROOT / "CHANGELOG.md").read_text().split("### Upgrading")[1].split("###")[0]
    assert all(f"`{it}`" in upgrading for it in REMOVED.values())


@each_release
def test_its_fetched_run_gives_the_same_report(release):
    then = json.loads((release / "report.json").read_text())
    assert within(then, json.loads(aosctl("report", release / "fetched", "--output", "json"))) == then


@each_release
def test_its_outputs_artifacts_and_turns_can_be_read(release, tmp_path):
    assert "partly" in aosctl("logs", release / "fetched", "--task", "half", "--grader")
    aosctl("export", release / "fetched", "--to", tmp_path / "jobs")
    assert [it.read_text() for it in tmp_path.glob("jobs/*/right__*/artifacts/workspace/answer")] == [
        "42"
    ] * 3
    trajectories = [json.loads(it.read_text()) for it in tmp_path.rglob("trajectory.json")]
    assert [sum(step["source"] == "agent" for step in it["steps"]) for it in trajectories] == [2] * 6


@each_release
def test_the_operator_reads_its_store(release):
    store = VolumeStore(release / "store")
    (folder,) = (release / "store" / layout.RUNS).glob("*/*/*")
    keys = layout.RunKeys(*folder.parts[-3:])

    async def read():
        run = await load_run(store, keys)
        assert RunSpec.model_validate(run.resource["spec"]).parallelism == 2
        assert [it.stream_score for it in RunStatus.model_validate(run.resource["status"]).results] == [
            75,
            75,
        ]
        assert await load_totals(store, keys)
        for file in (await load_suite(store, run.suite_digest)).files():
            assert hashlib.sha256(await store.get(layout.blob(file.digest))).hexdigest() == file.digest
        return [(await load_latest_try(store, keys, it.name))[0] for it in (folder / "trials").iterdir()]

    rewards = [it.reward for events in asyncio.run(read()) for it in TrialRecord.of(events).tasks.values()]
    assert sorted(rewards) == [0.5] * 3 + [1] * 3
