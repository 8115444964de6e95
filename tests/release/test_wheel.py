"""The wheel holds all that aosctl needs outside a checkout."""

import os
import subprocess
import sys
import zipfile

import pytest

from aos_operator import __version__
from aos_operator.install import images
from aos_operator.install.images import OPERATOR
from tests.runs import ROOT


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    """Runs Python with the wheel, unpacked and compiled as by pip, ahead of the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        for member in wheel.infolist():
            os.chmod(wheel.extract(member, folder / "site"), member.external_attr >> 16)  # noqa: PTH101

    def python(*arguments):
        env = os.environ | {"PYTHONPATH": str(folder / "site")}
        return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=env, text=True).strip()

    python("-m", "compileall", "-q", "site")
    python.project = folder / "site/aos_operator/project"
    return python


def files_in(folder):
    paths = [*folder.rglob("*"), *folder.glob("files/*/*")]
    return {it.relative_to(folder): it.read_bytes() for it in paths if it.is_file() and it.suffix != ".pyc"}


@pytest.mark.parametrize("name", ["helm", "crds", "examples"])
def test_the_chart_the_definitions_and_the_examples_travel_whole(from_wheel, name):
    found = from_wheel("-c", f"from aos_operator.host.sources import *; print(project_file({name!r}))")
    assert found == str(from_wheel.project / name)
    assert files_in(from_wheel.project / name) == files_in(ROOT / name)


def test_it_builds_the_same_image_as_the_checkout(from_wheel):
    script = f"from aos_operator.install import images; print(images.context_digest({OPERATOR!r}))"
    assert from_wheel("-c", script) == images.context_digest(OPERATOR)


def test_its_commands_find_the_starter_suite_and_its_profiles(from_wheel):
    aosctl = ("-c", "from aos_operator.cli.main import main; main()")
    assert from_wheel(*aosctl, "--version") == f"aosctl {__version__}"
    assert "adaptive" in from_wheel(
        *aosctl, "simulate", from_wheel.project / "examples/run.yaml", "--no-journals"
    )
