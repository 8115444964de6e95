"""Prints the starting grid, the same on every run."""

import random

CELLS = bytes(b"#.."[byte % 3] for byte in range(256))

rng = random.Random(41)
for _ in range(750):
    print(rng.randbytes(1000).translate(CELLS).decode())
