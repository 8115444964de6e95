"""Fetches from a real git on loopback."""

import asyncio
import subprocess
import threading
from types import SimpleNamespace

import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.api.suite import GitSource
from aos_operator.controller.git.fetch import fetch_suite
from aos_operator.controller.git.protocol import is_allowed
from aos_operator.controller.settings import GitSettings
from aos_operator.store import layout
from aos_operator.store.volume import VolumeStore
from aos_operator.suites.folder import read_folder
from aos_operator.suites.sources import read_path
from aos_operator.suites.suite import compute_suite_digest
from tests import trajectories
from tests.stand_ins import git_server
from tests.stand_ins.company_network import HOST, behind_proxy
from tests.task_folders import harbor_task


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    folder = root / "tasks"

    def git(*arguments, text=None):
        command = [
            "git",
            "-C",
            folder,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            *arguments,
        ]
        return subprocess.run(command, input=text, check=True, capture_output=True).stdout.decode().strip()

    def commit(text):
        harbor_task(folder / "suite/café", files={"instruction.md": text, "tests/tool": "#!/bin/sh\n"})
        (folder / "suite/café/tests/tool").chmod(0o755)
        git("add", ".")
        git("commit", "-m", text)
        return compute_suite_digest(read_folder(folder / "suite")[0]), git("rev-parse", "HEAD")

    def branch(name, entry):
        tree = git("hash-object", "-w", "-t", "tree", "--literally", "--stdin", text=entry)
        git("branch", name, git("commit-tree", tree, "-m", name))

    folder.mkdir()
    git("init", "-b", "main")
    (folder / "out").symlink_to(root)
    trajectories.write(folder / "good.jsonl", trajectories.conversation("a"))
    trajectories.write(folder / "bad.jsonl", trajectories.conversation("a")[1:])
    first = commit("First.")
    git("tag", "-a", "v1", "-m", "v1")
    second = commit("Second.")
    branch("submodule", b"160000 suite\0" + bytes.fromhex(first[1]))
    branch("escape", b"40000 ..\0" + bytes.fromhex(git("rev-parse", "HEAD:suite")))
    with git_server.server(root, ("127.0.0.1", 0)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(
            url=f"http://127.0.0.1:{server.server_port}", first=first, second=second, root=root
        )
        server.shutdown()


@pytest.fixture
def fetch(origin, tmp_path):
    def run(place="tasks", ref=None, path="suite", **limits):
        usual = {"allowedHosts": [origin.url], "maxSize": "16Mi", "maxFiles": 100, "maxMemory": "512Mi"}
        settings = GitSettings.model_validate(usual | {"scratchPath": tmp_path, "timeout": "2m"} | limits)
        source = GitSource(url=f"{origin.url}/{place}", ref=ref, path=path)
        try:
            return asyncio.run(fetch_suite(VolumeStore(tmp_path / "store"), source, settings))
        finally:
            assert [it.name for it in tmp_path.iterdir()] == ["store"]

    (tmp_path / "store").mkdir()
    return run


def test_a_fetch_goes_through_the_proxy_and_trusts_the_private_ca(origin, tmp_path, monkeypatch):
    usual = {"allowedHosts": [HOST], "maxSize": "16Mi", "maxFiles": 100, "maxMemory": "512Mi"}
    settings = GitSettings.model_validate(usual | {"scratchPath": tmp_path, "timeout": "2m"})
    source = GitSource(url=f"https://{HOST}/tasks", path="suite")
    with behind_proxy(git_server.server(origin.root, ("127.0.0.1", 0)), tmp_path, monkeypatch):
        assert asyncio.run(fetch_suite(VolumeStore(tmp_path), source, settings)) == origin.second


def test_a_fetch_gives_the_digest_that_a_checkout_has_and_its_commit(fetch, origin, tmp_path):
    assert fetch() == fetch("moved/tasks", "main") == origin.second
    assert fetch(ref="v1") == fetch(ref=origin.first[1].upper()) == origin.first
    assert (tmp_path / "store" / layout.suite(origin.first[0])).exists()


def test_a_path_may_name_a_file_of_trajectories(fetch, origin):
    assert fetch(path="good.jsonl")[0] == compute_suite_digest(read_path(origin.root / "tasks/good.jsonl")[0])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"allowedHosts": []}, "not on an allowed host"),
        ({"place": "away/tasks"}, "redirects to http://localhost"),
        ({"place": "none"}, "no public repository"),
        ({"place": "slow/tasks", "timeout": "1s"}, "raise the chart's git.timeout"),
        ({"ref": "mian"}, "did you mean 'main'?"),
        ({"ref": "1" * 40}, "the fetch failed"),
        ({"ref": "submodule"}, "suite is a submodule"),
        ({"ref": "escape"}, "called '..'"),
        ({"path": "out"}, "'out' is not a folder or a .jsonl file of commit"),
        ({"path": "suite/café/tests"}, "spec.suite.git: holds no tasks"),
        ({"path": "bad.jsonl"}, "spec.suite.git: line 1: turn is 2"),
        ({"maxFiles": 3}, "git.maxFiles of 3"),
    ],
)
def test_what_cannot_be_fetched_says_why(fetch, arguments, words):
    with pytest.raises(InvalidInputError) as raised:
        fetch(**arguments)
    assert words in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "http://example.com/a",
        "https://example.com:8443/a",
        "https://example.com.test/a",
        "https://example.com\\@x/a",
    ],
)
def test_a_host_is_allowed_only_as_it_is_written(url):
    assert is_allowed("https://EXAMPLE.com:443/a", ["example.com"])
    assert not is_allowed(url, ["example.com"])
