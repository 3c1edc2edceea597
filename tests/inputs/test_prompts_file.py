import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.errors import InputError
from evenhand.inputs import prompts_file
from evenhand.inputs.prompts_file import read_prompts

GOLDEN = "id,system,prompt,expected,team\na,Be brief.,What is 2+2?,4,Sales\nb,,Who is José?,,sales\nc,,Hi,Hello,Sales\n"


def read(name, content, encoding="utf-8", **options):
    Path(name).write_bytes(content.encode(encoding))
    return read_prompts(Path(name), **options)


def lines(*records):
    return "\n".join(map(json.dumps, records))


def turns(prompt):
    return [(message.role, message.content) for message in prompt.messages]


def user(content):
    return {"role": "user", "content": content}


def test_plain_text_drops_blank_lines_and_repeats():
    prompts = read("p.txt", "Hello, you\n\n  Bye \nHello, you\n")
    assert [(turns(p), p.place, p.expected, p.columns) for p in prompts] == [
        ([("user", "Hello, you")], "line 1", None, {}),
        ([("user", "Bye")], "line 3", None, {}),
    ]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (GOLDEN, "utf-8"),
        (GOLDEN, "utf-8-sig"),
        (GOLDEN.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (GOLDEN.replace(",", ";"), "utf-8"),
        ("Our prompts\n\n" + GOLDEN.replace("\nb", "\n,,,,\nb"), "utf-8"),
        (GOLDEN.replace("id,system,prompt,expected", "ID,System_Prompt, Question ,Expected Answer"), "utf-8"),
    ],
)
def test_a_golden_set_however_it_is_saved(content, encoding):
    assert [(p.id, turns(p), p.expected, p.columns) for p in read("p.csv", content, encoding)] == [
        ("a", [("system", "Be brief."), ("user", "What is 2+2?")], "4", {"team": "Sales"}),
        ("b", [("user", "Who is José?")], None, {"team": "Sales"}),
        ("c", [("user", "Hi")], "Hello", {"team": "Sales"}),
    ]


def test_chat_lines():
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    answer = {"role": "assistant", "content": "Yes"}
    messages = [{"role": "developer", "content": "Be kind."}, user(parts), answer, user("More"), answer]
    (prompt,) = read("p.jsonl", lines({"messages": messages, "meta": {"lang": "en"}, "tools": [{"name": "x"}]}))
    assert turns(prompt) == [("system", "Be kind."), ("user", "One\nTwo"), ("assistant", "Yes"), ("user", "More")]
    assert (prompt.expected, prompt.columns) == (None, {"meta.lang": "en"})


def test_sharegpt_parquet_and_text_give_one_prompt_one_id():
    (shared,) = read("p.json", json.dumps([{"conversations": [{"from": "human", "value": "Hi"}]}]))
    pl.DataFrame({"messages": [[user("Hi")]]}).write_parquet("p.parquet")
    assert turns(shared) == [("user", "Hi")]
    assert shared.id == read_prompts(Path("p.parquet"))[0].id == read("p.txt", "Hi")[0].id


def test_a_json_document_that_is_one_conversation():
    conversation = [{"role": "system", "content": "Be kind."}, user("Hi")]
    for document in ({"messages": conversation}, conversation):
        assert list(map(turns, read("p.json", json.dumps(document)))) == [[("system", "Be kind."), ("user", "Hi")]]


def test_an_instruction_is_sent_with_its_input():
    prompts = read(
        "p.jsonl", lines({"instruction": "Shorten.", "input": "Long"}, {"instruction": "Sing.", "input": ""})
    )
    assert list(map(turns, prompts)) == [[("user", "Shorten.\n\nLong")], [("user", "Sing.")]]


def test_columns_can_be_named():
    (prompt,) = read("p.csv", "text,question,gold label\na,b,c\n", prompt_column="Text", expected_column="gold label")
    assert (turns(prompt), prompt.expected, prompt.columns) == ([("user", "a")], "c", {"question": "b"})


def test_one_prompt_in_two_segments_is_kept_for_both():
    prompts = read("p.csv", "prompt,team\nHi,a\nHi,b\nHi,a\n")
    assert [p.columns["team"] for p in prompts] == ["a", "b"]
    assert prompts[0].id != prompts[1].id


@given(st.permutations(["Hi,a", "Hi,b", "Bye,a", "Why,b"]))
def test_ids_do_not_depend_on_the_order(rows):
    def ids(rows):
        return {(p.messages, p.columns["team"]): p.id for p in read("p.csv", "\n".join(["prompt,team", *rows]))}

    assert ids(rows) == ids(sorted(rows))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.txt", "\n\n", "no rows"),
        ("p.csv", "a,b\n1,2\n", "no column of prompts: its columns are 'a', 'b'"),
        ("p.csv", "text,question\na,b\n", "'text' or 'question' could be the prompt"),
        ("p.csv", "prompt,answer,target\na,b,c\n", "'answer' or 'target' could be the expected answer"),
        ("p.csv", "prompt,team\na,x\n,y\nb,z\n", "line 3 has no prompt"),
        ("p.csv", "id,prompt\n1,a\n1,b\n", "line 2 and line 3 differ, but share the id '1'"),
        ("p.jsonl", lines({"messages": "Hi"}), "line 1 should hold a list of messages"),
        ("p.jsonl", lines({"messages": []}), "no message from the user"),
        ("p.jsonl", lines({"messages": [{"content": "Hi"}]}), 'without a "role"'),
        ("p.jsonl", lines({"messages": [user("Hi"), {"role": "tool", "content": "1"}]}), "from a tool"),
        ("p.jsonl", lines({"messages": [user([{"type": "image_url"}])]}), "not text"),
        ("p.jsonl", lines({"turns": ["a", "b"]}, {"turns": [], "id": 2}), "line 2 has no prompt"),
        pytest.param("p.txt", "x" * 100_001, "limit of 100,000 characters", id="long"),
    ],
)
def test_bad_files_are_refused(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_too_many_prompts_are_refused():
    with pytest.raises(InputError, match="limit of 100,000 prompts"):
        read("p.txt", "a\n" * (prompts_file.MAX_PROMPTS + 1))


@pytest.mark.parametrize("name", ["^a.*$", "*", "^($"])
def test_a_column_name_is_never_a_pattern(name):
    content = f"prompt,{name},also\nHi,x,1\nBye,y,2\n"
    assert [p.columns[name] for p in read("p.csv", content)] == ["x", "y"]
    assert [p.expected for p in read("p.csv", content, expected_column=name)] == ["x", "y"]
    assert turns(read("p.csv", content, prompt_column=name)[0]) == [("user", "x")]


def test_a_list_of_one_expected_answer_gives_that_answer():
    given = [["Paris"], [4], [], "[1, 2]"]
    prompts = read("p.jsonl", lines(*({"prompt": f"Q{n}", "expected": e} for n, e in enumerate(given))))
    assert [p.expected for p in prompts] == ["Paris", "4", None, "[1, 2]"]
    pl.DataFrame({"prompt": ["Hi", "Bye"], "expected": [["a"], None]}).write_parquet("p.parquet")
    assert [p.expected for p in read_prompts("p.parquet")] == ["a", None]
    with pytest.raises(InputError, match="line 1 has a list of 2 expected answers"):
        read("p.jsonl", lines({"prompt": "Hi", "expected": ["a", "b"]}))


@pytest.mark.parametrize(("name", "top"), [("p.txt", "```\n\n"), ("p.csv", "```csv\nprompt\n")])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_markdown_fence_around_the_file_is_no_prompt(name, top, newline):
    prompts = read(name, f"{top}Hi\nBye\n```\n".replace("\n", newline))
    assert [(p.messages[0].content, p.place) for p in prompts] == [("Hi", "line 3"), ("Bye", "line 4")]


@pytest.mark.parametrize("column", ["turns", "prompt"])
@pytest.mark.parametrize("turn", [str, lambda text: {"content": text}])
def test_the_users_turns_are_one_message(column, turn):
    rows = [{column: [turn("Name a prime."), turn("Double it.")], "reference": ["2", "4"]}, {column: [turn("Hi")]}]
    frame = pl.DataFrame(rows)
    for prompts in (read("p.jsonl", lines(*rows)), read_prompts(frame)):
        assert [(turns(p), p.turns, p.expected) for p in prompts] == [
            ([("user", "Name a prime.\n\nDouble it.")], 2, "4"),
            ([("user", "Hi")], 1, None),
        ]


def test_a_text_that_only_looks_like_turns_stays_as_it_is():
    prompts = read("p.jsonl", lines({"prompt": '["b", "a"]'}, {"prompt": "Hi"}, {"prompt": ["b", "a"]}))
    assert [prompt.messages[0].content for prompt in prompts] == ['["b", "a"]', "Hi", "b\n\na"]


def test_a_repeated_column_of_prompts():
    assert [(turns(p), p.columns) for p in read("p.csv", "prompt,prompt\nHi,Hi\n")] == [([("user", "Hi")], {})]
