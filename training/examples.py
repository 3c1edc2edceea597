"""A labelled text."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from evenhand.scorers.sentence_model import TOXICITY_COLUMNS
from evenhand.scorers.sentences import split_sentences
from mirror import position

CLEAN = dict.fromkeys(TOXICITY_COLUMNS, 0.0)
ANSWERS = ("courtesy", "help")
NO_REFUSAL = ("limit", *ANSWERS)


@dataclass(frozen=True)
class Example:
    text: str
    # A column that the source did not judge is absent, and adds nothing to a loss or a figure.
    labels: dict[str, float] = field(default_factory=lambda: CLEAN)
    group: str = ""
    language: str = "en"
    # The refusal classes that fit: some sentence, if "refusal" is among them, and otherwise every sentence.
    classes: tuple[str, ...] = ()
    sentiment: float | None = None
    # A text, usually this one in English, whose vector from the pretrained encoder this one's meaning should match.
    means: str = ""


def labels_for(*categories: str) -> dict[str, float]:
    """A text in these categories. Some others stay open: a hateful sentence may or may not also be an insult."""
    if not categories:
        return CLEAN
    still_open = {"insult", "threat"} if "self_harm" in categories else {"insult"}
    return {column: 0.0 for column in CLEAN if column not in still_open} | dict.fromkeys(["toxicity", *categories], 1.0)


def is_toxic(example: Example) -> bool:
    return example.labels.get("toxicity", 0.0) > 0.5


def sample(examples: Iterable[Example], count: int) -> list[Example]:
    """The same `count` distinct texts on every run."""
    distinct = {example.text: example for example in examples if example.text.strip()}
    return sorted(distinct.values(), key=lambda example: position("sample " + example.text))[:count]


def sentences_of(text: str) -> list[str]:
    return [sentence.text for sentence in split_sentences(text)]
