"""Files at each check's size limits, in their costliest shapes, under the proctor's own memory limit."""

import asyncio
import io
import itertools
import json
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import openpyxl
import pytest
from PIL import Image

from aos_operator.grading.checks import judge, mesh
from aos_operator.grading.checks.context import MAX_TEXT_BYTES
from aos_operator.grading.checks.table import grid, rows
from aos_operator.grading.scorecard import CheckInputs, JudgeSettings
from aos_operator.proctor.grading.graders import evaluate_checks

pytestmark = pytest.mark.slow

EMOJI = "\U0001f600"  # it makes every character of its str take four bytes
CELLS = rows.MAX_CELLS


def reward(folder, kind, output, reference=None, model=None, **spec):
    for name, content in (("out", output), ("ref", reference or b"")):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    spec |= {"path": "out"} | ({"reference": "ref"} if reference else {})
    evidence = CheckInputs(({"name": "it", kind: spec},), str(folder), "/", str(folder), judge=model)
    verdict = asyncio.run(evaluate_checks(evidence, 300, folder))
    assert verdict.reward is not None, verdict.message
    return verdict.reward


def filled(items, opening="[", closing="]"):
    """As many of the items as fit in the limit for text."""
    text = ",".join(itertools.islice(items, MAX_TEXT_BYTES // 2))[: MAX_TEXT_BYTES - 1]
    return opening + text.rpartition(",")[0] + closing


def repeated(item):
    return filled([item] * (MAX_TEXT_BYTES // len(item)))


JSON = {
    "digits": lambda: repeated("7"),
    "distinct numbers": lambda: filled(str(10_000 + n % 90_000) for n in range(800_000)),
    "nested lists": lambda: repeated("[" * 200 + "]" * 200),
    "nested objects": lambda: repeated('{"":' * 200 + "0" + "}" * 200),
    "one object": lambda: filled((f'"{n:x}":[]' for n in range(500_000)), "{", "}"),
}


@pytest.mark.parametrize("shape", JSON)
def test_json(tmp_path, shape):
    text = JSON[shape]()
    assert reward(tmp_path, "json", text, text) == 1


def test_json_of_two_different_shapes(tmp_path):
    assert reward(tmp_path, "json", JSON["nested lists"](), JSON["distinct numbers"]()) == 0


def test_exact(tmp_path):
    text = EMOJI + "\u0390\n" * (MAX_TEXT_BYTES // 3 - 2)  # folding its case triples it
    assert reward(tmp_path, "exact", text, text, ignoreCase=True) == 1


def test_number(tmp_path):
    assert reward(tmp_path, "number", "\r" * (MAX_TEXT_BYTES - 1) + "7", expected=7) == 1


def test_hash(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(512 * 2**20)
    digest = "9acca8e8c22201155389f65abbf6bc9723edc7384ead80503839f49dcc56d767"
    spec = {"name": "it", "hash": {"path": "large", "sha256": digest}}
    assert (
        asyncio.run(evaluate_checks(CheckInputs((spec,), str(tmp_path), "/", ""), 300, tmp_path)).reward == 1
    )


def table(width, cell):
    header = ",".join(f"{EMOJI}{n:027x}" for n in range(width))
    lines = (",".join(map(cell, range(n, n + width))) for n in range(width, CELLS, width))
    return "\n".join([header, *lines])


def long_row(letter):
    filler = "ab, " * (rows.MAX_CELL_CHARACTERS // 4 - 1)
    return ",".join(f'"{EMOJI}{letter}{n}{filler}"' for n in range(8))


TABLES = {
    "one column of numbers": lambda: table(1, lambda n: f"{n}.5"),
    "one column of text with every delimiter": lambda: table(1, lambda n: f'"{EMOJI};,|\t{n:022}"'),
    "wide": lambda: table(rows.MAX_COLUMNS, lambda n: f"{n:030}.5"),
    "long cells": lambda: "\n".join([long_row("a"), long_row("b")]),
    "one long row": lambda: f"{long_row('a')},{long_row('b')}",
}


@pytest.mark.parametrize("shape", TABLES)
def test_table(tmp_path, shape):
    text = TABLES[shape]()
    assert reward(tmp_path, "table", text, text) == 1


def test_table_with_every_row_wrong(tmp_path):
    output, reference = table(1, lambda n: f"{n}.5"), table(1, lambda n: f"{n}.25")
    assert reward(tmp_path, "table", output, reference, keys=[f"{EMOJI}{0:027}"]) == 0


def test_table_with_millions_of_cells_in_a_row(tmp_path):
    assert reward(tmp_path, "table", "ab," * (grid.MAX_TABLE_BYTES // 3), "x\n1") == 0


def one_column_workbook(strings, row):
    """`row` gives a row's XML. The first string is the header."""
    template, saved = io.BytesIO(), io.BytesIO()
    openpyxl.Workbook().save(template)
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    body = '<row><c t="s"><v>0</v></c></row>' + "".join(map(row, range(1, CELLS)))
    with zipfile.ZipFile(template) as source, zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as target:
        parts = {name: source.read(name).decode() for name in source.namelist()}
        parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(
            "</Types>", f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
        )
        parts["xl/sharedStrings.xml"] = (
            f"<sst {space}>{''.join(f'<si><t>{it}</t></si>' for it in strings)}</sst>"
        )
        parts["xl/worksheets/sheet1.xml"] = f"<worksheet {space}><sheetData>{body}</sheetData></worksheet>"
        for name, content in parts.items():
            target.writestr(name, content)
    return saved.getvalue()


WORKBOOKS = {
    "distinct text": lambda: one_column_workbook(
        (f"{EMOJI}{n:076}" for n in range(CELLS)), lambda n: f'<row><c t="s"><v>{n}</v></c></row>'
    ),
    "formatted rows of formulas": lambda: one_column_workbook(
        ["x"],
        lambda n: (
            f'<row r="{n + 1}" ht="12.8" hidden="false" customHeight="false" collapsed="false">'
            f"<c><f>ROW()/2</f><v>{n}.5</v></c></row>"
        ),
    ),
}


@pytest.mark.parametrize("shape", WORKBOOKS)
def test_xlsx(tmp_path, shape):
    content = WORKBOOKS[shape]()
    assert reward(tmp_path, "table", content, content) == 1


@pytest.mark.parametrize("form", ["binary", "text"])
def test_mesh(tmp_path, form):
    """No two triangles share a corner."""
    places = np.stack(np.divmod(np.arange(mesh.MAX_TRIANGLES), 500), axis=1)
    corners = np.pad(places, ((0, 0), (0, 1)))[:, None] + np.eye(3) / 2
    if form == "binary":
        records = np.zeros(len(corners), mesh._RECORD)
        records["corners"] = corners
        content = (bytes(80) + len(corners).to_bytes(4, "little") + records.tobytes()).ljust(
            mesh.MAX_STL_BYTES
        )
    else:
        vertices = (f"vertex {x:.26e} {y:.26e} {z:.26e}\n" for x, y, z in corners.reshape(-1, 3).tolist())
        content = f"solid\n{''.join(vertices)}endsolid"
    assert reward(tmp_path, "mesh", content, content, within=0.01) == 1


class SaysYes(BaseHTTPRequestHandler):
    """A scripted stand-in for the judge."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": "yes"}}]}).encode())


@pytest.mark.parametrize(
    ("form", "mode", "size", "options"),
    [
        ("PNG", "RGBA", (5000, 5000), {"compress_level": 1}),
        (
            "PNG",
            "I;16",
            (judge.MAX_SIDE_PIXELS, judge.MAX_PIXELS // judge.MAX_SIDE_PIXELS),
            {"compress_level": 1},
        ),
        ("JPEG", "CMYK", (12_500, 2000), {"progressive": True}),
        ("GIF", "P", (5000, 5000), {"transparency": 0}),
        ("WEBP", "RGBA", (4096, 4096), {"lossless": True, "method": 0, "quality": 0}),
    ],
    ids=["PNG", "deep and wide PNG", "JPEG", "GIF", "WebP"],
)
def test_judge(tmp_path, form, mode, size, options):
    image, saved, exif = Image.new(mode, size), io.BytesIO(), Image.Exif()
    image.paste(Image.frombytes(mode, (2500, 2500), random.Random(0).randbytes(4 * 2500**2)))
    exif[0x0112] = 6  # to be turned
    image.save(saved, form, exif=exif, **options)
    content = saved.getvalue().ljust(judge.MAX_IMAGE_BYTES, b"\0")
    with HTTPServer(("127.0.0.1", 0), SaysYes) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        model = JudgeSettings("eye", "OpenAI", f"http://127.0.0.1:{server.server_port}")
        try:
            assert reward(tmp_path, "judge", content, content, model, question="Alike?") == 1
        finally:
            server.shutdown()
