"""Every planted value has the word PLANTED in it, and none may leave the store."""

import io
import json
import shutil
import tarfile

import pytest
from msgspec.structs import replace

from aos_operator import sdk
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.client.fetching import fetch_run
from aos_operator.sdk.reports import html_report
from aos_operator.store.archive import FolderArchive
from aos_operator.store.exchanges import Exchange, Packer, unpack
from aos_operator.suites.sources import read_inline_or_builtin
from aos_operator.suites.task import Hook
from tests.leaks import files_with
from tests.runs import ROOT, run
from tests.stand_ins.stored_run import Work, stored_run
from tests.task_folders import write

TOKEN, QUOTED, SETUP = "sk-PLANTED-1", 'PLANTED "é" \\ 2', "set -x\n  login --password PLANTED-3\n"
PRINTED = f"{TOKEN}, {QUOTED} and + login --password PLANTED-3"
ENV = {"TOKEN": TOKEN, "QUOTED": QUOTED, "MODE": "messages", "LIMIT": "10000000", "NAMED": "sandbox:1"}


def stored(folder, env=ENV):
    agent = {"kind": "command", "command": "agent --key PLANTED-4", "setup": SETUP, "env": env}
    manifest = run(folder.name, agent=agent, grading={"env": {"KEY": "PLANTED-5"}})
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(manifest)}
    manifest["metadata"] |= {"annotations": applied, "managedFields": [{"manager": "PLANTED-6"}]}
    suite = read_inline_or_builtin(parse_spec(RunSpec, manifest["spec"]).suite)[0]
    (task,) = suite.tasks
    task = replace(
        task,
        environment=replace(task.environment, env={"OWN": "PLANTED-7"}),
        steps=(replace(task.steps[0], setup=Hook("echo PLANTED-8", 1)),),
    )
    return stored_run(folder, manifest, lambda *_: Work(message=PRINTED), suite=replace(suite, tasks=(task,)))


def fetched(source, to):
    fetch_run(FolderArchive(source), to, journals_only=False)
    return to


def test_nothing_planted_is_in_a_fetched_run_whose_files_all_still_open(tmp_path):
    source, tar = stored(tmp_path / "source"), io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as packed:
        (member := tarfile.TarInfo("sandbox:1")).size = len(PRINTED.encode())
        packed.addfile(member, io.BytesIO(PRINTED.encode()))
    request = {"messages": [PRINTED, json.dumps([PRINTED])], "max_tokens": 10000000}
    files = {
        "output/a/agent.log": PRINTED,
        "output/a/artifacts.tar": tar.getvalue(),
        "turns/pod/1.bin": Packer().pack(1, Exchange(json.dumps(request).encode(), b"{}")),
    }
    write(source / "trials/extra/0", files)
    assert len(files_with("PLANTED", source)) == 7

    copy = fetched(source, tmp_path / "copy")
    assert files_with("PLANTED", copy) == []
    masked = (copy / "trials/extra/0/output/a/agent.log").read_text()
    assert masked.replace("*", "") == ",  and + "
    with tarfile.open(copy / "trials/extra/0/output/a/artifacts.tar") as packed:
        assert packed.extractfile("sandbox:1").read().decode() == masked
    ((_, turn),) = unpack({1: (copy / "trials/extra/0/turns/pod/1.bin").read_bytes()})
    assert json.loads(turn.request).keys() == request.keys()
    assert sdk.report(copy) == sdk.report(source)
    assert sdk.report(copy).card["images"] == "sandbox:1@sha256:ab"


def test_nothing_planted_is_in_an_export_a_page_or_a_table(tmp_path):
    source, out = stored(tmp_path / "source"), tmp_path / "out"
    for layout in ("harbor", "aos-bench"):
        sdk.export(source, to=out / layout, format=layout)
    write(out, {"page.html": html_report(source), "tasks.csv": sdk.load(source).tasks().to_csv()})
    assert files_with("PLANTED", out) == []
    assert "tasks.csv" in files_with("*" * len(TOKEN), out)


@pytest.mark.parametrize("differs", [False, True])
def test_a_fetched_baseline_still_shows_whether_a_variable_differs(tmp_path, differs):
    baseline = fetched(stored(tmp_path / "a"), tmp_path / "baseline")
    other = stored(tmp_path / "b", ENV | {"TOKEN": TOKEN + "x" * differs})
    comparison = sdk.compare(baseline, other)
    assert (comparison.verdict, list(comparison.card_differences)) == ("ok", ["agentSettings"] * differs)


def test_a_folder_that_an_older_version_fetched_equals_one_that_is_fetched_now(tmp_path):
    older = shutil.copytree(ROOT / "tests/release/0.1.0/fetched", tmp_path / "older")
    comparison = sdk.compare(older, fetched(older, tmp_path / "now"))
    assert (comparison.verdict, comparison.card_differences) == ("ok", {})
    assert (files_with("import http.client", older), files_with("import http.client", tmp_path / "now")) == (
        ["run.json"],
        [],
    )
