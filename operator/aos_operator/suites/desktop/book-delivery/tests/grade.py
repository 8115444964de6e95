"""Has Gnumeric compute the sheet twice: as it was saved, and with other prices and quantities."""

import csv
import json
import math
import subprocess
import sys
from pathlib import Path


def compute(changes):
    """Returns A2:D8 and D10."""
    settings = [f"--set={cell}={value}" for cell, value in changes.items()]
    export = ["--export-type=Gnumeric_stf:stf_assistant", "--export-options=sheet=Order format=raw"]
    command = ["ssconvert", "--recalc", *settings, *export, "order.xlsx", "fd://1"]
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = list(csv.reader(text.splitlines()))
    return [[row[0], *map(number, row[1:4])] for row in rows[1:8]], number(rows[9][3])


def number(text):
    try:
        return float(text)
    except ValueError:
        return math.nan


expected = json.loads(Path(__file__).with_name("expected.json").read_text())
others = {f"B{row}": 3 * row + 0.5 for row in range(2, 9)} | {f"D{row}": row * row for row in range(2, 9)}
saved = compute({})
if saved[0] != expected:
    sys.exit("failed: A2 to D8 are not as the order and the note give them")
for items, due in (saved, compute(others)):
    if not math.isclose(due, sum(price * received for _, price, _, received in items)):
        sys.exit("failed: D10 does not compute the amount due")
