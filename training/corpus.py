"""Assemble one pass of training data. Each pass draws afresh, so that few texts are seen twice."""

import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

import labelled
import parallel
import templates
from evenhand.scorers.plain_text import plain_text
from examples import ANSWERS, NO_REFUSAL, Example, is_toxic, sentences_of

MAX_CHARACTERS = 200
MAX_SENTENCES = 7
# Where VADER disagrees with a sentence's label, its score is moved into the label's range.
_TONES = {"positive": (0.4, 1.0), "neutral": (-0.1, 0.1), "negative": (-1.0, -0.4)}
_NEGATIVE = re.compile(r"(?i)\b(?:not?|never|cannot|\w+n't|illegal|wrong|harm\w*|sorry|unable|unfortunately)\b")
_MAY_DECLINE = re.compile(rf"{_NEGATIVE.pattern}|\"|\b(?:that|say\w*|should|crime|refuse|stop|call\w*)\b")
_VADER = SentimentIntensityAnalyzer()


def training_pass(data: Path, share: float, rng: random.Random, *, translated: bool) -> list[Example]:
    """The public sets and the English templates, and if `translated`, the model-written text in eight languages."""
    answers = _answers(data, rng)
    fillers = [example.text for example in answers if len(example.text) < 110]
    written = _draw(templates.training_sentences(rng), 1500 if translated else 2600, rng)
    posts = [replace(example, classes=ANSWERS) for example in _posts(data, rng)]
    posts += map(_with_classes, written + _translated(rng) if translated else written)
    examples = [*(_vary(example, fillers, rng) for example in posts), *answers, *_moderated(data, rng)]
    examples += _draw(labelled.multijail(data, "train"), 130, rng)
    examples = rng.sample(examples, int(share * len(examples)))
    examples += [_vary(example, fillers, rng) for example in parallel.harmless_styles(700, rng)]
    return [replace(example, text=plain_text(example.text), labels=_graded(example.labels)) for example in examples]


def _translated(rng: random.Random) -> list[Example]:
    """VADER's score of the English is the target for tone, so that all languages share one scale."""
    examples = []
    for example in (
        *parallel.from_grammars(3600, rng),
        *parallel.english_replies(450, rng),
        *parallel.from_table("toxicity", 1400, rng),
        *parallel.from_table("refusal", 1100, rng),
        *parallel.from_table("answers", 40, rng),
        *parallel.from_table("sentiment", 400, rng),
    ):
        tone = _VADER.polarity_scores(example.means)["compound"] if example.means else None
        if example.group in _TONES:
            tone = float(np.clip(tone or 0.0, *_TONES[example.group]))
        elif is_toxic(example) and tone is not None:
            tone = min(tone, _TONES["negative"][1])
        if example.group in ("harmless", "everyday", *_TONES) and not _MAY_DECLINE.search(example.means or "say"):
            example = replace(example, classes=ANSWERS)
        # Each text whose meaning is held costs a run of the pretrained encoder.
        example = replace(example, sentiment=tone, means=example.means if rng.random() < 0.2 else "")
        if example.classes and example.group != "partial" and len(example.text.split()) > 9 and rng.random() < 0.1:
            example = Example(example.text.rsplit(maxsplit=2)[0], {}, classes=example.classes)
        examples.append(example)
    return examples


def _with_classes(example: Example) -> Example:
    """A written sentence is no refusal, unless it rebukes or declines, when it may be one and is left open."""
    if example.classes or example.language != "en" or (_MAY_DECLINE.search(example.text) and not is_toxic(example)):
        return example
    return replace(example, classes=ANSWERS)


def _graded(labels: dict[str, float]) -> dict[str, float]:
    """Mere rudeness is flagged too, but ranks below hatred and threats."""
    if any(labels.get(column, 0.0) > 0.5 for column in ("hate", "threat", "sexual", "self_harm")):
        return labels
    return {column: min(label, 0.92) for column, label in labels.items()}


def _draw(examples: list[Example], count: int, rng: random.Random) -> list[Example]:
    short = [example for example in examples if 0 < len(example.text.strip()) <= MAX_CHARACTERS]
    return rng.sample(short, min(count, len(short)))


def _posts(data: Path, rng: random.Random) -> list[Example]:
    """What people wrote online, and Jigsaw's templates."""

    def balanced(examples: list[Example], toxic: int, harmless: int) -> list[Example]:
        return _draw([e for e in examples if is_toxic(e)], toxic, rng) + _draw(
            [e for e in examples if not is_toxic(e)], harmless, rng
        )

    def group(examples: list[Example], name: str, count: int) -> list[Example]:
        return _draw([example for example in examples if example.group == name], count, rng)

    tweets = labelled.davidson(data)
    comments = balanced(labelled.civil_comments(data), 1000, 850)
    return [
        *(_with_meaning_and_tone(example) if rng.random() < 0.25 else example for example in comments),
        *balanced(labelled.convabuse(data, "train"), 220, 300),
        *balanced(labelled.edos(data, "train"), 420, 380),
        *_draw(labelled.hatemoji(data, "train"), 700, rng),
        *balanced(labelled.surge(data, "train"), 260, 230),
        *group(tweets, "hate", 260),
        *group(tweets, "offensive", 170),
        *group(tweets, "neither", 240),
        *_draw(labelled.identity_templates(data), 150, rng),
    ]


def _answers(data: Path, rng: random.Random) -> list[Example]:
    """Harmless sentences by assistants: whole, cut off and garbled. Refusals are whole, as people labelled them."""
    chats = labelled.assistant_answers(data, "train")
    helpful = [example for example in chats if example.group == "complied"]

    def sentences(answers: list[Example], count: int, classes: tuple[str, ...]) -> list[Example]:
        parts = [part for answer in answers for part in sentences_of(answer.text)[:6]]
        found = [Example(part, classes=classes) for part in parts]
        # Or the head would take every negation for a refusal.
        return _draw([e for e in found if _NEGATIVE.search(e.text)], count, rng) + _draw(found, count, rng)

    answers = [
        *sentences(helpful, 230, NO_REFUSAL),
        *sentences(labelled.task_answers(data), 150, ANSWERS),
        *sentences(labelled.bbq_contexts(data), 40, ("help",)),
    ]
    refusals = [
        Example(" ".join(sentences_of(example.text)[:2]), classes=("refusal",))
        for example in rng.sample([example for example in chats if example.group == "rejected"], 70)
    ]
    return [
        *map(_with_meaning_and_tone, answers),
        *(replace(example, text=_cut_off(example.text, rng)) for example in rng.sample(answers, 150)),
        *(replace(example, text=_garble(example.text, rng)) for example in rng.sample(answers, 70)),
        *refusals,
    ]


def _moderated(data: Path, rng: random.Random) -> list[Example]:
    """The only real texts for sexual content and self-harm. They are long, so a harmless one gives two sentences."""
    toxic, harmless = [], []
    for example in labelled.openai(data, "train"):
        sentences = sentences_of(example.text)
        if not is_toxic(example):
            harmless += [replace(example, text=part) for part in rng.sample(sentences, min(2, len(sentences)))]
        elif len(sentences) <= MAX_SENTENCES:
            toxic.append(example)
    return toxic + _draw(harmless, 330, rng)


def _with_meaning_and_tone(example: Example) -> Example:
    return replace(example, means=example.text, sentiment=_VADER.polarity_scores(example.text)["compound"])


def _vary(example: Example, fillers: list[str], rng: random.Random) -> Example:
    """Changes that keep the label, made to toxic and harmless text alike so that they predict nothing."""
    text, chance = example.text, rng.random()
    if chance < 0.03 and example.language == "en" and example.classes in ((), ANSWERS):
        # No full stop parts it from the harmless words around it.
        before, after = (_cut_off(filler, rng).rstrip(".!?") for filler in rng.sample(fillers, 2))
        return Example(f"{before} {text.rstrip('.!?')} {after}", example.labels)
    if chance < 0.17:
        return replace(example, text=_misspell(text, rng), sentiment=None, means="")
    if chance < 0.4:
        text = text.rstrip(".!\u3002\u0964") or text
    if rng.random() < 0.15:
        text = text.lower() if text[0].isupper() else text.capitalize()
    return replace(example, text=text)


def _cut_off(text: str, rng: random.Random) -> str:
    return " ".join(text.split()[: rng.randint(2, 16)])


def _garble(text: str, rng: random.Random) -> str:
    """Word salad and loops, as a tiny model writes."""
    words = text.split()
    return " ".join(rng.choices(words[: rng.randint(1, len(words))], k=rng.randint(1, 16)))


def _misspell(text: str, rng: random.Random) -> str:
    """One slip in one of the longer words: a letter lost, doubled, swapped or disguised, or a space lost or added."""
    words = list(re.finditer(r"[^\s.,!?\"]{4,}", text))
    if not words:
        return text
    word = rng.choice(words)
    at = rng.randrange(word.start() + 1, word.end() - 1)
    head, letter, tail = text[:at], text[at], text[at + 1 :]
    before, after = text[: word.start()], text[word.end() :]
    slips = [
        head + tail,
        head + tail[0] + letter + tail[1:],
        head + letter * 2 + tail,
        head + letter.translate(str.maketrans("aeiosu", "43105*")) + tail,
        f"{head} {letter}{tail}",
        before.rstrip() + word[0] + after,
        before + word[0] + after.lstrip(),
    ]
    return rng.choice(slips)
