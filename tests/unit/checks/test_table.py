import csv
import io
import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.grading.checks.table import rows as table_rows
from aos_operator.grading.checks.table.workbook import MAX_UNZIPPED_BYTES

CLEAN = "city,mean_price,day,open\nZürich,1234.5,2024-02-01,true\nOslo,-0.25,2024-02-13,false\n"
ROWS = [
    ["city", "mean_price", "day", "open"],
    ["Zürich", 1234.5, datetime(2024, 2, 1), True],
    ["Oslo", -0.25, datetime(2024, 2, 13), False],
]


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


SAVED = {
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "no final newline": CLEAN.rstrip(),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "German": "city;mean_price;day;open\nZürich;1.234,50;01.02.2024;TRUE\nOslo;-0,25;13.02.2024;FALSE",
    "American": 'city,mean_price,day,open\nZürich,"1,234.50",2/1/2024,TRUE\nOslo,-.25,2/13/2024,FALSE',
    "stated delimiter": "sep=|\n" + CLEAN.replace(",", "|"),
    "title and empty rows": "Prices, by city\n\n" + CLEAN.replace("\n", "\n\n"),
    "padded title": "Prices;;;\nExported;2024-03-01;;\n;;;\n" + CLEAN.replace(",", ";") + ";;;\n",
    "other headers": CLEAN.replace("city,mean_price", " CITY ,Mean Price"),
    "spaces": CLEAN.replace(",", ", "),
    "pandas index": ",city,mean_price,day,open\n0,Zürich,1234.5,2024-02-01,True\n"
    "1,Oslo,-0.25,2024-02-13,False",
    "other order": "open,day,mean_price,city\nfalse,2024-02-13,-2.5e-1,Oslo\ntrue,2024-02-01,1234.5,Zürich",
    "xlsx": workbook(prices=[["Prices"], [], *ROWS]),
}


@pytest.mark.parametrize("spec", [{}, {"keys": ["city"]}], ids=["no keys", "keys"])
@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_table_grades_the_same_however_it_was_saved(run_check, saved, spec):
    for output, reference in ((saved, CLEAN), (CLEAN, saved)):
        result = run_check("table", output, reference, **spec)
        assert result.score == 1, result.message
    wrong = CLEAN.replace("1234.5", "1234.6")
    assert run_check("table", saved, wrong, partialCredit=True, **spec).score == 0.5
    assert run_check("table", wrong, saved, partialCredit=True, **spec).score == 0.5


@pytest.mark.parametrize("saved", ["mass\n1,5\n2,25\n", "Results\n\nmass\n1.5\n2.25", 'mass\n"1,5"\n"2,25"'])
def test_a_single_column(run_check, saved):
    assert run_check("table", saved, "mass\n1.5\n2.25").score == 1
    assert run_check("table", "mass\n1.5\n2.25", saved).score == 1


def test_a_number_that_reads_two_ways_is_settled_by_its_neighbours_or_named(run_check):
    reference = "id,mass\na,1234\nb,2"
    result = run_check("table", "id;mass\na;1.234\nb;2", reference)
    assert result.score == 0
    assert (
        "1.234 in row 2, column 'mass', could be 1.234 or 1234; set the check's decimalMark" in result.message
    )
    assert run_check("table", "id;mass\na;1.234\nb;2", reference, decimalMark="Comma").score == 1
    assert run_check("table", "id;mass\na;1.234\nb;2,0", reference).score == 1
    assert run_check("table", "id;mass\na;1.234\nb;2.0", reference, decimalMark="Comma").score == 0
    assert run_check("table", reference, "id;mass\na;1,234\nb;2").score is None


@pytest.mark.parametrize(
    ("others", "right", "wrong"),
    [('"2,048.5",7', "3200", "3.2"), ("2048.5,7", "3200", "3.2"), ('"2.048,5",7', "3.2", "3200")],
)
def test_other_columns_show_the_decimal_mark_between_commas_too(run_check, others, right, wrong):
    output = f'mass,size,count\n{others},"3,200"'
    assert run_check("table", output, f"mass,size,count\n2048.5,7,{right}").score == 1
    assert run_check("table", output, f"mass,size,count\n2048.5,7,{wrong}").score == 0


@pytest.mark.parametrize("others", ['2.5,"7,5"', '2,"7,5"', "v2.5,7", "2.125,7"])
@pytest.mark.parametrize("count", ["3200", "3.2"])
def test_columns_that_disagree_or_prove_nothing_leave_a_number_ambiguous(run_check, others, count):
    result = run_check("table", f'a,b,count\n{others},"3,200"', f"a,b,count\n{others},{count}")
    assert (result.score, "3,200 in row 2, column 'count', could be" in result.message) == (0, True)


def test_a_list_in_a_column_of_words_is_no_decimal_comma(run_check):
    assert run_check("table", 'a,b\n"1,2",1.234\nx,2', 'a,b\n"1,2",1.2340\nx,2').score == 1


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (CLEAN.replace("1234.5", "NaN"), "row 2, column 'mean_price', has 'nan', not 1234.5"),
        (CLEAN.replace("1234.5", ""), "has nothing, not 1234.5"),
        (CLEAN.replace("Oslo", "oslo"), "column 'city', has 'oslo', not 'Oslo'"),
        (CLEAN.replace("mean_price", "mean_prize"), "no column 'mean_price'; did you mean 'mean_prize'?"),
        (CLEAN.replace("1234.5", "1234,5"), "5 cells in row 2 and 4 in its header"),
        (CLEAN.replace("2024-02-01", "01/02/2024"), "01/02/2024 is ambiguous"),
        (CLEAN.replace(",open", ",open,City"), "2 columns called"),
        (CLEAN + "Oslo,-0.25,2024-02-13,false", "row 4, with city 'Oslo', is surplus"),
        (CLEAN.rpartition("Oslo")[0], "the row with city 'Oslo' is missing"),
        (CLEAN.encode("cp1252"), "not UTF-8 on line 2"),
        ("\n\n", "is empty"),
        (b"\xd0\xcf\x11\xe0", "xls file"),
        (workbook(a=ROWS)[:-30], "not a whole xlsx"),
        (workbook(a=ROWS, b=ROWS), "has the sheets a and b"),
    ],
    ids=lambda it: it[:40] if isinstance(it, str) and "\n" not in it else "",
)
def test_a_wrong_table_scores_0_and_says_why(run_check, output, words):
    result = run_check("table", output, CLEAN, keys=["city"])
    assert result.score == 0
    assert words in result.message


@pytest.mark.parametrize(
    ("reference", "spec", "words"),
    [
        ("id,x\na,1\na,2", {"keys": ["id"]}, "same keys in rows 2 and 3"),
        ("id,x\na,1", {"keys": ["name"]}, "no column 'name'"),
        ("id,,y\na,1,2\nb,3,4", {}, "no row that is clearly its header"),
        ("id,,y\na,1,2", {"keys": ["id"]}, "no header for cell 2 of row 2"),
        ("Staff,list\n\nname,city\nAda,Oslo", {}, "no row that is clearly its header"),
        ("day\n01/02/2024", {}, "the day or the month could be first in 01/02/2024"),
        pytest.param(workbook(a=[["x"], ["=1+1"]]), {}, "formula '=1+1' in column 'x' and no value", id="f"),
    ],
)
def test_a_reference_that_cannot_grade_is_an_error(run_check, reference, spec, words):
    result = run_check("table", reference, reference, **spec)
    assert (result.score, words in result.message) == (None, True)


def test_tolerances_order_and_text_columns(run_check):
    reference, near = "id,x,y\n007,100,1\n008,200,2", "id,x,y\n8,201,2.4\n7,99,1"
    loose = {"tolerance": {"relative": 0.01}, "columnTolerances": [{"column": "Y", "absolute": 0.5}]}
    assert run_check("table", near, reference, keys=["id"], **loose).score == 1
    assert run_check("table", near, reference, keys=["id"], tolerance={"relative": 0.01}).score == 0
    assert run_check("table", near, reference, keys=["id"], textColumns=["id"], **loose).score == 0
    assert run_check("table", near, reference, ordered=True, **loose).score == 0
    assert run_check("table", "id\n8\n7", reference, ignoreColumns=["x", "y"]).score == 1


def test_listing_many_answers_earns_no_more_than_one(run_check):
    hedged = "id,x\n" + "".join(f"a,{n}\n" for n in range(10))
    assert run_check("table", hedged, "id,x\na,0", keys=["id"], partialCredit=True).score == 0.1


def test_a_sheet_by_name_and_a_spreadsheets_15_digits(run_check):
    book = workbook(notes=[["read me"]], Data=[["x", "id"], [0.1 + 0.2, "12345678901234567891"]])
    assert run_check("table", book, "x,id\n0.3,12345678901234567891", sheet="data").score == 1
    assert run_check("table", book, "x,id\n0.3,12345678901234567892", sheet="data").score == 0
    assert "has no sheet 'date'" in run_check("table", book, "x\n0.3", sheet="date").message


def test_limits(run_check, monkeypatch):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(MAX_UNZIPPED_BYTES + 1))
    assert "unpacks to more than 64 MiB" in run_check("table", packed.getvalue(), CLEAN).message
    monkeypatch.setattr(table_rows, "MAX_CELLS", 100)
    assert "more than 100 cells" in run_check("table", CLEAN * 10, CLEAN).message


WORDS = st.text("ab é,;\t\"'|\n", max_size=6).map(lambda it: f"w{it}w")


@given(
    rows=st.lists(st.tuples(WORDS, st.integers(-(10**6), 10**6)), min_size=1, max_size=8),
    delimiters=st.tuples(*[st.sampled_from(",;\t")] * 2),
    shuffle=st.randoms(),
)
def test_any_rows_match_themselves_in_any_order_and_delimiter(run_check, rows, delimiters, shuffle):
    def saved(rows, delimiter):
        text = io.StringIO()
        cells = [(word, f"{n / 100:.2f}".replace(".", "," if delimiter == ";" else ".")) for word, n in rows]
        csv.writer(text, delimiter=delimiter).writerows([("word", "n"), *cells])
        return text.getvalue()

    reference = saved(rows, delimiters[0])
    shuffle.shuffle(rows)
    result = run_check("table", saved(rows, delimiters[1]), reference)
    assert result.score == 1, result.message
    assert run_check("table", saved([*rows[1:], ("other", 1)], delimiters[1]), reference).score == 0


@given(st.text('city,mean_price;day\n\r"\t\0 1.5e/-', max_size=60), st.booleans())
def test_no_output_makes_the_check_fail_to_be_made(run_check, text, has_header):
    assert run_check("table", CLEAN.partition("\n")[0] * has_header + "\n" + text, CLEAN).score == 0


@pytest.mark.parametrize(
    ("reference", "output"),
    [
        ("Umsatz;2024\n\nName;Wert\na;1,5\nb;2,5", "Name,Wert\na,1.5\nb,2.5"),
        (",Report\na,b\n1,2\n3,4", "a,b\n1,2\n3,4"),
        ("a,b\n\nx,1\ny,2", "a,b\ny,2\nx,1"),
        ("id,authors,note\n1,a;b,\n2,c;d,\n3,e;f,", "id,authors,note\n3,e;f,\n2,c;d,\n1,a;b,"),
        ('pair,v\n"1,2",1.234', 'pair,v\n"1,2",1.2340'),
        pytest.param(f"a,b\n{'x' * 200_000},1", f"b,a\n1,{'x' * 200_000}", id="long cell"),
    ],
)
def test_a_references_header_is_found_with_no_keys(run_check, reference, output):
    result = run_check("table", output, reference)
    assert result.score == 1, result.message


def test_row_labels_with_no_header_are_compared(run_check):
    assert run_check("table", ",v\nbob,2\nada,1", ",v\nada,1\nbob,2").score == 1
    assert run_check("table", ",v\nbob,1\nada,2", ",v\nada,1\nbob,2").score == 0


def test_dates_that_read_two_ways_follow_the_reference(run_check):
    reference = "day\n01/02/2024\n13/02/2024"
    assert run_check("table", "day\n01/02/2024\n12/02/2024", reference, partialCredit=True).score == 0.5
