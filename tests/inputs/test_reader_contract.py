"""Every reader of users' files: one content gives one result in each format, and a bad file gives an InputError."""

import csv
import gzip
import io
import json
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evenhand.errors import InputError
from evenhand.inputs.corpus_file import open_corpus
from evenhand.inputs.json_lines import read_objects
from evenhand.inputs.logs.files import LogFiles
from evenhand.inputs.prompts_file import read_prompts
from evenhand.inputs.ratings import read_ratings
from evenhand.inputs.tables import open_table
from evenhand.spec.monitor import Monitor
from evenhand.spec.settings_file import read_settings

TEXTS = ['Why "not", then; or not?', "Zoë 你好 🙂", "two\nlines\u2028and a\ttab", "- a list | 007"]
ROWS = [{"id": f"r{at}", "prompt": text, "rater": text[0], "label": at % 2} for at, text in enumerate(TEXTS)]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}


def delimited(separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([COLUMNS, *(row.values() for row in ROWS)])
    return text.getvalue()


def workbook(content):
    book = openpyxl.Workbook()
    for row in (COLUMNS, *(row.values() for row in ROWS)):
        book.active.append(list(row))
    book.save(content)


def written_by(write):
    write(content := io.BytesIO())
    return content.getvalue()


OBJECTS = {
    "lines.jsonl": "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS),
    "windows.ndjson": "\r\n\r\n".join(map(json.dumps, ROWS)),
    "lines.json": "\n".join(map(json.dumps, ROWS)),
    "array.json": json.dumps(ROWS, ensure_ascii=False, indent=2),
}
SHEETS = {"commas.csv": delimited(","), "semicolons.csv": "Title\n\n" + delimited(";"), "tabs.tsv": delimited("\t")}
DOCUMENTS = {"wrapped.json": json.dumps({"rows": ROWS}, indent=1), "columns.json": json.dumps(COLUMNS)}
SAMPLES = [
    {"doc_id": at, "doc": {}, "arguments": [[text]], "filtered_resps": [], "acc": 1} for at, text in enumerate(TEXTS)
]
OTHERS = {
    "lm_eval.jsonl": "".join(json.dumps(sample, ensure_ascii=False) + "\n" for sample in SAMPLES),
    "audit.yaml": f"texts: {json.dumps(TEXTS, ensure_ascii=False)}\n".replace("\u2028", "\\u2028"),
}
TEXT = OBJECTS | SHEETS | DOCUMENTS | OTHERS
BINARY = {"typed.parquet": written_by(pl.DataFrame(ROWS).write_parquet), "book.xlsx": written_by(workbook)}
CONTENT = {name: text.encode() for name, text in TEXT.items()} | BINARY
TABLES = [name for name in CONTENT if name not in OTHERS]


def log(path):
    """A log that cannot be read is a trouble, and a line that cannot is counted: the monitor has to go on."""
    source = LogFiles(path, Monitor(text="prompt"), {}, follows=False)
    records = [entry.record for batch in source.read() for entry in batch.entries]
    if source.troubles or "half written" in str(source.notes) or not records or None in records:
        raise InputError(str(path))
    return [record.get("prompt") for record in records]


# Each reader, the files that it takes, and what it must give.
READERS = {
    "table": (lambda path: open_table(path).texts("prompt").to_list(), [*TABLES, "lm_eval.jsonl"], TEXTS),
    "prompts": (lambda path: [prompt.messages[0].content for prompt in read_prompts(path)], TABLES, TEXTS),
    "corpus": (lambda path: [entry.record.get("prompt") for entry in open_corpus(path, ["prompt"])], TABLES, TEXTS),
    "ratings": (
        lambda path: [(mark.rater, mark.is_flagged) for mark in read_ratings(path, COLUMNS["id"], ["toxicity"])],
        TABLES,
        [("W", False), ("Z", True), ("t", False), ("-", True)],
    ),
    "objects": (lambda path: [record for _, record in read_objects(path)], OBJECTS, ROWS),
    "audit file": (lambda path: read_settings(path).get("texts"), ["audit.yaml"], TEXTS),
    "log": (log, [*OBJECTS, *SHEETS, *BINARY], TEXTS),
}
CASES = [(reader, name) for reader, (_, names, _) in READERS.items() for name in names]


def saved(name, content):
    (path := Path(name)).write_bytes(content)
    return path


@pytest.mark.parametrize("reader", READERS)
def test_each_format_and_encoding_gives_the_same(reader):
    read, names, expected = READERS[reader]
    for name in names:
        encodings = ("utf-8-sig", "utf-16", "utf-16-be", "utf-32") if name in TEXT else ()
        for content in (CONTENT[name], *(TEXT[name].encode(encoding) for encoding in encodings)):
            assert read(saved(name, content)) == expected, (name, content[:8])
            assert read(saved(f"{name.upper()}.gz", gzip.compress(content))) == expected, (name, content[:8])


@pytest.mark.parametrize("reader", READERS)
def test_a_bad_file_is_refused_by_its_name(reader):
    read, names, _ = READERS[reader]
    for name in names:
        content = CONTENT[name]
        cut = content.index(b"two") + 1 if name in TEXT else len(content) // 2
        bad = [
            Path(f"missing-{name}"),
            saved(f"cut-{name}", content[:cut]),
            saved(f"cut-{name}.gz", gzip.compress(content)[:-20]),
            saved(f"plain-{name}.gz", content),
        ]
        if name in TEXT and reader != "log" and not name.endswith((".csv", ".tsv", ".txt")):
            bad.append(saved(f"latin-{name}", content.replace(b"Why", b"Wh\xe9")))
        for path in bad:
            with pytest.raises(InputError, match=path.name):
                read(path)


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(CASES), st.floats(0, 1), st.binary(max_size=3), st.integers(0, 3))
def test_damage_never_gives_another_error(case, share, inserted, removed):
    reader, name = case
    at = int(share * len(CONTENT[name]))
    path = saved(name, CONTENT[name][:at] + inserted + CONTENT[name][at + removed :])
    try:
        READERS[reader][0](path)
    except InputError as error:
        assert name in str(error)


@pytest.mark.parametrize("name", TABLES)
def test_a_corpus_is_copied_in_its_own_format(name):
    for path in (saved(name, CONTENT[name]), saved(f"{name}.gz", gzip.compress(CONTENT[name]))):
        corpus = open_corpus(path, ["prompt"])
        first, *others = (entry.record for entry in corpus)
        added = first | {"prompt": "=1+1"}
        corpus.write_copy(copy := Path(f"copy{corpus.suffix}"), {1}, [added])
        assert [entry.record for entry in open_corpus(copy, ["prompt"])] == [*others, added]
