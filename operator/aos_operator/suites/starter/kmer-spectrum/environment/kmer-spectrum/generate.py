"""Writes genome.fa, the same on every run, beside this file."""

import random
from pathlib import Path

BASES = bytes(b"ACGT"[byte % 4] for byte in range(256))

rng = random.Random(23)
repeats = [rng.randbytes(rng.randrange(200, 3000)).translate(BASES).lower() for _ in range(12)]
with Path(__file__).with_name("genome.fa").open("wb") as genome:
    for record in range(1, 25):
        pieces = []
        for _ in range(25):
            pieces.append(rng.randbytes(rng.randrange(8000, 28000)).translate(BASES))
            pieces.append(rng.choice([rng.choice(repeats), b"N" * rng.randrange(1, 90), b"ca" * 900]))
        sequence = b"".join(pieces)
        genome.write(b">contig_%d assembly A\n" % record)
        genome.writelines(sequence[start : start + 80] + b"\n" for start in range(0, len(sequence), 80))
