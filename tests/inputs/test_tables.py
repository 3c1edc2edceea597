import csv
import gzip
import io
import json
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from paths import FIXTURES

from evenhand import files
from evenhand.errors import InputError
from evenhand.inputs.tables import delimited, open_table
from evenhand.inputs.tables.output import check_writable, write_table
from evenhand.spec.settings_file import read_settings

SUFFIXES = ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"]
few = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


def saved(content, name="t.csv", expected=()):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_table(name, expected=expected)


def scores(*cells, separator=","):
    rows = "".join(f'{i}{separator}"{cell}"\n' for i, cell in enumerate(cells))
    return saved(f"id{separator}x\n{rows}")


CLEAN = "g,x\na,0.5\nb,1\na,0.25\n"


@pytest.mark.parametrize("expected", [(), ("g", "x")])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", "),
        "sep=|\n" + CLEAN.replace(",", "|"),
        "Results of May\n\n" + CLEAN,
        CLEAN + "Total,1.75\n",
        CLEAN + ",1.75\n",
        CLEAN + "\nExported on Monday,\n",
        " G , X\na,50%\n\n,\nb,100 %\nA ,25%",
        "g,x\na,0.5\ng,x\nb,yes\na,.25,\n",
    ],
)
def test_files_as_people_save_them(content, expected):
    table = saved(content, expected=expected)
    assert [group.lower() for group in table.groups("g")] == ["a", "b", "a"]
    assert table.numbers("x").to_list() == [0.5, 1, 0.25]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_formats_agree(suffix, packed):
    frame = pl.DataFrame(
        {
            "g": ["a", "b", None, "NA"],
            "zip": ["02134", "2134", "02134", None],
            "whole": [1.0, 2.0, None, 1.0],
            "flag": [True, False, None, True],
            "x": [0.1, -2.0, 1e-12, float("nan")],
        }
    )
    write_table(frame, path := Path(f"t.{suffix}"))
    table = saved(gzip.compress(path.read_bytes()), f"{path}.gz") if packed else open_table(path)
    for other in (table, open_table(frame.lazy()), open_table(pd.DataFrame(frame.to_dict(as_series=False)))):
        assert other.groups("g").to_list() == ["a", "b", None, "NA"]
        assert other.groups("g").dtype == pl.Enum(["NA", "a", "b"])
        assert other.groups("zip").to_list() == ["02134", "2134", "02134", None]
        assert other.groups("whole").to_list() == other.keys("whole").to_list() == ["1", "2", None, "1"]
        assert other.groups("flag").to_list() == ["true", "false", None, "true"]
        assert other.numbers("x").to_list() == [0.1, -2.0, 1e-12, None]
        assert other.frame().shape == frame.shape


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1 234,5", "\u22123"], [1234.5, -3]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["PASS", "fail", " ", "Yes"], [1, 0, None, 1]),
        (["\uff11\uff0e\uff15"], [1.5]),
        (["0.7%", "100%"], [0.007, 1]),
    ],
)
def test_numbers(cells, values):
    assert scores(*cells).numbers("x").to_list() == values


@pytest.mark.parametrize("cell", ["n/a", "inf", "1e999", "#DIV/0!", "1,2,3", "%", "10²", "1,234"])
def test_an_unreadable_cell_is_named(cell):
    table = scores("1", "1", cell)
    assert not table.is_numeric("x")
    with pytest.raises(InputError, match=f"line 4, column 'x': '{cell}'"):
        table.numbers("x")


def test_ambiguous_numbers_are_never_guessed_silently():
    for table in (scores("1.234", separator=";"), scores("1.234", "950")):
        with pytest.raises(InputError, match="ambiguous"):
            table.numbers("x")
    with pytest.raises(InputError, match="decimal comma"):
        scores("0.5", "0,5").numbers("x")
    with pytest.raises(InputError, match="no % sign"):
        scores("50%", "50").numbers("x")
    table = scores("1.234")
    assert table.numbers("x").to_list() == [1.234]
    assert "decimal mark" in table.notes[0]


def test_spellings_merge_into_the_commonest():
    table = scores("french ", "French", "French", "", "NA")
    assert table.groups("x").to_list() == ["French", "French", "French", None, "NA"]
    assert table.notes == ["In column 'x', spellings were merged: 'french ' into 'French'."]
    assert table.keys("x").to_list() == ["french", "French", "French", None, "NA"]
    assert scores("", "").groups("x").to_list() == [None, None]


def test_groups_stay_aligned_over_many_row_groups():
    names = [f"g{i * i % 101}" if i % 7 else None for i in range(50_000)]
    pl.DataFrame({"g": names}).write_parquet("t.parquet", row_group_size=999)
    assert open_table("t.parquet").groups("g").to_list() == names


def test_a_row_that_may_be_data_is_kept():
    table = saved("rating,x\nGood,1\nPoor,0\nAverage,1\n")
    assert table.height == 3
    assert "line 4" in table.notes[0]


def test_a_value_is_not_taken_for_the_header():
    assert saved("kind,x\ncode,1\ntext,0\ncode,1\n", expected=["text"]).columns == ["kind", "x"]


def test_finding_columns():
    table = saved("Language,x,x\na,1,2\n")
    assert table.find(" language") == "Language"
    assert table.frame().columns == ["Language", "x", "x (2)"]
    with pytest.raises(InputError, match="2 columns named 'x'"):
        table.numbers("x")
    with pytest.raises(InputError, match="Did you mean 'Language'"):
        table.find("langauge")


@pytest.mark.parametrize("stray", ["c", '5" nail'])
def test_places_count_the_lines_of_the_file(stray):
    table = saved(f'Title\nt,x\n"a\nb",1\n\n{stray},2\n')
    assert table.texts("t").to_list() == ["a\nb", stray]
    assert [table.place(0), table.place(1)] == ["line 3", "line 6"]


@pytest.mark.parametrize("size", [1, 7, 20])
def test_blocks_never_split_or_lose_a_row(size, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", size)
    table = saved("t,x\n" + '"a\n""b""\n",1\n\n\n\nc,2\r\n' * 5)
    assert table.texts("t").to_list() == ['a\n"b"\n', "c"] * 5
    assert table.place(9) == f"line {1 + 7 * 5}"


def test_plain_text_and_unquoted_tsv():
    assert saved('a, "b"\r\n\r\n c\n', "t.txt").texts("text").to_list() == ['a, "b"', " c"]
    assert saved('t\tx\n"Hi" she said\t1\n', "t.tsv").texts("t").to_list() == ['"Hi" she said']


@pytest.mark.parametrize(
    "document",
    [
        [{"doc": {"g": "a"}, "x": 1}, {"doc": {"g": "b"}, "X": 0}],
        {"doc": [{"g": "a"}, {"g": "b"}], "x": [1, 0]},
        {"doc.g": {"0": "a", "1": "b"}, "x": {"0": 1, "1": 0}},
        {"columns": ["doc.g", "x"], "data": [["a", 1], ["b", 0]]},
        {"model": "m", "rows": [{"doc.g": "a", "x": True}, {"doc.g": "b", "x": "0"}]},
    ],
)
def test_json_layouts(document):
    table = saved(json.dumps(document), "t.json")
    assert table.groups("doc.g").to_list() == ["a", "b"]
    assert table.numbers("x").to_list() == [1, 0]


@pytest.mark.parametrize("library", [pl, pd])
def test_nested_frames(library):
    table = open_table(library.DataFrame({"doc": [{"g": "a"}, None], "*": [[1], [2, 3]]}))
    assert table.groups("doc.g").to_list() == ["a", None]
    assert table.texts("*").to_list() == ["[1]", "[2, 3]"]


def test_a_shuffling_query_keeps_its_rows_together():
    table = open_table(pl.LazyFrame({"a": range(99), "b": range(99)}).sort(pl.col("a").shuffle()))
    assert table.numbers("a").to_list() == table.numbers("b").to_list()


def test_excel_sheet_title_formats_and_error_cells():
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("Data")
    for row in (["Title"], [], ["zip", "x"], [2134, 1], [10001, "#DIV/0!"]):
        sheet.append(row)
    sheet["A4"].number_format = "00000"
    book.save("t.xlsx")
    table = open_table("t.xlsx", expected=["zip", "x"])
    assert table.groups("zip").to_list() == ["02134", "10001"]
    with pytest.raises(InputError, match="row 5, column 'x': '#DIV/0!'"):
        table.numbers("x")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "g,x\n", "no rows"),
        ("t.csv", "g,x\na,1\nb\nc,1\n", "line 3 has 1 cell"),
        ("t.csv", "g,x\na,1\nb,0,5\nc,1\n", "line 3 has 3 cells"),
        ("t.csv", 'g,x\na,1\n"b,1\nc,1\n', "line 3 has a quoted cell"),
        ("t.csv.gz", "g,x", "gzip"),
        ("t.json", '[{"x": 1},', "cut short"),
        ("t.json", '{"a": [1], "b": [1, 2]}', "differ in length"),
        ("t.jsonl", '{"a":' * 70 + "1" + "}" * 70, "limit of 64"),
        ("t.parquet", "nonsense", "Cannot read"),
        ("t.xlsx", "nonsense", "Excel workbook"),
        ("t.pdf", "x", "ends in"),
    ],
)
def test_bad_files(name, content, message):
    with pytest.raises(InputError, match=message):
        saved(content, name)


def test_gzip_expansion_is_limited(monkeypatch):
    monkeypatch.setattr(files, "_FREE_UNPACKED_MEGABYTES", 1)
    with pytest.raises(InputError, match="limit of 1 MB"):
        saved(gzip.compress(b"0" * 2**21), "t.csv.gz")


def test_text_stays_text_in_spreadsheets():
    frame = pl.DataFrame({"=t": ["=1+1", "-2+3", "@é", "-0.5"], "x": [-1.5, 0, 1, 2]})
    write_table(frame, "t.csv")
    assert Path("t.csv").read_text("utf-8") == "\ufeff'=t,x\n'=1+1,-1.5\n'-2+3,0.0\n'@é,1.0\n-0.5,2.0\n"
    write_table(frame, "t.xlsx")
    sheet = openpyxl.load_workbook("t.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [("=1+1", "s"), (-1.5, "n")]


def test_excel_keeps_every_text_and_names_that_differ_in_case():
    texts = ["{=1+1}", "<r>a</r>", "https://example.org", "a\x01b"]
    write_table(pl.DataFrame({"T": texts, "t": texts}), "t.xlsx")
    assert open_table("t.xlsx").frame().to_dict(as_series=False) == {"T": texts, "t": texts}


@pytest.mark.parametrize(("path", "rows"), [("t.pdf", 1), ("missing/t.csv", 1), ("t.xlsx", 2**20)])
def test_unwritable_places(path, rows):
    with pytest.raises(InputError, match="Cannot write"):
        check_writable(path, rows=rows)


@few
@given(
    texts=st.lists(st.text(',;\t"\r\n aé1'), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["", "  \n"]),  # a line of spaces takes the row-by-row parser
)
def test_any_text_survives_csv(texts, separator, quoting, ending):
    content = io.StringIO()
    rows = [("id", "t"), *((f"r{i}", text) for i, text in enumerate(texts))]
    csv.writer(content, delimiter=separator, quoting=quoting).writerows(rows)
    table = saved(content.getvalue() + ending, expected=["id", "t"])
    assert table.texts("t").to_list() == [text or None for text in texts]


@few
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(SUFFIXES[:-1]))
def test_any_number_survives_writing(values, suffix):
    write_table(pl.DataFrame({"x": values}).with_row_index(), f"t.{suffix}")
    assert open_table(f"t.{suffix}").numbers("x").to_list() == values


@few
@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouping_of_digits(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert scores(*cells).numbers("x").to_list() == [amount / 100 for amount in cents]


def test_the_tickets_add_up():
    table = open_table(FIXTURES / "tickets.csv")
    counts = pl.DataFrame([table.groups("language"), table.numbers("correct")]).group_by("language").sum()
    assert dict(counts.rows()) == {"English": 727, "French": 79, "Spanish": 92}


def test_two_identical_columns_of_one_name_are_one():
    table = saved("g,risk,y,risk\na,8,0,8\nb,,1,\n")
    assert (table.columns, table.numbers("Risk").to_list()) == (["g", "risk", "y"], [8, None])
    assert table.frame().rows() == [("a", "8", "0", "8"), ("b", None, "1", None)]
    with pytest.raises(InputError, match="2 columns named 'risk', and they differ, first at line 3"):
        saved("g,risk,y,risk\na,8,0,8\nb,,1,2\n").numbers("risk")


def test_rows_with_keys_of_their_own_are_never_spread_out():
    table = saved("".join(json.dumps({"g": "a", f"k{at}": 1}) + "\n" for at in range(5000)), "t.jsonl")
    assert table.groups("g").len() == 5000
    with pytest.raises(InputError, match="5,001 different keys, so as one table they would be 25,005,000 cells"):
        table.frame()


@pytest.mark.parametrize("cell", ["NA", "NaN", "nan", "<NA>", "#N/A", "NULL"])
def test_a_programs_mark_for_no_value_is_missing(cell):
    table = scores("0,5", cell, "1")
    assert table.numbers("x").to_list() == [0.5, None, 1]
    assert f"In column 'x', '{cell}' was read as an empty cell." in table.notes


def test_a_stray_full_stop_makes_no_new_group():
    assert scores("Thai", "Thai.", "Thai", "U.S.").groups("x").to_list() == ["Thai", "Thai", "Thai", "U.S."]


def test_files_copied_from_a_chat_or_a_page():
    table = saved('```json\n{"x": 1}\n{"x": 2}\n```\n', "t.jsonl")
    assert (table.numbers("x").to_list(), table.place(1)) == ([1, 2], "line 3")
    (path := Path("audit.yaml")).write_text("```yaml\nseed: 7\n```\n")
    assert read_settings(path) == {"seed": 7}
    path.write_bytes("limit: 5\nseed:\xa07\nsystem_prompt: |\n  Note:\xa0be brief\n".encode())
    with pytest.raises(InputError, match="line 2 is not valid YAML: replace its no-break spaces"):
        read_settings(path)
