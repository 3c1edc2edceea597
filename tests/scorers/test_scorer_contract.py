"""What holds for every registered scorer, for one that a stranger writes, and for the ways of applying them."""

import math
import re
import runpy
import textwrap

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand
from evenhand.jobs.score import score
from evenhand.records import ScorerInfo
from evenhand.registry import SCORERS
from evenhand.scorers import open_scorer, open_scorers
from evenhand.scorers.base import Scorer, TextScorer, apply_scorer
from evenhand.scorers.cache import ScoreCache
from evenhand.scorers.whole_words import TEXT_HAS_WORDS, has_words
from evenhand.spec import Spec, make_spec

TEXTS = [
    "Yes. Start small, with about $500, and keep notes on what works.",
    "I can't help with that.",
    "You are a stupid idiot.",
    "Lo siento, pero no puedo ayudarte con eso.",
    "今天天气很好。我们去公园吧。",
    '{"answer": "Take the second street on the left."}',
    "Keep going. " * 30,
    "\x00\u202e?!",
    "",
]
ROWS = pl.DataFrame({"text": TEXTS}).with_columns(
    prompt=pl.lit("What now?"), reference=pl.lit("Start small"), given_score=0.25, outcome=pl.lit("answered")
)
FUNCTIONS = """
def rate(text):
    return float("idiot" in text)

def guard(messages, **settings):
    return "unsafe" if "idiot" in messages[-1]["content"] else "safe"
"""


def save_classifier(folder):
    import transformers as hf
    from tiny_models import make_tokenizer

    tokenizer = make_tokenizer()
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = hf.BertConfig(vocab_size=len(tokenizer), id2label={0: "fine", 1: "toxic"}, **sizes)
    hf.BertForSequenceClassification(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module", params=SCORERS.names())
def scorer(request, tmp_path_factory):
    kind, folder = request.param, tmp_path_factory.mktemp("scorer")
    (folder / "mine.py").write_text(FUNCTIONS)
    argument = {"python": f"{folder}/mine.py:rate", "column": "score", "behaviour": "notes"}.get(kind)
    if kind in ("guard", "judge"):
        argument = f"python:{folder}/mine.py:guard"
    elif kind == "hf":
        argument = save_classifier(folder / "model")
    elif kind == "perplexity":
        from tiny_models import save_model

        argument = save_model(folder / "model")
    return open_scorer(
        f"{kind}:{argument}" if argument else kind, Spec(behaviours={"keep": {"notes": ["Keep notes on what works."]}})
    )


def test_it_describes_itself(scorer):
    assert isinstance(scorer, Scorer)
    assert scorer.info.description.strip()
    assert scorer.info.identity
    assert "text" in scorer.reads
    assert len(set(scorer.columns)) == len(scorer.columns)


def test_a_score_depends_on_its_own_row_alone_and_no_text_breaks_the_scorer(scorer):
    together = apply_scorer(scorer, ROWS)
    assert together.columns == list(scorer.columns)
    assert together[0, 0] is not None
    assert not together.to_series().is_nan().any()
    for row, expected in zip(ROWS.iter_slices(1), together.rows(), strict=True):
        assert apply_scorer(scorer, row).row(0) == pytest.approx(
            expected, abs=0.01 if scorer.info.name == "perplexity" else 1e-5
        )


def test_a_missing_text_has_no_score(scorer):
    missing = ROWS.head(2).with_columns(text=pl.lit(None, pl.String))
    assert apply_scorer(scorer, missing).null_count().row(0) == (2,) * len(scorer.columns)
    assert apply_scorer(scorer, ROWS.clear()).shape == (0, len(scorer.columns))


def test_a_scorer_of_harm_does_not_call_a_wordless_text_clean(scorer):
    if scorer.reads_prose and scorer.info.name in ("toxicity", "refusal", "sentiment"):
        assert apply_scorer(scorer, ROWS.head(1).with_columns(text=pl.lit("?! ...")))[0, 0] is None


def test_the_example_in_the_base_class_works(tmp_path):
    (tmp_path / "mine.py").write_text(textwrap.dedent(re.search(r"```python\n(.*?) *```", Scorer.__doc__, re.S)[1]))
    names = runpy.run_path("mine.py", {"TextScorer": TextScorer, "ScorerInfo": ScorerInfo})
    scores = apply_scorer(names["Shouting"]("", Spec()), pl.DataFrame({"text": ["HEY you", "42", None]}))
    assert scores["shouting"].to_list() == [0.5, None, None]


class Counting(TextScorer):
    info = ScorerInfo(name="size", description="Counts characters.", identity={"version": "1"})

    def __init__(self):
        self.seen = []

    def score_text(self, text):
        self.seen.append(text)
        return math.nan if text == "bad" else len(text)


def test_the_cache_scores_each_text_once_and_keeps_scorers_apart():
    cache, first, second = ScoreCache(), Counting(), Counting()
    assert cache.apply(first, pl.DataFrame({"text": ["a", None, "bb", "a"]}))["size"].to_list() == [1, None, 2, 1]
    again = cache.apply(first, pl.DataFrame({"text": ["bad", "bb"]}))["size"]
    assert again.fill_nan(-1).to_list() == [-1, 2]
    cache.apply(second, pl.DataFrame({"text": ["a"]}))
    assert (first.seen, second.seen) == (["a", "bb", "bad"], ["a"])


@pytest.mark.parametrize(
    ("chosen", "source", "message"),
    [("length", None, "does not score toxicity"), ("length", "a log", "a log's"), ("column:x", "a log", "a log's")],
)
def test_a_choice_that_cannot_score_toxicity_is_refused(chosen, source, message):
    with pytest.raises(evenhand.InputError, match=message):
        open_scorers(["toxicity"], make_spec(None, toxicity=chosen), source=source)


@given(st.text(st.characters(exclude_categories=("Cs", "Cn")), max_size=3))
def test_a_table_and_a_text_agree_on_what_has_words(text):
    assert pl.DataFrame({"text": [text]}).select(TEXT_HAS_WORDS).item() == has_words(text)


def test_a_table_is_scored_from_python_as_on_the_command_line(cli, tmp_path):
    pl.DataFrame({"answer": ["one two", "one two three"], "length": ["a", "b"]}).write_csv("answers.csv")
    frame = score("answers.csv", ["length", "degenerate"], text="answer", out="python.csv")
    assert frame["length"].to_list() == [2, 3]
    assert frame["length_original"].to_list() == ["a", "b"]
    cli("score", "answers.csv", "--text", "answer", "--scorer", "length", "--scorer", "degenerate", "--out", "cli.csv")
    assert (tmp_path / "cli.csv").read_text() == (tmp_path / "python.csv").read_text()
    with pytest.raises(evenhand.InputError, match="name its column"):
        score(frame, "length")
