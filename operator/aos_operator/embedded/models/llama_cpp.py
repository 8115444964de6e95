"""Installs llama.cpp from conda-forge, and runs its quantiser."""

from pathlib import Path

from aos_operator.host import conda_forge
from aos_operator.host.commands import Report, locked, remove_tree, run_logged

BUILD = "9222"
# conda-forge compiles ggml without AVX, which makes Q8_0 several times as fast as Q4_0 or BF16.
QUANTIZATION = "Q8_0"

# The server runs in the sandbox image, which is Debian 12, and the quantiser on the host.
_MIN_GLIBC = "2.28"
_QUANTIZE_SECONDS = 1800


def install(cache: Path, report: Report) -> Path:
    """Install llama.cpp and return its conda prefix. Its programs also run when mounted at another path."""
    prefix = cache / "tools" / f"llama.cpp-{BUILD}"
    with locked(cache / "conda.lock", report):
        if not (prefix / "installed").exists():
            report(f"Installing llama.cpp {BUILD} from conda-forge")
            remove_tree(prefix)
            specs, log = [f"llama.cpp =={BUILD} cpu*"], cache / "llama.cpp.log"
            conda_forge.install(specs, prefix, downloads=cache / "conda", log=log, glibc=_MIN_GLIBC)
            (prefix / "installed").touch()
    return prefix


def quantize(prefix: Path, source: Path, target: Path, log: Path) -> None:
    run_logged(
        [prefix / "bin" / "llama-quantize", source, target, QUANTIZATION],
        action=f"Quantising to {QUANTIZATION}",
        log=log,
        fix="Check the free disk, or give --model a GGUF file.",
        timeout=_QUANTIZE_SECONDS,
    )
