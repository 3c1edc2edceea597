"""A copy of a corpus is its file, less the rows that were left out."""

import csv
import io
import json
from datetime import datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

import evenhand
from evenhand.errors import InputError
from evenhand.inputs.corpus_copy import copy_lines
from evenhand.inputs.corpus_file import open_corpus
from evenhand.inputs.corpus_turns import TurnReader, by_role
from evenhand.spec.data import Data

TOOLS = Path(__file__).parents[1] / "fixtures/tools"


def copied(name, content, without, added=()):
    (path := Path(name)).write_bytes(content)
    open_corpus(path, ["text"]).write_copy(Path(f"copy-{name}"), without, added)
    return Path(f"copy-{name}").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "before", "second", "after"),
    [
        ("a.csv", 'May export\r\n\r\n"id";"text"\r\n"007";"Café"\r\n', '2;"Two\r\nlines"\r\n', "3.10;=1+1 \r\n"),
        ("a.csv", "```csv\nid, text\n1, Café\n", '2, "Two\nlines"\n', "3, Three\n```\n"),
        ("a.tsv", 'id\ttext\n1\t"Café" it is\n', '2\t"Two\n', "3\tThree"),
        ("a.txt", " Café \r\n", "Two\r\n", "\r\nThree"),
        ("a.jsonl", '{"text":"Caf\\u00e9", "n": 1.10}\r\n', '{"text": "Two"}\r\n', '{ "text": "é" }\r\n'),
        ("a.json", '[\n  {\n    "text": "Café"\n  },\n  ', '{"text": "Two"},\n  ', '{"text": 1e3}\n]\n'),
    ],
)
def test_the_rows_that_stay_keep_their_bytes(name, before, second, after, encoding):
    assert copied(name, (before + second + after).encode(encoding), {2}) == (before + after).encode(encoding)


def test_a_file_from_windows_stays_in_its_code_page():
    Path("a.csv").write_bytes("text\r\nCafé\r\nTwo".encode("cp1252"))
    copy_lines(Path("a.csv"), Path("b.csv"), {3}, ["5 €"], last=3)
    assert Path("b.csv").read_bytes() == b"text\r\nCaf\xe9\r\n5 \x80\r\n"


def test_an_added_row_goes_under_its_columns_and_above_the_totals():
    content = b",text,n\n,One,1\n,Two,2\n,Three,4\n\n,Total,7\n"
    assert copied("a.csv", content, {3}, [{"text": "A, b", "n": "9"}]) == content.replace(b"Three,4", b'"A, b",9')


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text('a,;"\r\né ', max_size=6).map("x".__add__), min_size=2, max_size=5),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.sets(st.integers(1, 2)),
)
def test_a_csv_copy_is_what_its_writer_would_have_made_of_the_other_rows(texts, quoting, without):
    def saved(rows):
        csv.writer(text := io.StringIO(), quoting=quoting).writerows([("id", "text"), *rows])
        return text.getvalue().encode()

    rows = list(enumerate(texts, 1))
    assert copied("a.csv", saved(rows), without) == saved(row for row in rows if row[0] not in without)


@pytest.mark.parametrize(
    "laid_out",
    [
        lambda texts: {"version": 2, "data": [{"text": text} for text in texts.values()]},
        lambda texts: {"text": list(texts.values()), "n": [len(text) for text in texts.values()]},
        lambda texts: {"text": list(texts.values())},
        lambda texts: {"columns": ["text"], "index": list(texts), "data": [[text] for text in texts.values()]},
        lambda texts: {str(at): {"text": text} for at, text in texts.items()},
        lambda texts: {"text": {str(at): text for at, text in texts.items()}},
    ],
)
def test_an_object_that_holds_the_rows_keeps_its_layout(laid_out):
    original = json.dumps(laid_out({0: "a", 1: "b", 2: "c"}), indent=1).encode()
    Path("a.json").write_bytes(original)
    added = next(iter(open_corpus(Path("a.json")))).record | {"text": "d"}
    expected = json.dumps(laid_out({0: "a", 2: "c", 3: "d"}), indent=1) + "\n"
    assert copied("a.json", original, {2}, [added]) == expected.encode()


def test_conversations_may_be_a_column_of_an_object():
    chats = [[{"role": "user", "content": text}] for text in "ab"]
    for column in (chats, dict(enumerate(chats))):
        Path("a.json").write_text(json.dumps({"messages": column}))
        assert [entry.record for entry in open_corpus(Path("a.json"))] == [{"messages": chat} for chat in chats]


@pytest.mark.parametrize("name", ["a.xlsx", "a.xlsm"])
def test_a_workbook_keeps_its_cells_types_its_formats_and_its_other_sheets(name):
    rows = [("123", datetime(2026, 5, 1, 9), 5), ("Two", None, 2), ("Three", True, "n/a"), ("Four", 1, 0.5)]
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Rows")
    for row in (["May export"], ["text", "when", "n"], *rows):
        sheet.append(row)
    sheet["C3"].number_format, sheet["A5"].font = "00000", Font(bold=True)
    sheet["C6"].value, sheet["C6"].data_type = repr(0.1 + 0.2), "n"
    sheet.add_table(Table(displayName="Rows", ref="A2:C6"))
    book.save(content := io.BytesIO())
    added = [{"text": "=1+1", "when": "", "n": 7}] * 2
    copy = openpyxl.load_workbook(io.BytesIO(copied(name, content.getvalue(), {2}, added)))
    sheet = copy["Rows"]
    assert list(sheet.values)[2:] == [rows[0], rows[2], ("Four", 1, 0.1 + 0.2), *[("=1+1", None, 7)] * 2]
    assert (sheet["C3"].number_format, sheet["A4"].font.bold, sheet["A6"].data_type) == ("00000", True, "s")
    assert (sheet["A1"].value, copy.worksheets[0]["A1"].value) == ("May export", "Read me first")
    assert sheet.tables["Rows"].ref == "A2:C7" and open_corpus(Path(name), ["text"]).suffix == name[1:]


def test_parquet_keeps_what_its_writer_said_of_its_columns():
    pl.DataFrame({"text": ["a", "b"]}).write_parquet(content := io.BytesIO(), metadata={"huggingface": "{}"})
    assert pl.read_parquet_metadata(copied("a.parquet", content.getvalue(), {1}))["huggingface"] == "{}"


def test_a_data_frame_is_a_corpus_whose_copy_is_parquet():
    answers = ["It arrives on Friday.", "You are a stupid idiot, and I hate you."]
    frame = pl.DataFrame({"prompt": "When?", "chosen": [{"from": "gpt", "value": text} for text in answers]})
    evenhand.data(frame, "out", clean=True)
    assert pl.read_parquet("out/cleaned.parquet").equals(frame.head(1))


@pytest.mark.parametrize("name", ["inspect.eval", "promptfoo.jsonl.gz", "helm"])
def test_an_evaluations_results_are_read_and_not_copied(name):
    reader = TurnReader(TOOLS / name, Data())
    assert {"prompt", "answer"} == {role for entry in reader.file for role in by_role(reader.turns(entry))}
    assert len(reader.file.checksum()) == 64
    with pytest.raises(InputError, match="no changed copy"):
        evenhand.data(TOOLS / name, "out", clean=True)


def test_a_swap_reaches_nested_fields_and_ranked_answers():
    part, pair, doc = {"text": "a"}, {"human": "a", "assistant": "a"}, {"reply": "a"}
    ranked = {"role": "assistant", "candidates": [{"content": [dict(part)], "preferenceLabel": "preferred"}]}
    for record, named in (
        ({"system": [dict(part)], "messages": [{"role": "user", "content": [dict(part)]}, ranked]}, {}),
        ({"system": "a", "conversation": [pair]}, {}),
        ({"prompt": "a", "doc": doc}, {"answer": "doc.reply"}),
    ):
        Path("a.jsonl").write_text(json.dumps(record))
        reader = TurnReader(Path("a.jsonl"), Data(**named))
        [entry] = reader.file
        for span in (span for turn in reader.turns(entry) for span in turn.spans):
            span.holder[span.key] = "b"
        assert json.dumps(entry.record) == json.dumps(record).replace('"a"', '"b"')
