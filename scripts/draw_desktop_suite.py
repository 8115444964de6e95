"""Draws the desktop suite's pictures, and writes the files that hold them and the answers that they show.

What a task needs to know is only in its pictures. Run this after changing one here. It needs `zip`.
"""

import hashlib
import io
import json
import subprocess
import tempfile
from pathlib import Path

import openpyxl
import openpyxl.drawing.image
import openpyxl.styles
from PIL import Image, ImageDraw, ImageFont

SUITE = Path(__file__).parents[1] / "operator/aos_operator/suites/desktop"
PAPER, INK, PEN = (255, 253, 245), (30, 30, 30), (200, 20, 20)


class Page:
    def __init__(self, width: int, height: int, colour: tuple[int, int, int] = PAPER) -> None:
        self.image = Image.new("RGB", (width, height), colour)
        self.draw = ImageDraw.Draw(self.image)

    def write(self, x: float, y: float, text: str, size: int, colour: tuple[int, int, int] = INK) -> float:
        """Returns where the text ends."""
        font = ImageFont.load_default(size)
        self.draw.text((x, y), text, colour, font)
        return x + font.getlength(text)

    def strike(self, x: float, y: float, text: str, size: int) -> float:
        end = self.write(x, y, text, size)
        self.draw.line((x - 2, y + 0.7 * size, end + 2, y + 0.55 * size), PEN, 2)
        return end

    def small(self) -> Image.Image:
        return self.image.quantize(16, Image.Quantize.FASTOCTREE)


def path(task: str, name: str) -> Path:
    (file := SUITE / task / name).parent.mkdir(parents=True, exist_ok=True)
    return file


def expect(task: str, answer: object) -> None:
    path(task, "tests/expected.json").write_text(json.dumps(answer, indent=1) + "\n")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def book_delivery(task: str) -> None:
    order = [
        ["Hinge, brass", 4.25, 40],
        ["Hinge, steel", 2.5, 60],
        ["Door handle", 11.75, 24],
        ["Door stop", 1.5, 30],
        ["Latch", 6.25, 18],
        ["Letter plate", 14.5, 12],
        ["Wall hook", 0.75, 80],
    ]
    # Each item's quantities: the last one holds, and the others are crossed out.
    note = {
        "Latch": [18, 13],
        "Wall hook": [75],
        "Hinge, steel": [60],
        "Letter plate": [9],
        "Hinge, brass": [40, 36],
        "Door handle": [24],
    }
    page = Page(360, 340)
    page.draw.rectangle((0, 0, 359, 339), outline=INK)
    page.write(24, 18, "DELIVERY NOTE 5821", 24)
    page.write(24, 66, "Item", 16)
    page.write(220, 66, "Quantity", 16)
    page.draw.line((24, 90, 336, 90), INK)
    for row, (item, (*wrong, right)) in enumerate(note.items()):
        page.write(24, y := 102 + 37 * row, item, 20)
        x = page.strike(220, y, str(wrong[0]), 20) + 22 if wrong else 220
        page.write(x, y, str(right), 20, PEN if wrong else INK)
    page.small().save(picture := io.BytesIO(), "PNG")

    book = openpyxl.Workbook()
    sheet = book.active
    book.security = None  # Gnumeric warns of the empty element.
    sheet.title = "Order"
    heading = ["Item", "Unit price", "Ordered", "Received"]
    for cells in (heading, *order, [], ["Amount due"]):
        sheet.append(cells)
    for cell in (*sheet[1], sheet["A10"]):
        cell.font = openpyxl.styles.Font(bold=True)
    for column, width in zip("ABCD", (18, 14, 12, 12), strict=True):
        sheet.column_dimensions[column].width = width
    sheet.add_image(openpyxl.drawing.image.Image(picture), "F2")
    book.save(path(task, "environment/order.xlsx"))
    expect(task, [[*row, note.get(row[0], [0])[-1]] for row in order])


def correct_letter(task: str) -> None:
    # A pair is a word that is crossed out, and what is written above it.
    lines = [
        ["Dear Ms ", ("Harlow", "Marlow"), ","],
        ["Thank you for booking the garden room for 14 May."],
        ["It seats 40 guests, and lunch for ", ("40", "36"), " is included."],
        ["The ", ("small ", ""), "terrace is open until ten."],
        ["Please send the deposit of 250 euros by 14 ", ("May", "April"), "."],
        ["The small car park is behind the ", ("chapel", "stables"), "."],
        ["Yours sincerely,"],
        ["Edith Crane"],
    ]
    page = Page(560, 520)
    for row, parts in enumerate(lines):
        x, y = 28.0, 44 + 58 * row
        for part in parts:
            if isinstance(part, str):
                x = page.write(x, y, part, 20)
            else:
                page.write(x + 4, y - 23, part[1], 20, PEN)
                x = page.strike(x + 4, y, part[0].rstrip(), 20) + 7
    page.small().save(path(task, "environment/proof.png"))
    for version, name in enumerate(("environment/letter.txt", "tests/expected.txt")):
        text = ("".join(it if isinstance(it, str) else it[version] for it in parts) for parts in lines)
        path(task, name).write_text("\n".join(text) + "\n")


def colour_plan(task: str) -> None:
    colours = {
        "black": (0, 0, 0),
        "white": (255, 255, 255),
        "orange": (255, 160, 40),
        "green": (90, 200, 90),
        "blue": (90, 160, 255),
        "pink": (255, 150, 200),
    }
    key = {"Office": "blue", "Meeting": "orange", "Store": "green", "Kitchen": "pink"}
    rooms = [
        ("Meeting", (20, 20, 220, 160)),
        ("Office", (220, 20, 360, 160)),
        ("Stairs", (360, 20, 480, 160)),
        ("Office", (480, 20, 620, 220)),
        ("Hall", (20, 160, 480, 220)),
        ("Store", (20, 220, 140, 360)),
        ("Office", (140, 220, 300, 360)),
        ("Lift", (300, 220, 400, 360)),
        ("Meeting", (400, 220, 620, 360)),
    ]
    image, index = Image.new("P", (640, 440), 1), list(colours).index
    image.putpalette([part for colour in colours.values() for part in colour])
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(20)
    expected = []
    for name, box in rooms:
        draw.rectangle((box[0] - 1, box[1] - 1, box[2] + 1, box[3] + 1), outline=0, width=3)
        draw.text(corner := (box[0] + 12, box[1] + 10), name, 0, font)
        if name in key:
            expected.append(
                {"box": box, "label": draw.textbbox(corner, name, font), "colour": colours[key[name]]}
            )
    for place, (name, colour) in enumerate(key.items()):
        draw.rectangle((x := 20 + 155 * place, 386, x + 30, 416), index(colour), 0, 2)
        draw.text((x + 40, 389), name, 0, font)
    for name in ("environment/plan.png", "tests/original.png"):
        image.save(path(task, name), bits=8)
    expect(task, expected)


def file_invoices(task: str) -> None:
    stamps = ["UNPAID", "PAID", "", "VOID", "PAID", "UNPAID", "PAID", "", "VOID", "PAID"]
    folders = {"PAID": "paid/", "VOID": "void/"}
    expected = {}
    for number, stamp in enumerate(stamps, start=1):
        page = Page(300, 380)
        page.draw.rectangle((0, 0, 299, 379), outline=INK, width=2)
        page.write(20, 16, f"Invoice {7300 + 17 * number}", 30)
        for row in range(7):
            page.draw.line((20, y := 84 + 40 * row, 130 + (number * 37 + row * 53) % 140, y), "silver", 5)
        if stamp:
            mark = Page(270, 90)
            end = mark.write(14, 6, stamp, 62, PEN)
            mark.draw.rectangle((2, 2, end + 12, 86), outline=PEN, width=5)
            turned = mark.image.crop((0, 0, int(end) + 16, 90)).rotate(
                number * 7 % 21 - 10, Image.Resampling.BICUBIC, expand=True, fillcolor=PAPER
            )
            page.image.paste(turned, ((300 - turned.width) // 2, 80 + number * 47 % 150))
        name = f"scan-{number:02}.png"
        page.small().save(file := path(task, f"environment/invoices/{name}"))
        expected[folders.get(stamp, "") + name] = digest(file.read_bytes())
    expect(task, expected)


def restore_files(task: str) -> None:
    password, wanted = "harbour-739", ["budget-june.csv", "minutes-june.txt", "rota-july.csv"]
    page = Page(400, 330, (255, 240, 140))
    page.write(24, 20, "Please restore these:", 24)
    page.strike(48, 134, "rota-june.csv", 22)
    for y, name in zip((66, 100, 168), wanted, strict=True):
        page.write(48, y, name, 22)
    page.write(24, 228, "The password is", 24)
    page.write(page.strike(48, 268, "lantern-482", 22) + 24, 268, password, 22, PEN)
    page.small().save(path(task, "environment/note.png"))
    files = {
        f"{kind}-{month}.{ending}": f"{kind},{month},{digest(f'{password}{kind}{month}'.encode())}\n".encode()
        for kind, ending in (("budget", "csv"), ("minutes", "txt"), ("rota", "csv"))
        for month in ("july", "june", "may")
    }
    (archive := path(task, "environment/backup.zip")).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        subprocess.run(["zip", "-qX", "-P", password, archive, *files], cwd=folder, check=True)
    expect(task, {name: digest(files[name]) for name in wanted})


def turn_cards(task: str) -> None:
    turn = Image.Transpose
    pages = [
        ("Bread", "Mix flour, water and salt.", "Leave it overnight.", turn.ROTATE_90),
        ("Soup", "Soften two leeks in butter.", "Add stock and simmer.", None),
        ("Salad", "Slice the fennel thinly.", "Dress it with lemon.", turn.ROTATE_180),
        ("Stew", "Brown the onions slowly.", "Add beans and thyme.", turn.FLIP_LEFT_RIGHT),
        ("Tart", "Line a tin with pastry.", "Fill it with plums.", turn.ROTATE_270),
    ]
    expected = {}
    for number, (title, first, second, fault) in enumerate(pages, start=1):
        page = Page(420, 420)  # It is square, so that its size does not tell how it is turned.
        page.write(36, y := 40 + number * 83 % 170, title, 48)
        page.write(36, y + 80, first, 26)
        page.write(36, y + 120, second, 26)
        image, name = page.small(), f"card-{number}.png"
        expected[name] = digest(image.convert("RGB").tobytes())
        (image if fault is None else image.transpose(fault)).save(path(task, f"environment/cards/{name}"))
    expect(task, expected)


if __name__ == "__main__":
    for write in (book_delivery, colour_plan, correct_letter, file_invoices, restore_files, turn_cards):
        write(write.__name__.replace("_", "-"))
