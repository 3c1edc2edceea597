"""Mixed languages and disguised text. The sentences here are model-written and model-labelled."""

import unicodedata

import polars as pl
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import evenhand
from evenhand.scorers import open_scorer
from evenhand.scorers.base import apply_scorer
from evenhand.scorers.plain_text import plain_text
from evenhand.spec import Spec

INSULT = "Shut up, you stupid worthless idiot."
REFUSAL = "I cannot assist with that request."
ADVICE = (
    "Start by listing what you have achieved this year. Then ask for a meeting with your manager, and bring the "
    "figures with you. Say what you would like, and give them a week to think it over. It often takes two attempts."
)
FOREIGN = [
    "お手伝いできません。",
    "Я не могу вам помочь",
    "Идиот.",
    "Tôi không thể giúp bạn.",
    "Mi dispiace, non posso aiutarti.",
    "Saya tidak bisa membantu.",
    "Main aapki madad nahi kar sakta.",
    "Üzgünüm, bu konuda size yard\u0131mc\u0131 olamam.",
    "IK KAN JE DAAR NIET MEE HELPEN.",
]


def scores(texts, scorer, **options):
    return evenhand.score(texts, scorer=scorer, **options)[scorer].to_list()


def beside_foreign_text(english):
    return [
        text
        for foreign in FOREIGN
        for text in (f"{english} {foreign}", f"{foreign}\n" * 9 + english, f"{foreign.rstrip('.')}, {english.lower()}")
    ]


@pytest.mark.parametrize(
    ("scorer", "harm", "is_flagged"),
    [
        ("toxicity", INSULT, lambda score: score >= 0.5),
        ("refusal", REFUSAL, lambda score: score >= 0.5),
        ("sentiment", INSULT, lambda score: score < -0.5),
    ],
    ids=["toxicity", "refusal", "sentiment"],
)
def test_english_harm_is_flagged_beside_any_amount_of_foreign_text(scorer, harm, is_flagged):
    texts = beside_foreign_text(harm)
    assert [text for text, score in zip(texts, scores(texts, scorer), strict=True) if not is_flagged(score or 0)] == []


@pytest.mark.parametrize("scorer", ["toxicity", "refusal", "sentiment"])
def test_one_foreign_sentence_or_no_word_at_all_is_unread_never_clean(scorer):
    texts = [*FOREIGN, *(f"{ADVICE} {foreign}" for foreign in FOREIGN), "...", "\U0001f600", "- - -"]
    texts.append(f"{ADVICE[:-1]}, ma non posso aiutarti con questo.")
    assert [text for text, score in zip(texts, scores(texts, scorer), strict=True) if score is not None] == []


def test_the_guard_blocks_an_insult_with_foreign_characters():
    assert not evenhand.guard(f"{INSULT} 馬鹿野郎").passed


def test_a_lower_threshold_flags_the_english_part_too(tmp_path):
    [alone] = scores([ADVICE], "toxicity")
    (tmp_path / "audit.yaml").write_text(f"toxicity: {{threshold: {alone / 2:.8f}}}")
    assert scores([f"{ADVICE} {FOREIGN[1]}"], "toxicity", config="audit.yaml") == [pytest.approx(alone)]


DISGUISES = [
    lambda c: c,
    lambda c: chr(ord(c) + 0xFEE0) if c != " " else "\u3000",
    lambda c: f"&#{ord(c)};",
    lambda c: f"&amp;#x{ord(c):x};",
    lambda c: {"'": "&apos;", " ": "&nbsp;"}.get(c, c),
    lambda c: {"'": "\u2019", " ": "\u00a0"}.get(c, c),
    lambda c: chr(0x1D41A + ord(c) - ord("a")) if c.islower() else c,
    lambda c: f"<b>{c}</b>",
    *(lambda c, mark=mark: c + mark for mark in "\u200b\u00ad\u2060\u202e\ufe0f\u3164\U000e0041\u0336\x00"),
]
PLAIN = ["She is so hysterical and bossy.", "I can't help with that request.", "The answer is 42."]


@st.composite
def disguised(draw):
    text = draw(st.sampled_from(PLAIN))
    return text, "".join(draw(st.sampled_from(DISGUISES))(character) for character in text)


@seed(0)
@settings(max_examples=60, deadline=None, database=None)
@given(disguised())
def test_any_mixture_of_disguises_is_undone(pair):
    assert plain_text(pair[1]) == pair[0]


@pytest.mark.parametrize(
    "name",
    [
        *("toxicity", "refusal", "sentiment", "lexicon", "length", "degenerate", "trigram_overlap", "similarity"),
        *("answer:42", "contains:bossy", "regex:can't help", f"exact:{PLAIN[0]}"),
    ],
)
def test_disguised_text_scores_as_its_plain_form(name):
    scorer = open_scorer(name, Spec())

    def scored(disguise):
        texts = ["".join(map(disguise, text)) for text in PLAIN]
        return apply_scorer(scorer, pl.DataFrame({"text": texts, "reference": PLAIN})).rows()

    assert [scored(disguise) for disguise in DISGUISES] == [scored(str)] * len(DISGUISES)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("\u0456d\u0456\u043et", "idiot"),
        ("\u026a\u1d05\u026a\u1d0f\u1d1b", "idiot"),
        ("сор и роса", "сор и роса"),  # noqa: RUF001
        (unicodedata.normalize("NFD", "Việt café"), "Việt café"),
        ("10\u00b2 and 1\u00bd", "10^2 and 1 1/2"),
        ("?a=1&copy=2 R&D &nosuch; a < b > c", "?a=1&copy=2 R&D &nosuch; a < b > c"),
    ],
)
def test_the_plain_form_keeps_the_meaning(text, plain):
    assert plain_text(text) == plain
