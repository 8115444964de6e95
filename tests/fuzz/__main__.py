"""Fuzzes each parser, guided by coverage: python -m tests.fuzz SECONDS [TARGET]

What fails is written to tests/fuzz/finds/. Once it is fixed, commit it there and `make unit` replays it.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["aos_operator"]):
    from tests.fuzz.targets import SEEDS

TARGETS = {target.__name__: target for target in SEEDS}


def fuzz(seconds, name):
    finds = Path(__file__).with_name("finds")
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[TARGETS[name]]):
            Path(corpus, str(number)).write_bytes(seed)
        options = {"max_total_time": seconds, "timeout": 20, "seed": 1, "artifact_prefix": f"{finds}/{name}-"}
        atheris.Setup([name, corpus, *(f"-{k}={v}" for k, v in options.items())], TARGETS[name])
        atheris.Fuzz()


def main(seconds, name=None):
    if name:
        return fuzz(seconds, name)
    # libFuzzer ends its process, so each target has its own.
    return max(
        subprocess.run([sys.executable, "-m", "tests.fuzz", seconds, it]).returncode != 0 for it in TARGETS
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
