"""Writes fingerprints.txt, the same on every run, beside this file."""

import random
from pathlib import Path

rng = random.Random(37)
fingerprints = [rng.getrandbits(256) for _ in range(19400)]
for _ in range(600):
    flips = sum(1 << bit for bit in rng.sample(range(256), rng.randrange(40, 72)))
    fingerprints.append(rng.choice(fingerprints[-500:]) ^ flips)
rng.shuffle(fingerprints)
lines = (f"{number} {fingerprint:064x}\n" for number, fingerprint in enumerate(fingerprints, 1))
Path(__file__).with_name("fingerprints.txt").write_text("".join(lines))
