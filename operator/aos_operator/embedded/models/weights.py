"""Resolves --model to a GGUF file: either the user's own, or one converted from Hugging Face and cached."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aos_operator.embedded.models import llama_cpp
from aos_operator.embedded.models.convert import SETTINGS_FILES, WEIGHT_FILES, read_checkpoint, write_gguf
from aos_operator.errors import SetupError, indented
from aos_operator.host import sources
from aos_operator.host.commands import Report, locked, remove_tree

_REPOSITORY = r"\w[-.\w]{0,95}/\w[-.\w]{0,95}"
_GGUF_MAGIC = b"GGUF"


class Weights(NamedTuple):
    name: str
    file: Path
    serving: dict[str, str]  # what is known of the file, for the run's model.serving


def prepare(name: str, cache: Path, report: Report) -> Weights:
    """Return the model's weights, downloading them if needed. Several processes may call this at once."""
    if name.lower().endswith(".gguf") or os.path.isfile(name):  # noqa: PTH113, Path raises on a long name
        return _local_file(Path(name))
    if not re.fullmatch(_REPOSITORY, name, re.ASCII):
        raise SetupError(
            f"--model {name!r} is neither a GGUF file nor a Hugging Face model's name,"
            " such as HuggingFaceTB/SmolLM2-1.7B-Instruct."
        )
    try:
        return _from_hub(name, cache, report)
    except OSError as error:
        raise SetupError(f"Cannot convert in {cache}: {error}. XDG_CACHE_HOME moves that folder.") from None


def _local_file(path: Path) -> Weights:
    try:
        with path.open("rb") as file:
            magic = file.read(len(_GGUF_MAGIC))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check the path in --model.") from None
    if magic != _GGUF_MAGIC:
        raise SetupError(f"{path} is not a GGUF file. Give --model one, or a Hugging Face model's name.")
    return Weights(path.stem, path.resolve(), {})


def _from_hub(name: str, cache: Path, report: Report) -> Weights:
    snapshot = _download(name, SETTINGS_FILES)
    checkpoint, commit = read_checkpoint(snapshot), snapshot.name
    folder = cache / "models" / name.replace("/", "--")
    target = folder / f"{commit[:12]}-{_converter_digest()}-{llama_cpp.QUANTIZATION}.gguf"
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock", report):
        if not target.exists():
            report(f"Downloading {name}")
            snapshot = _download(name, [WEIGHT_FILES], commit)
            prefix, scratch = llama_cpp.install(cache, report), folder / "scratch"
            report(f"Converting {name} to GGUF, as {llama_cpp.QUANTIZATION}")
            scratch.mkdir(exist_ok=True)
            try:
                write_gguf(checkpoint, snapshot, scratch / "exact.gguf")
                llama_cpp.quantize(prefix, scratch / "exact.gguf", scratch / "small.gguf", folder / "log")
                for outdated in folder.glob("*.gguf"):
                    outdated.unlink()
                (scratch / "small.gguf").replace(target)
            finally:
                remove_tree(scratch)
    return Weights(name, target, {"revision": commit, "quantization": llama_cpp.QUANTIZATION})


def _download(name: str, patterns: Sequence[str], commit: str | None = None) -> Path:
    """Download into Hugging Face's cache. Return the snapshot's folder, whose name is the commit."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when the library is imported
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=commit, allow_patterns=list(patterns)))
    except Exception as error:  # The library's errors, and its HTTP client's, have no common base.
        raise SetupError(
            f"Cannot download {name} from Hugging Face.\n{indented(str(error), lines=6)}\n"
            "Check the name, the network and the free disk. A gated model needs HF_TOKEN."
        ) from None


def _converter_digest() -> str:
    here = Path(__file__).parent
    return sources.digest(sources.read_files(here, [here / "convert.py"]))[:8]
