"""Compares the plan with the original, pixel by pixel. Only what was white in a listed room may differ."""

import json
import sys
from itertools import product
from pathlib import Path

from PIL import Image

WHITE = (255, 255, 255)


def is_in(box, x, y):
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]


def allowed(x, y):
    before = original.getpixel((x, y))
    for room in rooms if before == WHITE else ():
        if is_in(room["box"], x, y):
            return (tuple(room["colour"]), WHITE) if is_in(room["label"], x, y) else (tuple(room["colour"]),)
    return (before,)


rooms = json.loads(Path(__file__).with_name("expected.json").read_text())
original = Image.open(Path(__file__).with_name("original.png")).convert("RGB")
plan = Image.open("plan.png").convert("RGB")
if plan.size != original.size:
    sys.exit("failed: the plan has another size")
for x, y in product(*map(range, plan.size)):
    if plan.getpixel((x, y)) not in allowed(x, y):
        sys.exit(f"failed: the pixel at {x}, {y} has the wrong colour")
