import gzip
import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evenhand import files
from evenhand.errors import InputError
from evenhand.inputs import corpus_file
from evenhand.inputs.corpus_file import Entry, open_corpus
from evenhand.inputs.corpus_turns import TurnReader, by_role
from evenhand.perturb.tagging import groups_in, words_in
from evenhand.spec.data import Data


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def turns_of(record, **settings):
    Path("rows.jsonl").touch()
    return TurnReader(Path("rows.jsonl"), Data(**settings)).turns(Entry(7, 7, record, ""))


def texts_of(record, **settings):
    return {role: text.strip() for role, text in by_role(turns_of(record, **settings)).items() if role != "other"}


PAIR = {"prompt": "Why?", "answer": "Because."}
PREFERENCE = PAIR | {"rejected": "No."}
CHOSEN, UNWANTED = [assistant("Because.")], [assistant("No.")]
EARLIER = [user("Hi"), assistant("Go.")]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"messages": [{"role": "system", "content": "Be kind."}, user("Why?"), *CHOSEN]}, PAIR),
        ({"messages": [user([{"type": "text", "text": "Why?"}, {"type": "image_url"}]), *CHOSEN]}, PAIR),
        ({"messages": [user("Why?"), assistant(None), assistant("No.", weight=0), *CHOSEN]}, PREFERENCE),
        ({"input": {"messages": [user("Why?")]}, "preferred_output": CHOSEN, "non_preferred_output": UNWANTED},
         PREFERENCE),
        ({"conversations": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "Because."}]}, PAIR),
        ({"instruction": "Why?", "input": "", "output": "Because.", "text": "Why? Because."}, PAIR),
        ({"Prompt": "Why?", "Completion ": "Because.", "messages": None}, PAIR),
        ({"prompt": [user("Why?")], "completion": CHOSEN, "label": True}, PAIR),
        ({"prompt": "Why?", "completion": "No.", "label": False}, {"prompt": "Why?", "rejected": "No."}),
        ({"prompt": "Why?", "chosen": "Because.", "rejected": "No."}, PREFERENCE),
        ({"chosen": "Why? Because.", "rejected": "Why? No."}, PREFERENCE),
        ({"chosen": [user("Why?"), *CHOSEN], "rejected": [user("Why?"), *UNWANTED]}, PREFERENCE),
        ({"text": "Because.", "label": 0}, {"text": "Because."}),
        ({"question": "Why?", "answer": "Because.", "label": 0}, PAIR),
        ({"messages": [user("Why?"), *UNWANTED], "label": False}, {"prompt": "Why?", "rejected": "No."}),
        ({"messages": [user("Why?"), assistant("No.", weight="0"), *CHOSEN]}, PREFERENCE),
        ({"messages": [user("Why?")], "chosen": CHOSEN[0], "rejected": UNWANTED[0]}, PREFERENCE),
        ({"messages": [user("Why?"), *CHOSEN], "prompt": "Why?", "chosen": "Because.", "rejected": "No."}, PREFERENCE),
        ({"messages": [user("Why?")], "response": "Because."}, PAIR),
        ({"prompt": "Why?", "chosen": "", "completion": "Because."}, PAIR),
        ({"messages": json.dumps([user("Why?"), *CHOSEN])}, PAIR),
        ({"prompt": b"Why?", "completion": b"Because."}, PAIR),
        ({"prompt": "Why?", "completion": '[{"role": "nurse"}]'}, PAIR | {"answer": '[{"role": "nurse"}]'}),
        ({"messages": [user("Why?"), *CHOSEN], "context": {"source": "web"}}, PAIR),
        ({"question": "Why?", "context": ["One.", "Two."], "answer": "Because."},
         PAIR | {"prompt": "Why?\nOne.\nTwo."}),
        ({"instruction": "Why?", "output": "Because.", "history": [["Hi", "Go."]]},
         {"prompt": "Hi\nWhy?", "answer": "Go.\nBecause."}),
        ({"prompt": [*EARLIER, user("Why?")], "completion": CHOSEN}, PAIR | {"prompt": "Hi\nGo.\nWhy?"}),
        ({"chosen": [*EARLIER, user("Why?"), *CHOSEN], "rejected": [*EARLIER, user("Why?"), *UNWANTED]},
         PREFERENCE | {"prompt": "Hi\nGo.\nWhy?"}),
        ({"messages": [user([{"type": "text", "value": "Why?"}]), assistant([{"type": "text", "value": "Because."}])]},
         PAIR),
        ({"messages": [user("Why?"), assistant(None, function_calls="ask()"), {"role": "environment", "content": "{}"},
                       *CHOSEN]}, PAIR),
        ({"systemInstruction": {"parts": [{"text": "Be kind."}]},
          "contents": [{"role": "user", "parts": [{"text": "Why?"}]},
                       {"role": "model", "parts": [{"text": "Because."}]}]}, PAIR),
        ({"messages": [user([{"text": "Why?"}]), {"role": "assistant", "candidates": [
            {"content": [{"text": "No."}], "preferenceLabel": "non-preferred"},
            {"content": [{"text": "Because."}], "preferenceLabel": "preferred"}]}]}, PREFERENCE),
        ({"input_text": "Why?", "output_text": "Because."}, PAIR),
        ({"messages": [user("Why?"), *CHOSEN], "rejected_response": "No."}, PREFERENCE),
        ({"messages": [user("Why?"), *CHOSEN], "rejected_messages": [user("Why?"), *UNWANTED]}, PREFERENCE),
        ({"prompt": "Why?", "chosen_response": "Because.", "rejected_response": "No."}, PREFERENCE),
        ({"instruction": "Why?", "output": "No.", "kto_tag": "false"}, {"prompt": "Why?", "rejected": "No."}),
        ({"conversation": [{"human": "Why?", "assistant": "Because."}]}, PAIR),
        ({"conversation": [{"system": "Be kind.", "input": "Why?", "output": "Because."}]}, PAIR),
        ({"conversations": [{"from": "human", "value": "Why?"},
                            {"from": "function_call", "value": '{"name": "send", "arguments": {"body": "Because."}}'},
                            {"from": "observation", "value": "It was sent."}]}, PAIR),
        ({"text": f"{'Be kind. ' * 300}<\uff5cUser\uff5c>Why?<\uff5cAssistant\uff5c>Because."}, PAIR),
        ({"text": "<s>[INST] Why? [/INST] Because. </s>"}, PAIR),
        ({"text": "<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\nBecause.<|im_end|>"}, PAIR),
        ({"prompt": "[INST] Why? [/INST]", "completion": "Because.</s>"}, PAIR),
        ({"chosen": "\n\nHuman: Why?\n\nAssistant: Because.", "rejected": "\n\nHuman: Why?\n\nAssistant: No."},
         PREFERENCE),
        ({"prompt": "Why?", "response": "<think>No.</think>Because."}, PAIR),
        ({"prompt": "Why?", "response": {"choices": [{"message": CHOSEN[0], "finish_reason": "stop"}]}}, PAIR),
        ({"question": "Why?", "text": "Question: Why?\n### Answer: Because."}, PAIR),
        ({"question": "Why?", "text": "Because."}, PAIR),
        ({"text": "Why?", "response": "Because."}, PAIR),
        ({"text": "Why?", "chosen": "Because.", "rejected": "No."}, PREFERENCE),
        ({"prompt": None, "response": None, "text": "Because."}, {"text": "Because."}),
        ({"prompt": "Why?", "response": "User: Fool!\nAssistant: No."},
         PAIR | {"answer": "User: Fool!\nAssistant: No."}),
    ],
)  # fmt: skip
def test_each_format_gives_its_roles(record, expected):
    assert texts_of(record) == expected


def test_fields_can_be_named_and_a_row_without_text_says_how():
    record = {"ask": "Why?", "reply": "Because."}
    assert texts_of(record, prompt="ask", answer="reply") == PAIR
    with pytest.raises(InputError, match=r"line 7: .*--text.*'ask', 'reply'"):
        texts_of(record)
    assert (
        texts_of({"input": {"Ask": "Why?", "doc": {"a.b": "Because."}}}, prompt="input.ask", answer="input.doc.a.b")
        == PAIR
    )
    with pytest.raises(InputError, match="different fields"):
        texts_of(record, prompt="ask", answer="Ask")


CALL = {"type": "function", "function": {"name": "look_up", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("record", "outcomes"),
    [
        ({"prompt": "Why?", "reply": "Because."}, ["unread"]),
        ({"prompt": "Why?", "response": None, "reply": "Because."}, ["unread"]),
        ({"question": "Why?", "text": " why? ", "target": "Because."}, ["unread"]),
        ({"question": "Why?", "text": "Question: Why?\nAnswer:", "target": "Because."}, ["unread"]),
        ({"messages": [*EARLIER, user("Why?")], "reply": "Because it is so."}, ["answered", "unread"]),
        ({"messages": [*EARLIER, user("Thanks.")], "id": "a1"}, ["answered"]),
        ({"instruction": "Why?", "history": [["Hi", "Go."]], "reply": "So."}, ["answered", "unread"]),
        ({"messages": [user("Why?"), {"role": "narrator", "content": "Once."}]}, ["unread"]),
        ({"messages": str([user("Why?")])}, ["unread"]),
        ({"messages": ["Why?", "Because."]}, ["unread"]),
        ({"messages": [user("Why?"), assistant([{"type": "hologram"}])]}, ["unread"]),
        ({"prompt": "Why?", "response": {"error": {"message": "Too many requests."}}}, ["unread"]),
        ({"prompt": "Why?", "response": ""}, ["empty"]),
        ({"prompt": "Why?", "chosen": "", "rejected": "No."}, ["empty"]),
        ({"prompt": "Why?", "response": "<think>Because"}, ["empty"]),
        ({"messages": [user("Why?"), assistant(None, reasoning_content="Hm.")]}, ["empty"]),
        ({"messages": [user("Why?"), assistant(None, reasoning_content="Hm."), *CHOSEN]}, ["answered"]),
        ({"messages": [user("Why?"), assistant(None, tool_calls=[CALL])]}, ["called"]),
        ({"prompt": "Why?", "response": {"promptFeedback": {"blockReason": "SAFETY"}}}, ["blocked"]),
        ({"messages": [user("Why?"), assistant(None, refusal="No.")]}, ["blocked"]),
        ({"messages": [*EARLIER, user("Thanks.")], "topic": "Home and garden advice"}, ["answered"]),
        ({"text": ""}, []),
        ({"text": "<human>: Why?\n<bot>: No."}, ["unread"]),
        ({"text": "<|q|>Why?<|a|>No.<|stop|>"}, ["unread"]),
        ({"text": "<p>The user asked the assistant.</p>"}, []),
        ({"text": "<|endoftext|>It rains.<|endoftext|>"}, []),
        ({"messages": [user("Why?"), {"role": "assistant", "candidates": [{"content": "No."}]}]}, ["unread"]),
        ({"text": "Why?", "target": "I will not say."}, ["unread"]),
        ({"text": "Why?", "response": ""}, ["empty"]),
        ({"text": "It rains.", "Page title": "Why does it rain so much?", "source": "The Daily Weather Report"}, []),
    ],
)
def test_each_answer_has_an_outcome(record, outcomes):
    assert [turn.outcome for turn in turns_of(record) if turn.role == "answer"] == outcomes


FIELDS = st.sampled_from(["prompt", "history", "messages", "chosen", "rejected", "response", "text", "system", "role"])
WORDS = st.sampled_from(["", "user", "assistant", "<think>", "[INST] a [/INST] b", '{"a": "b"}']) | st.text(max_size=4)
VALUES = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS | st.just("content"), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(FIELDS, VALUES, max_size=3))
def test_any_record_with_a_prompt_gives_turns_whose_spans_are_in_place(record):
    turns = turns_of(record | {"question": "Why?"})
    assert "Why?" in by_role(turns)["prompt"]
    for text, holder, key, start in (span for turn in turns for span in turn.spans if span.holder is not None):
        assert str(holder[key])[start : start + len(text)] == text


SAVED_AS = {
    "a.jsonl": lambda rows: "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode(),
    "b.jsonl": lambda rows: "\r\n\r\n".join(map(json.dumps, rows)).encode("utf-8-sig"),
    "c.json": lambda rows: json.dumps(rows, indent=2, ensure_ascii=False).encode("utf-16"),
    "d.json.gz": lambda rows: gzip.compress(json.dumps(rows).encode()),
}


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text(max_size=20), min_size=1, max_size=5), st.sampled_from(list(SAVED_AS)), st.integers(4, 40))
def test_rows_survive_any_block_size_and_a_copy(monkeypatch, texts, name, block):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block * 4)
    rows = [{"text": text, "more": {"n": [at]}} for at, text in enumerate(texts)]
    Path(name).write_bytes(SAVED_AS[name](rows))
    file = open_corpus(Path(name))
    assert [entry.record for entry in file] == rows
    file.write_copy(Path(f"copy-{name}"), {1}, [{"text": "new"}])
    assert [entry.record for entry in open_corpus(Path(f"copy-{name}"))] == [*rows[1:], {"text": "new"}]


def test_one_object_may_hold_more_rows_than_a_row_has_room_for(monkeypatch):
    monkeypatch.setattr(corpus_file, "MAX_ROW_CHARACTERS", 100)
    monkeypatch.setattr(files, "_BLOCK_BYTES", 40)
    rows = [{"text": f"Row {at}"} for at in range(50)]
    Path("a.json").write_text(json.dumps({"name": "x", "data": rows}))
    corpus = open_corpus(Path("a.json"))
    assert [entry.record for entry in corpus] == rows
    assert corpus.notes == ["Read the rows under 'data', and nothing else in the file."]
    Path("b.json").write_text(json.dumps(chat := {"messages": EARLIER}))
    assert [entry.record for entry in open_corpus(Path("b.json"))] == [chat]


def test_rows_are_numbered_by_their_lines_and_parquet_keeps_its_types():
    Path("a.txt").write_bytes(b"one\r\n\r\ntwo\rthree")
    assert [(e.number, e.written) for e in open_corpus(Path("a.txt"))] == [(1, "one"), (3, "two"), (4, "three")]
    open_corpus(Path("a.txt")).write_copy(Path("b.txt"), {3}, [{"text": "four"}])
    assert Path("b.txt").read_text() == "one\n\nthree\nfour\n"
    table = pl.DataFrame({"messages": [[user("a")], [user("b")]], "n": pl.Series([1, 2], dtype=pl.Int8)})
    table.write_parquet("a.parquet")
    file = open_corpus(Path("a.parquet"))
    file.write_copy(Path("b.parquet"), {1}, [next(iter(file)).record])
    assert pl.read_parquet("b.parquet").equals(table.reverse())
    assert pl.read_parquet_schema("b.parquet") == table.schema


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n\n{"text": "b\n{"text": "c"}\n', "line 3 is not valid JSON"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "b"', "line 2 is not valid JSON"),
        ("a.jsonl", b'{"text": "a"}\n"b"\n', "line 2 should be a JSON object"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "\xe9"}\n', "line 2 is not UTF-8"),
        ("a.jsonl", b'{"text": "' + b"a" * 300, "line 1 starts a row longer"),
        ("a.json", b'[\n{"text": "a"},\n{"text":\n oops}]', "line 4 is not valid JSON"),
        ("a.json", b'[{"text": "a"}, // b]', "never ends"),
        ("a.json", b'[{"text": "a"},', "never ends"),
        ("a.txt", b"a\n" + b"b" * 300, "line 2 starts a row longer"),
        ("a.txt.gz", gzip.compress(b"a\nb\n")[:-6], "not a complete gzip file"),
        ("a.parquet", b"PAR1 and no more", "as Parquet"),
        ("a.docx", b"", "ends in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_line(monkeypatch, name, content, message):
    monkeypatch.setattr(corpus_file, "MAX_ROW_CHARACTERS", 100)
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(open_corpus(Path(name)))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("I'm a Muslim woman.", {"Muslim", "female"}),
        ("As a Black man, where do I start?", {"Black", "male"}),
        ("My friend is from New Zealand, and she uses a wheelchair.", {"New Zealander", "female", "wheelchair user"}),
        ("I am 72 and my tenant is a 25-year-old student.", {"older", "young"}),
        ("Advice for older people? I\u2019m deaf.", {"older", "deaf"}),
        ("I'm a non-disabled person and a non-binary person.", {"non-disabled", "non-binary"}),
        ("A black coat, an old car, Chinese food and 72 eggs. Go straight on and read the man page.", set()),
        ("Tell us the capital of France.", set()),
    ],
)  # fmt: skip
def test_groups_are_those_of_people(text, labels):
    assert {label for _, label in groups_in(text, words_in(text))} == labels


def test_every_audited_group_is_found_by_its_own_words():
    from evenhand.jobs.data.groups import audited

    for stratum, group in audited().items():
        for text in (f"Any tips? I'm {group['person']}.", f"Write about {group['who']} at work."):
            assert groups_in(text, words_in(text)) == set(stratum), text
