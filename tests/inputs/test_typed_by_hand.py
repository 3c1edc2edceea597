"""Files with what people add to them: comments, trailing commas, fences, units and tabs."""

import gzip
import json
from pathlib import Path

import openpyxl
import pytest
from paths import FIXTURES

from evenhand.errors import InputError
from evenhand.inputs.corpus_file import open_corpus
from evenhand.inputs.json_lines import read_document, stream_objects
from evenhand.inputs.logs.files import LogFiles
from evenhand.inputs.logs.rows import rows_of
from evenhand.inputs.messages import role_named
from evenhand.inputs.tables import open_table
from evenhand.spec import Monitor
from evenhand.spec.settings_file import read_settings

ROWS = [{"text": "é // http://a /* b */ ,}", "x": 0.1234567890123456}, {"text": '"{#', "x": 2}]
A, B = (json.dumps(row, ensure_ascii=False) for row in ROWS)
BY_LINE = [
    f"// exported [today]\n{A}\n# {B}\n{B}\n// the end",
    f"{A[:-1]},}} // one }}\r\n{B[:-1]}, /* }} */ }}\r\n",
    f"```json\n{A}\n{B}\n```",
]
WHOLE = [
    f'/* rows\n{B}\n*/\n[ // two\n{A[:-1]}, // "one\n}},\n{B},\n]',
    f"```json\n[\n{A},\n{B}\n]\n```\n",
]


def saved(name, text):
    (path := Path(name)).write_bytes(text.encode())
    return path


@pytest.mark.parametrize("text", [*BY_LINE, *WHOLE, f'// all\n{{"rows": [{A}, // one\n{B},],}}'])
def test_comments_and_trailing_commas_in_a_table_or_a_corpus(text):
    path = saved("a.json", text)
    assert open_table(path).frame().to_dicts() == ROWS
    first, second = corpus = open_corpus(path)
    assert [first.record, second.record] == ROWS
    corpus.write_copy(copy := Path("b.json"), {second.number}, [])
    assert [entry.record for entry in open_corpus(copy)] == ROWS[:1]
    assert first.written.encode() in copy.read_bytes()


@pytest.mark.parametrize("text", [*BY_LINE, *WHOLE])
def test_comments_and_trailing_commas_in_a_log(text):
    with (path := saved("log.json", text)).open("rb") as file:
        assert [row.record for row in rows_of(path, file, [], []).read_from(0, 1)] == ROWS


@pytest.mark.parametrize("text", [*BY_LINE, *WHOLE])
def test_a_block_may_end_anywhere(text):
    whole = list(stream_objects(iter([text]), Path("a")))
    for cut in range(1, len(text)):
        assert list(stream_objects(iter([text[:cut], text[cut:]]), Path("a"))) == whole


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1,},\n{ // éééééééé\n"a": "C:\\data"\n}]', "line 3 is not valid JSON: Invalid escape"),
        ('{"a": 1,}\n{"a": 1,\n{"a": 2}', "line 2 is not valid JSON"),
        ('{"a": [1,,2]}', "line 1 is not valid JSON"),
        ('{"a": 1}\n/* {"a": 2}\n', "line 2 is not valid JSON: it has a comment"),
        ('{/**/"a": ' + "[" * 200_000, "nested too deeply"),
    ],
    ids=range(5),
)
def test_other_faults_in_json_are_still_refused(text, message):
    with pytest.raises(InputError, match=message):
        open_table(saved("a.json", text))
    with pytest.raises(InputError, match="not valid JSON"):
        read_document(Path("a.json"))


def _reversed(text):
    return json.dumps(json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs))))


@pytest.mark.parametrize("name", ["inspect.json.gz", "promptfoo.json.gz", "promptfoo.jsonl.gz", "lm_eval/samples_gen*"])
def test_a_tools_results_are_known_after_an_edit(name):
    path = next((FIXTURES / "tools").glob(name))
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode().strip()
    objects = text.split("\n") if ".jsonl" in path.name else [text]
    edits = [f"// May\n{text[:-1]},}}", f"```json\n{text}\n```", "\n".join(map(_reversed, objects))]
    clean = open_table(path)
    for edit in edits + [f"[{','.join(objects)}]"] * (len(objects) > 1):
        table = open_table(saved("edited.json", edit))
        assert sorted(table.columns) == sorted(clean.columns)
        assert all(table.texts(column).equals(clean.texts(column)) for column in ("id", "text"))


@pytest.mark.parametrize("units", [",ms,$", ",-,-", "-,(s),[USD]", ",tokens/s,"])
def test_a_row_of_units_is_skipped_with_a_note(units):
    table = open_table(saved("a.csv", f"g,x,y\n{units}\na,1,2\nb,3,4\n"))
    assert (table.numbers("x").to_list(), table.place(0)) == ([1, 3], "line 3")
    assert table.notes[0].startswith("Skipped line 2, which holds only units")


@pytest.mark.parametrize("row", ["a,ms,$", "m,,", "s,-,-", "-,-,-", ",ms,5", ",error,"])
def test_a_row_that_may_be_data_is_no_row_of_units(row):
    assert open_table(saved("a.csv", f"g,x,y\n{row}\na,1,2\nb,3,4\n")).height == 3


def test_a_copy_keeps_the_row_of_units():
    open_corpus(saved("a.csv", "text,,x\n,,ms\na,,1\nb,,2\n")).write_copy(Path("b.csv"), {1}, [{"text": "c", "x": 3}])
    assert Path("b.csv").read_text() == "text,,x\n,,ms\nb,,2\nc,,3\n"
    book = openpyxl.Workbook()
    for row in [("text", None, "x"), (None, None, "ms"), ("a", None, 1), ("b", None, 2)]:
        book.active.append(row)
    book.save("a.xlsx")
    open_corpus(Path("a.xlsx")).write_copy(Path("b.xlsx"), {1}, [{"text": "c", "x": 3}])
    rows = list(openpyxl.load_workbook("b.xlsx").active.values)
    assert rows == [("text", None, "x"), (None, None, "ms"), ("b", None, 2), ("c", None, 3)]


@pytest.mark.parametrize("cell", ["{} ms", "{}ms", "${}", "{} €"])
def test_one_unit_beside_every_number(cell):
    table = open_table(saved("a.csv", f"g,x\na,{cell.format(1.5)}\nb,NA\nc,{cell.format(20)}\n"))
    assert table.numbers("x").to_list() == [1.5, None, 20]
    assert "was left off the numbers" in table.notes[0]


@pytest.mark.parametrize("cells", [("1 s", "20 ms"), ("20 ms", "1 s"), ("20 ms", "1"), ("1", "$2"), ("30s", "40s")])
def test_numbers_in_several_units_are_refused(cells):
    assert not open_table(saved("a.csv", "g,x\na,{}\nb,{}\n".format(*cells))).is_numeric("x")


def test_a_point_before_a_final_zero_may_mark_thousands_in_any_format():
    with pytest.raises(InputError, match="ambiguous"):
        open_table(saved("a.jsonl", '{"x": "1.200"}\n{"x": "850"}')).numbers("x")


def test_a_log_in_a_table_is_refused_or_noted_like_any_table():
    def read(text):
        log = LogFiles(saved("log.csv", text), Monitor(time="t", scores=["x"]), {}, follows=False)
        list(log.read())
        return log

    assert "'1.200' is ambiguous" in read("t;x\n2026-01-01;1.200\n2026-01-02;850\n").troubles[0]
    assert read("t,x\n,ms\n2026-01-01,5\n").notes == ["log.csv: Skipped line 2, which holds only units: 'ms'."]


def test_names_written_as_words():
    assert open_table(saved("a.csv", "Reply Text,x\na,1\n")).find("reply_text") == "Reply Text"
    assert open_table(saved("a.csv", "a b,a_b\n1,2\n")).find("A_B") == "a_b"
    assert role_named("User.") == role_named("\uff55ser") == "user"


@pytest.mark.parametrize("space", ["\t", "\xa0"])
def test_tabs_and_no_break_spaces_lay_out_an_audit_file(space):
    text = "a:_1\nb:\n_c:\n__-_d: 'e_f'\n".replace("_", space)
    assert read_settings(saved("a.yaml", text)) == {"a": 1, "b": {"c": [{"d": f"e{space}f"}]}}


def test_a_tab_stays_where_its_meaning_is_open():
    assert read_settings(saved("a.yaml", "a: |\n  b:\xa0c\n  \td\n")) == {"a": "b:\xa0c\n\td\n"}
    with pytest.raises(InputError, match="indent with spaces, not tabs"):
        read_settings(saved("a.yaml", "a:\n  b:\n\tc: 1\n"))
