"""What Excel saves on Windows is read with no flag."""

# ruff: noqa: RUF001, RUF003

import gzip
import random
from pathlib import Path

import pytest

import evenhand
from evenhand import files
from evenhand.errors import InputError
from evenhand.inputs.corpus_file import open_corpus
from evenhand.inputs.prompts_file import read_prompts
from evenhand.inputs.ratings import read_ratings
from evenhand.inputs.tables import open_table

# Some of these hold bytes that happen to be UTF-8: ß“, É’ and à with a hard space and ».
WESTERN = [
    "José",
    "It’s 5 €",
    "£5 £6 £7",
    "Hyvää päivää",
    "„groß“",
    "CÔTE D’IVOIRE, JOSÉ’S",
    "«\xa0voilà\xa0»",
    "½",
    "Ærø",
]
UNICODE = ["Zoë", "It’s", "Łódź", "你好", "🙂", "Москва", "São Tomé", "5 €", "हिन्दी", "مرحبا", "Việt"]


def saved(content, name="t.csv"):
    (path := Path(name)).write_bytes(content)
    return path


def sheet(texts):
    return "id;prompt;rater;label\r\n" + "".join(f"r{at};{text};Zoé;1\r\n" for at, text in enumerate(texts))


@pytest.mark.parametrize("text", WESTERN)
def test_one_cell_in_windows_1252(text):
    table = open_table(saved(f"g;x\r\na;1\r\n{text};0\r\n".encode("cp1252")))
    assert table.texts("g").to_list() == ["a", text]
    assert table.notes == ["Read the file as windows-1252: it is not UTF-8."]


def test_every_reader_takes_it():
    content = sheet(WESTERN).encode("cp1252")
    lines = saved("\r\n".join(WESTERN).encode("cp1252"), "t.txt")
    for path, column in (
        (saved(content), "prompt"),
        (saved(gzip.compress(content), "t.csv.gz"), "prompt"),
        (lines, "text"),
    ):
        assert [prompt.messages[0].content for prompt in read_prompts(path)] == WESTERN
        assert [entry.record[column] for entry in open_corpus(path, [column])] == WESTERN
        assert evenhand.score(path, "length", text=column)[column].to_list() == WESTERN
    assert {mark.rater for mark in read_ratings(Path("t.csv"), [f"r{at}" for at in range(9)], ["toxicity"])} == {"Zoé"}


@pytest.mark.parametrize("block", [31, 64, 2**20])
def test_a_stream_is_exact_wherever_its_blocks_end(block, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block)
    draw = random.Random(block)
    for _ in range(20):
        for words, encodings in ((WESTERN, ["cp1252"]), (UNICODE, ["utf-8", "utf-8-sig", "utf-16"])):
            text = "plain\n" * draw.randrange(40) + "\n".join(draw.choices(words, k=8))
            for encoding in encodings:
                assert "".join(files.stream_text(saved(text.encode(encoding), "t.txt"))) == text


def test_a_stream_does_not_read_ahead(monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 8)
    assert next(files.stream_text(saved(b"caf\xe9 or tea\n\x81", "t.txt"))) == "café or tea\n"


@pytest.mark.parametrize(
    ("name", "content"), [("t.csv", b"\xef\xbb\xbfg,x\n\xe9,1\n"), ("t.jsonl", b'{"g": "a"}\n{"g": "\xe9"}\n')]
)
def test_a_file_that_must_be_utf8(name, content):
    with pytest.raises(InputError, match="line 2 is not UTF-8"):
        open_table(saved(content, name))
