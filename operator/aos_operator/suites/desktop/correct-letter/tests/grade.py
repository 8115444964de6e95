"""Compares the letter with the corrected one. Line endings and spaces at the ends of lines do not count."""

import sys
from pathlib import Path


def lines(path):
    return [line.rstrip() for line in path.read_text("utf-8-sig").rstrip().splitlines()]


if lines(Path("letter.txt")) != lines(Path(__file__).with_name("expected.txt")):
    sys.exit("failed: the letter is not as the proof corrects it")
