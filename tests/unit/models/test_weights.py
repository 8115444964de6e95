"""With stand-ins for Hugging Face and llama.cpp. tests/e2e/test_demo_model.py uses the real ones."""

import os
import shutil
import subprocess
import sys

import huggingface_hub
import pytest

from aos_operator.embedded.models import llama_cpp, server, weights
from aos_operator.errors import SetupError


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The patterns of each download."""
    asked = []

    def download(name, revision, allow_patterns):
        assert os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1"
        asked.append(allow_patterns)
        return tmp_path / ("c" * 40)

    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "0")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(llama_cpp, "install", lambda *_: tmp_path)
    monkeypatch.setattr(llama_cpp, "quantize", lambda _, source, target, log: shutil.copy(source, target))
    return asked


def weight_downloads(hub):
    return sum("safetensors" in " ".join(patterns) for patterns in hub)


def test_a_model_is_converted_once(made_up_model, hub, tmp_path):
    made_up_model()
    first, second = (weights.prepare("maker/model", tmp_path / "cache", print) for _ in range(2))
    assert first == second
    assert list((tmp_path / "cache").rglob("*.gguf")) == [first.file]
    assert first.serving == {"revision": "c" * 40, "quantization": "Q8_0"}
    assert weight_downloads(hub) == 1


def test_another_architecture_is_rejected_before_its_weights_are_downloaded(made_up_model, hub, tmp_path):
    made_up_model(config={"model_type": "t5"})
    with pytest.raises(SetupError, match="Give --model a GGUF file"):
        weights.prepare("maker/model", tmp_path / "cache", print)
    assert weight_downloads(hub) == 0


def test_a_failed_conversion_leaves_no_file_to_be_taken_for_the_model(made_up_model, hub, tmp_path):
    made_up_model(shapes={"vision.weight": (2, 2)})
    with pytest.raises(SetupError):
        weights.prepare("maker/model", tmp_path / "cache", print)
    assert not list((tmp_path / "cache").rglob("*.gguf"))


def test_a_gguf_file_is_served_as_it_is(hub, tmp_path):
    (file := tmp_path / "mine.gguf").write_bytes(b"GGUF...")
    assert weights.prepare(str(file), tmp_path / "cache", print) == ("mine", file, {})
    assert not hub


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing/file.gguf", "Cannot read missing/file.gguf"),
        ("page.gguf", "page.gguf is not a GGUF file"),
        ("smollm", "neither a GGUF file nor a Hugging Face model's name"),
        ("../up", "neither"),
        ("x" * 5000, "neither"),
    ],
    ids=range(5),
)
def test_a_wrong_name_is_rejected_without_a_download(hub, tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(SetupError, match=message):
        weights.prepare(name, tmp_path / "cache", print)
    assert not hub


def test_a_file_that_pods_cannot_see_is_rejected(tmp_path):
    with pytest.raises(SetupError, match=r"Pods cannot read /var/lib/m\.gguf"):
        server.pod_manifest(tmp_path, weights.Weights("m", tmp_path / "/var/lib/m.gguf", {}))


def test_aosctl_starts_without_the_converters_libraries():
    code = "import sys, aos_operator.cli.main; print({'gguf', 'huggingface_hub'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
