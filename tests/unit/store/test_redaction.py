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
from aos_operator.errors import AosWarning
from aos_operator.sdk.reports import html_report
from aos_operator.store.archive import FolderArchive
from aos_operator.store.credentials import find_credentials
from aos_operator.store.errors import ArchiveError
from aos_operator.store.exchanges import Exchange, Packer, unpack
from aos_operator.suites.sources import read_inline_or_builtin
from aos_operator.suites.task import Hook
from aos_operator.trajectory.messages import parse_response
from tests.leaks import files_with
from tests.runs import ROOT, run
from tests.stand_ins.replayed_run import conversations, replay_design, stored_replay
from tests.stand_ins.stored_run import Work, stored_run
from tests.task_folders import write

TOKEN, QUOTED, SETUP = "sk-PLANTED-1", 'PLANTED "é" \\ 2', "set -x\n  login --password PLANTED-3\n"
PRINTED = f"{TOKEN}, {QUOTED} and + login --password PLANTED-3"
ENV = {"TOKEN": TOKEN, "PASSWORD": QUOTED, "MODE": "messages", "LIMIT": "10000000", "NAMED": "sandbox:1"}

pytestmark = pytest.mark.filterwarnings("ignore:credentials .* masked")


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
    assert masked.replace("*", "") == ",  and + login --password "
    with tarfile.open(copy / "trials/extra/0/output/a/artifacts.tar") as packed:
        assert packed.extractfile("sandbox:1").read().decode() == masked
    ((_, turn),) = unpack({1: (copy / "trials/extra/0/turns/pod/1.bin").read_bytes()})
    assert json.loads(turn.request).keys() == request.keys()
    assert sdk.report(copy) == sdk.report(source)
    assert sdk.report(copy).card["images"] == "sandbox:1@sha256:ab"


def test_nothing_planted_is_in_an_export_a_page_or_a_table(tmp_path):
    source, out = stored(tmp_path / "source"), tmp_path / "out"
    for layout in ("harbor", "aos-bench"):
        with pytest.warns(AosWarning, match=r"masked in [1-9]\d* stored file"):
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


GITHUB = "ghp_" + "a1B2c3D4e5" * 3
ORDINARY = """#!/bin/bash
import json
export WORKDIR=/workspace KEY_FILE=secrets.pem TOKEN=$OTHER_TOKEN
export SECRET="$(cat /run/secret)" MAX_TOKENS=10000000
export GIT_AUTHOR_NAME=Somebody TOKENIZERS_PARALLELISM=disabled GOOGLE_CREDENTIALS=/etc/google/login.json
pip install torch==2.4.1+cu121 numpy-2.1.0-cp311-cp311-manylinux2014_x86_64.whl --no-auth --upgrade-strategy
run claude-sonnet-4-5-20250929 Qwen/Qwen3-235B-A22B-Instruct-2507 Llama4ForConditionalGeneration
cd /opt/cache/0a1b2c3d4e5f60718293/bin; curl https://example.com:8443/releases/download/v1.2.3/x86_64-linux-gnu
rows.sort(key=operator.itemgetter(1))
"""


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        ("", ORDINARY, set()),
        ("WORKDIR", "/workspace", set()),
        ("OPENAI_API_KEY", "ollama", set()),
        ("AUTH_MODE", "anonymous", set()),
        ("DB_PASSWORD", "swordfish", {"swordfish"}),
        ("", f"export TOKEN={GITHUB}", {GITHUB}),
        ("", f"login {GITHUB} now", {GITHUB}),
        ("", """sh -c "PGPASSWORD='open sesame' psql"; apiKey=hunter2;""", {"open sesame", "hunter2"}),
        ("CONFIG", '{"model": "some-model", "api_key": "open sesame"}', {"open sesame"}),
        ("CONFIG", '{"x": "sk-SECRETSECRET-123456"}', {"sk-SECRETSECRET-123456"}),
        ("DATABASE", "postgres://me:swordfish@db/x?token=letmein1&a=b", {"swordfish", "letmein1"}),
        ("HOOK", f"https://example.com/hooks/{GITHUB}", {GITHUB}),
        ("HEADERS", "Authorization: Bearer let.me.in1", {"let.me.in1"}),
    ],
)
def test_only_what_can_be_a_credential_is_picked(name, text, found):
    assert find_credentials(text, name) == found


def test_an_ordinary_script_is_fetched_as_it_is(tmp_path):
    source = stored(tmp_path / "source", {"WORKDIR": "/workspace", "SCRIPT": ORDINARY})
    write(source, {"trials/extra/0/output/a/agent.log": ORDINARY})
    assert (fetched(source, tmp_path / "copy") / "trials/extra/0/output/a/agent.log").read_text() == ORDINARY


TURNS = "trials/extra/0/turns/pod"


def turns_in(folder):
    return [it for _, it in unpack({int(it.stem): it.read_bytes() for it in (folder / TURNS).iterdir()})]


@pytest.mark.parametrize("is_fetched_meanwhile", [False, True])
def test_a_key_that_lies_partly_in_an_earlier_request_is_masked(tmp_path, is_fetched_meanwhile):
    source, packer = stored(tmp_path / "source"), Packer()
    requests = ["show the key", f"{TOKEN} is it", f"{TOKEN} is it, yes", f"{TOKEN[:-1]}X is not", TOKEN]
    for number, request in enumerate(requests, 8):
        write(source, {f"{TURNS}/{number}.bin": packer.pack(number, Exchange(request.encode(), b"{}"))})
        if is_fetched_meanwhile:
            fetched(source, tmp_path / "copy")
    unpacked = [it.request.decode() for it in turns_in(fetched(source, tmp_path / "copy"))]
    assert unpacked == [it.replace(TOKEN, "*" * len(TOKEN)) for it in requests]


def call_delta(index, piece):
    return {"choices": [{"delta": {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}}]}


@pytest.mark.parametrize(
    "events_of",
    [
        lambda piece: [{"choices": [{"index": 0, "delta": {"content": piece}}]}],
        lambda piece: [{"type": "content_block_delta", "index": 0, "delta": {"thinking": piece}}],
        lambda piece: [call_delta(0, piece), call_delta(1, "other")],
    ],
)
def test_a_key_that_a_reply_streams_in_pieces_is_masked(tmp_path, events_of):
    source, said = stored(tmp_path / "source"), f"use {TOKEN} or {QUOTED}."
    events = [it for at in range(0, len(said), 3) for it in events_of(said[at : at + 3])]
    response = "".join(f"data: {json.dumps(it)}\n\n" for it in events).encode()
    write(source, {f"{TURNS}/1.bin": Packer().pack(1, Exchange(b"{}", response))})
    (turn,) = turns_in(fetched(source, tmp_path / "copy"))
    reply = parse_response(turn.response)
    assert (reply.text or reply.reasoning or reply.calls["0"].arguments).replace("*", "") == "use  or ."


def test_masked_files_are_counted_fetched_once_and_replaced_by_the_originals_on_request(tmp_path):
    source, copy = stored(tmp_path / "source", {"KEY": GITHUB}), tmp_path / "copy"
    write(source, {f"{TURNS}/1.bin": Packer().pack(1, Exchange(GITHUB.encode(), b"{}"))})
    write(source, {"trials/extra/0/manager.log": GITHUB})
    count = len(files_with("PLANTED-3", source / "trials")) + 2
    for is_first in (True, False):
        with pytest.warns(AosWarning, match=f"masked in {count} file.*--with-secrets"):
            assert bool(fetch_run(FolderArchive(source), copy, journals_only=False)[0]) == is_first

    for copied in (count, 0):
        assert fetch_run(FolderArchive(source), copy, journals_only=False, with_secrets=True)[0] == copied
    for file in filter(lambda it: it.is_file(), source.rglob("*")):
        assert (copy / file.relative_to(source)).read_bytes() == file.read_bytes()
    with pytest.raises(ArchiveError, match="holds secrets"):
        fetched(source, copy)


def test_a_presets_texts_leave_as_digests_and_their_credentials_are_masked(tmp_path):
    preset = {
        "packages": ["npm:toy@1.2.3"],
        "env": {"TOKEN": TOKEN, "PLAIN": "PLANTED"},
        "versionCommand": "toy --password PLANTED-3 --version",
        "apis": [{"api": "OpenAI", "files": {"auth.json": '{"apiKey": "PLANTED-4"}'}}],
    }
    agent = {"kind": "acp", "command": "toy", "preset": preset}
    manifest = run("source", agent=agent, model={"name": "m", "url": "http://model"})
    source = stored_run(tmp_path / "source", manifest)
    write(source / "trials/extra/0", {"output/a/agent.log": f"{TOKEN} PLANTED-3 PLANTED-4"})
    assert len(files_with("PLANTED", source)) == 2

    copy = fetched(source, tmp_path / "copy")
    assert not files_with("PLANTED", copy)
    assert "packages: npm:toy@1.2.3; settings: digest" in html_report(copy)


def test_a_credential_among_a_replays_parameters_is_masked_and_the_others_stay(tmp_path):
    parameters = {"api_key": TOKEN, "extra": [{"auth": "Bearer PLANTED-2"}], "reasoning_effort": "high"}
    agent = {"kind": "replay", "replay": {"parameters": parameters}}
    source = stored_replay(tmp_path / "source", replay_design(conversations(a=1), [1]), agent=agent)
    sent = Packer().pack(1, Exchange(json.dumps(parameters).encode(), b""))
    write(source / "trials/extra/0", {"turns/p/1.bin": sent})
    assert len(files_with("PLANTED", source)) == 2

    assert not files_with("PLANTED", fetched(source, tmp_path / "copy"))
    assert "PLANTED" not in (page := html_report(source))
    assert "reasoning_effort: high" in page
