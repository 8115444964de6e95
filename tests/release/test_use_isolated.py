"""What becomes of run files and stored runs that have version 0.1.0's `useIsolated`."""

import asyncio
import json
import shutil
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from aos_operator.api.problems import InvalidInputError
from aos_operator.controller.run import image_configs
from aos_operator.controller.run.preparation import _plan_of, prepare_run
from aos_operator.planning.manifests import validate_manifest
from aos_operator.sdk.reruns import stored_manifests
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import save_run
from aos_operator.store.volume import VolumeStore
from tests.release.test_promises import aosctl
from tests.runs import run
from tests.unit.controller.settings import SETTINGS

FETCHED = Path(__file__).parent / "0.1.0/fetched"


def test_a_run_file_is_told_the_fix():
    with pytest.raises(InvalidInputError, match=r"policies\[0\].useIsolated: no longer exists; remove it"):
        validate_manifest(run(policies=[{"kind": "Adaptive", "useIsolated": True}]))


def test_a_stored_run_gives_the_same_results_and_says_what_its_policy_knew(tmp_path):
    folder = shutil.copytree(FETCHED, tmp_path / "run")
    stored = json.loads((folder / "run.json").read_text())
    for it in (stored["resource"]["spec"], stored["design"]):
        it["policies"][0]["useIsolated"] = True
    (folder / "run.json").write_text(json.dumps(stored))
    for file in folder.rglob("journal.jsonl"):
        expected = '"event":"Scheduled","expected":{"millicores":1,"memoryBytes":1}'
        file.write_text(file.read_text().replace('"event":"Scheduled"', expected))
    before, after = (json.loads(aosctl("report", it, "--output", "json")) for it in (FETCHED, folder))
    assert after["results"] == before["results"]
    assert "told what each task used alone" in after["card"]["policies"]


@pytest.mark.parametrize("is_on", [True, False])
def test_it_lends_its_isolated_trials_but_never_goes_on_under_another_policy(is_on, tmp_path, monkeypatch):
    monkeypatch.setattr(image_configs, "release_worker", nullcontext)
    store = VolumeStore(tmp_path)
    services = SimpleNamespace(store=store, settings=SETTINGS.model_copy(update={"max_sandboxes": 10}))
    manifest = run(policies=[{"kind": "Adaptive"}])
    manifest["metadata"] |= {"namespace": "team", "uid": "1"}
    stored = asyncio.run(prepare_run(services, manifest)).stored
    spec = manifest["spec"] | {"policies": [{"kind": "Adaptive", "useIsolated": is_on}]}
    design = replace(stored.design, policies=(replace(stored.design.policies[0], use_isolated=is_on),))
    stored = replace(stored, resource=manifest | {"spec": spec}, design=design)
    asyncio.run(save_run(store, RunKeys.of(manifest), stored))

    assert list(asyncio.run(_plan_of(store, stored)).used_tasks) == ["a"]
    for go_on in (
        lambda: asyncio.run(prepare_run(services, manifest)),
        lambda: stored_manifests(stored, None),
    ):
        with pytest.raises(InvalidInputError, match="no longer exists") if is_on else nullcontext():
            go_on()
