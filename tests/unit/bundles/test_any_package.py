"""The real npm and pip, given packages that the test makes and serves on loopback."""

import functools
import io
import json
import subprocess
import tarfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from aos_operator.api.preset import Contents
from aos_operator.errors import SetupError
from aos_operator.host.commands import remove_tree
from aos_operator.host.home import user_cache
from aos_operator.images.bundles.packages import populate
from aos_operator.images.bundles.workspace import Workspace

pytestmark = pytest.mark.slow


class Registry:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def tarball(self, name, files):
        with tarfile.open(self.folder / name, "w:gz") as tar:
            for path, text in files.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(text)
                tar.addfile(entry, io.BytesIO(text.encode()))
        return f"{self.url}/{name}"

    def npm(self, files=(), **fields):
        manifest = {"name": "toy", "version": "1.0.0", **fields}
        url = self.tarball("toy.tgz", {"package.json": json.dumps(manifest), **dict(files)})
        published = manifest | {"dist": {"tarball": url}, "hasInstallScript": "scripts" in fields}
        (self.folder / "toy").write_text(json.dumps({"name": "toy", "versions": {"1.0.0": published}}))

    def wheel(self, *requirements):
        about = ["Metadata-Version: 2.1", "Name: toy", "Version: 1.0.0"]
        with zipfile.ZipFile(self.folder / "toy-1.0.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr("toy.py", "def main():\n    print('toy ran')\n")
            wheel.writestr("template.py", "{% no Python %}\n")
            for name, lines in {
                "METADATA": [*about, *(f"Requires-Dist: {it}" for it in requirements)],
                "WHEEL": ["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"],
                "entry_points.txt": ["[console_scripts]", "toy = toy:main"],
                "RECORD": [],
            }.items():
                wheel.writestr(f"toy-1.0.0.dist-info/{name}", "\n".join(lines))


@pytest.fixture
def registry(tmp_path, monkeypatch):
    (folder := tmp_path / "registry").mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "npm_config_registry": url,
            "npm_config_cache": tmp_path / "npm-cache",
            "PIP_NO_INDEX": 1,
            "PIP_FIND_LINKS": folder,
        }.items():
            monkeypatch.setenv(name, str(value))
        yield Registry(folder, url)
        server.shutdown()


@pytest.fixture
def bundle(tmp_path):
    """Fills a bundle, and returns a function that runs one of its programs where it lies."""
    workspace = Workspace(user_cache(), tmp_path / "scratch", tmp_path / "log", print)
    workspace.tree.mkdir(parents=True)

    def run(name):
        script = (workspace.tree / "bin" / name).read_text().replace("/opt/agent", str(workspace.tree))
        return subprocess.check_output(["/bin/sh", "-c", script], env={"PATH": ""}, text=True, timeout=60)

    def fill(package, **fields):
        populate(workspace, Contents(packages=[package], **fields))
        return run

    yield fill
    remove_tree(workspace.scratch)


def test_an_npm_package_runs_on_the_bundles_node_and_its_scripts_never_run(registry, bundle, tmp_path):
    scripts = dict.fromkeys(("preinstall", "install", "postinstall"), f"touch {tmp_path}/ran")
    files = {
        "it's $(toy)": "#!/usr/bin/env node\nconsole.log('toy ran')",
        "x64/other": "#!/bin/sh\necho other",
    }
    registry.npm(files, scripts=scripts, bin={"toy": "it's $(toy)", "away": "../" * 30 + "bin/sh"})
    run = bundle("npm:toy@1.0.0", programs={"other": "node_modules/toy/*64/other"})
    assert (run("toy"), run("other")) == ("toy ran\n", "other\n")
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "scratch/agent/bin/away").exists()


def test_an_npm_dependency_from_git_is_refused(registry, bundle, tmp_path):
    (repository := tmp_path / "repository").mkdir()
    (repository / "package.json").write_text('{"name": "part", "version": "1.0.0"}')
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first"
    subprocess.run(commit, shell=True, cwd=repository, check=True, timeout=60)
    registry.npm({"toy.js": ""}, bin="toy.js", dependencies={"part": f"git+file://{repository}"})
    with pytest.raises(SetupError, match="no package's code is run"):
        bundle("npm:toy@1.0.0")


def test_a_wheel_runs_on_the_bundles_python(registry, bundle):
    registry.wheel()
    assert bundle("pypi:toy@1.0.0")("toy") == "toy ran\n"


def test_a_python_dependency_is_never_built(registry, bundle, tmp_path):
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    files = {"pyproject.toml": project, "backend.py": f"open('{tmp_path}/ran', 'w')"}
    registry.wheel(f"part @ {registry.tarball('part-1.0.tar.gz', files)}")
    with pytest.raises(SetupError) as error:
        bundle("pypi:toy@1.0.0")
    assert not (tmp_path / "ran").exists()
    assert "no package's code is run" in str(error.value)


def test_a_missing_dependency_is_named(registry, bundle):
    registry.wheel("toy-part==2")
    registry.folder.joinpath("toy_part-1-py3-none-any.whl").touch()
    with pytest.raises(SetupError, match=r"no toy-part==2, which toy 1\.0\.0 needs"):
        bundle("pypi:toy@1.0.0")
