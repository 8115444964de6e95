import io
import json
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from aos_operator.errors import SetupError
from aos_operator.images.archive import image_names
from aos_operator.images.bundles import build, package_managers
from aos_operator.images.bundles.recipes import RECIPES, Recipe


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("AOS_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def built(monkeypatch):
    """Adds the kind `toy`, whose files are private to their owner. Gives the versions built so far."""
    versions = []

    def populate(workspace, package, version):
        versions.append(version)
        (workspace.tree / "lib").mkdir(mode=0o700)
        (workspace.tree / "lib/toy").touch(mode=0o700)
        (workspace.tree / "lib/data").touch(mode=0o600)
        (workspace.tree / "lib/link").symlink_to("data")
        workspace.add_launcher(
            "toy", workspace.tree / ("lib/toy" if version != "0.0.1" else "lib/absent"), "--quiet"
        )

    monkeypatch.setitem(RECIPES, "toy", Recipe("toy", "1.2.3", populate))
    return versions


def aosctl(*arguments):
    return CliRunner().invoke(app, ["agent", "build", *arguments], catch_exceptions=False)


def layer_of(archive):
    with tarfile.open(archive) as tar:

        def blob(descriptor):
            return tar.extractfile("blobs/" + descriptor["digest"].replace(":", "/"))

        manifest = json.load(blob(json.load(tar.extractfile("index.json"))["manifests"][0]))
        return tarfile.open(fileobj=io.BytesIO(blob(manifest["layers"][0]).read()))


def test_it_prints_only_the_name_of_the_image_in_the_archive(built, tmp_path):
    assert aosctl("toy", "--file", "toy.tar").stdout == "aos-operator/agent-toy:1.2.3\n"
    assert image_names(tmp_path / "toy.tar") == ["aos-operator/agent-toy:1.2.3"]


def test_any_user_can_copy_and_run_the_bundle(built):
    aosctl("toy", "--file", "toy.tar")
    layer = layer_of("toy.tar")
    modes = {it.name: it.mode for it in layer if it.name.startswith("opt") and not it.issym()}
    assert modes.pop("opt/agent/lib/data") == 0o644
    assert set(modes.values()) == {0o755}
    assert layer.getmember("opt/agent/lib/link").linkname == "data"
    assert layer.extractfile("opt/agent/bin/toy").read().endswith(b'exec /opt/agent/lib/toy --quiet "$@"\n')


def test_the_image_has_a_cp_that_runs(built, tmp_path):
    aosctl("toy", "--file", "toy.tar")
    layer = layer_of("toy.tar")
    # Debian 12's Python 3.11.2 has no `filter` argument.
    layer.extraction_filter = lambda member, _: member
    layer.extractall("root")
    subprocess.run(["root/usr/bin/cp", "-R", "root/opt/agent/.", "bundle"], check=True, timeout=60)
    assert (tmp_path / "bundle/bin/toy").is_file()


def test_the_images_root_has_the_agent_too_at_no_cost_in_size(built, tmp_path):
    aosctl("toy", "--file", "toy.tar")
    layer = layer_of("toy.tar")
    layer.extraction_filter = lambda member, _: member
    layer.extractall("root")
    for name in ("bin/toy", "lib/toy", "lib/link", ".mountable"):
        assert (tmp_path / "root" / name).samefile(tmp_path / "root/opt/agent" / name)
    subprocess.run(["sh", "-c", "root/.mountable"], check=True, timeout=60)


def test_each_version_is_built_once_however_many_ask(built, tmp_path):
    with ThreadPoolExecutor() as pool:
        versions = [None, "1.2.3", "2.0.0", None]
        bundles = list(pool.map(lambda version: build.build("toy", version, tmp_path, print), versions))
    assert sorted(built) == ["1.2.3", "2.0.0"]
    assert len(set(bundles)) == 2


def test_a_failed_build_leaves_no_archive_and_no_files(built, tmp_path):
    with pytest.raises(SetupError, match="has no /opt/agent/lib/absent"):
        build.build("toy", "0.0.1", tmp_path, print)
    assert [path.name for path in tmp_path.glob("bundles/*/*")] == ["lock"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cursor", "--file", "a.tar"], "npm:NAME@VERSION, a run file, or one of the kinds claude-code"),
        *(
            ([package, "--file", "a.tar"], "not a package at an exact version")
            for package in (
                "npm:toy",
                "npm:toy@1.2",
                "npm:--global@1.2.3",
                "pypi:toy@latest",
                "gem:toy@1.2.3",
            )
        ),
        (["npm:toy@1.2.3", "--version", "1.2.4", "--file", "a.tar"], "--version goes only with a kind"),
        (["opencode", "--version", "latest", "--file", "a.tar"], "not an exact version, such as 1."),
        *(
            (["toy", "--file", "a.tar", "--version", version], "not an exact version, such as 1.2.3")
            for version in ("latest", "1.2", "^1.2.3", "1.2.3/../..", "")
        ),
        (["toy"], "Run `aosctl cluster up` first, or give --file"),
        (["toy", "--file", "absent/a.tar"], "Cannot write absent/a.tar"),
    ],
)
def test_a_mistake_is_named(built, arguments, message):
    result = aosctl(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("kind", "printed", "message"),
    [
        ("codex", "notarget No matching version found for x", "The registry has no @openai/codex 9.9.9"),
        ("codex", "ECONNREFUSED", "Check the network"),
        ("mini-swe-agent", "(from versions: 1.1.0, 2.4.6)", "The registry has no mini-swe-agent 9.9.9"),
        ("mini-swe-agent", "(from versions: none)", "Check the network"),
    ],
)
def test_an_unknown_version_is_distinguished_from_an_outage(tmp_path, monkeypatch, kind, printed, message):
    for client in ("npm", "python"):
        (tmp_path / client).write_text(f"#!/bin/sh\necho '{printed}'\nexit 1\n")
        (tmp_path / client).chmod(0o755)
    monkeypatch.setattr(package_managers, "host_tools", lambda *_: tmp_path)
    assert message in aosctl(kind, "--version", "9.9.9", "--file", "a.tar").stderr
