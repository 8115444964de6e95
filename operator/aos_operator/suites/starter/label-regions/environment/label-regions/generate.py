"""Prints the map, the same on every run."""

import random
import sys

SIDE, PLOT = 6000, 40
COVER = [10] * 9 + [20, 30, 40, 50, 80]

rng = random.Random(53)
sys.stdout.buffer.write(b"P5\n%d %d\n255\n" % (SIDE, SIDE))
for _ in range(SIDE // PLOT):
    plots = b"".join(bytes([rng.choice(COVER)]) * PLOT for _ in range(SIDE // PLOT))
    for _ in range(PLOT):
        row = bytearray(plots)
        for _ in range(16):
            row[int(rng.random() * SIDE)] = 90
        sys.stdout.buffer.write(row)
