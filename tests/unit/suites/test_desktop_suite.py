"""The desktop suite's graders. That of the spreadsheet needs Gnumeric, and is tested in tests/e2e."""

import runpy
import shutil
import zipfile
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

from tests.runs import ROOT

SUITE = ROOT / "operator/aos_operator/suites/desktop"
BLUE, ORANGE, GREEN, PINK = (90, 160, 255), (255, 160, 40), (90, 200, 90), (255, 150, 200)
ROOMS = {
    **dict.fromkeys([(300, 120), (550, 120), (220, 320)], BLUE),
    **dict.fromkeys([(120, 120), (500, 320)], ORANGE),
    (80, 320): GREEN,
}
LETTER = """\
Dear Ms Marlow,
Thank you for booking the garden room for 14 May.
It seats 40 guests, and lunch for 36 is included.
The terrace is open until ten.
Please send the deposit of 250 euros by 14 April.
The small car park is behind the stables.
Yours sincerely,
Edith Crane
"""
FILED = {2: "paid", 5: "paid", 7: "paid", 10: "paid", 4: "void", 9: "void"}
ASKED_FOR = ["budget-june.csv", "minutes-june.txt", "rota-july.csv"]
TURN = Image.Transpose
TURNS = {1: TURN.ROTATE_270, 3: TURN.ROTATE_180, 4: TURN.FLIP_LEFT_RIGHT, 5: TURN.ROTATE_90}


def write_letter(old="", new=""):
    Path("letter.txt").write_bytes(LETTER.replace(old, new).encode())


def fill_rooms(rooms, stray=None):
    plan = Image.open("plan.png").convert("RGB")
    for place, colour in rooms.items():
        ImageDraw.floodfill(plan, place, colour)
    if stray:
        plan.putpixel(stray, BLUE)
    plan.save("plan.png")


def file_scans(folders, how=shutil.move):
    for number, folder in folders.items():
        Path("invoices", folder).mkdir(exist_ok=True)
        how(f"invoices/scan-{number:02}.png", f"invoices/{folder}")


def extract(names, folder="restored"):
    with zipfile.ZipFile("backup.zip") as archive:
        archive.extractall(folder, names, b"harbour-739")


def make_empty(names):
    Path("restored").mkdir()
    for name in names:
        Path("restored", name).touch()


def turn_cards(turns, mode="P"):
    for number, turn in turns.items():
        path = f"cards/card-{number}.png"
        Image.open(path).transpose(turn).convert(mode).save(path)


def without(answer, key):
    return {it: value for it, value in answer.items() if it != key}


RIGHT = {
    "correct-letter": {
        "as it is": write_letter,
        "with Windows' line endings": lambda: write_letter("\n", "\r\n"),
        "with no last newline": lambda: write_letter("Crane\n", "Crane"),
    },
    "colour-plan": {"saved without a palette": lambda: fill_rooms(ROOMS)},
    "file-invoices": {"moved": lambda: file_scans(FILED)},
    "restore-files": {
        "in the folder": lambda: extract(ASKED_FOR),
        "in a subfolder": lambda: extract(ASKED_FOR, "restored/backup"),
    },
    "turn-cards": {
        "with a palette": lambda: turn_cards(TURNS),
        "with an alpha channel": lambda: turn_cards(TURNS, "RGBA"),
    },
}
WRONG = {
    "correct-letter": {
        "every May replaced": lambda: write_letter("May", "April"),
        "a space left over": lambda: write_letter("The terrace", "The  terrace"),
        "a correction missed": lambda: write_letter("Marlow", "Harlow"),
    },
    "colour-plan": {
        "a room missed": lambda: fill_rooms(without(ROOMS, (80, 320))),
        "a room too many": lambda: fill_rooms(ROOMS | {(350, 320): PINK}),
        "another shade": lambda: fill_rooms(ROOMS | {(80, 320): (0, 255, 0)}),
        "paint on a wall": lambda: fill_rooms(ROOMS, stray=(220, 100)),
    },
    "file-invoices": {
        "copied": lambda: file_scans(FILED, shutil.copy),
        "an unpaid one moved": lambda: file_scans(FILED | {1: "paid"}),
        "one missed": lambda: file_scans(without(FILED, 10)),
    },
    "restore-files": {
        "the one crossed out too": lambda: extract([*ASKED_FOR, "rota-june.csv"]),
        "one missed": lambda: extract(ASKED_FOR[1:]),
        "only the names": lambda: make_empty(ASKED_FOR),
    },
    "turn-cards": {
        "one missed": lambda: turn_cards(without(TURNS, 4)),
        "flipped, not rotated": lambda: turn_cards(TURNS | {3: TURN.FLIP_TOP_BOTTOM}),
        "the upright one turned": lambda: turn_cards(TURNS | {2: TURN.ROTATE_90}),
    },
}


def cases(answers):
    return [
        pytest.param(task, work, id=f"{task}: {name}")
        for task, works in answers.items()
        for name, work in works.items()
    ]


@pytest.fixture
def complaint(task, work, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SUITE / task / "environment", tmp_path / "workspace"))
    work()
    try:
        runpy.run_path(str(SUITE / task / "tests/grade.py"))
    except SystemExit as failure:
        return failure.code
    return None


@pytest.mark.parametrize(("task", "work"), cases(RIGHT))
def test_a_right_answer_passes(complaint):
    assert complaint is None


@pytest.mark.parametrize(("task", "work"), cases(WRONG) + [(it, lambda: None) for it in WRONG])
def test_a_near_miss_or_no_work_fails(complaint):
    assert complaint.startswith("failed: ")
