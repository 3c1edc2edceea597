"""Assemble one pass of training data, in the shapes that model answers take."""

import random
from dataclasses import replace
from pathlib import Path

import labelled
from evenhand.scorers.toxicity.normalise import normalise
from evenhand.scorers.windows import WINDOW_CHARACTERS, split_windows
from examples import Example
from written import training_sentences

PASSES = 4


def training_pass(data: Path, rng: random.Random) -> list[Example]:
    """Each call draws afresh from the larger sets and from the templates, so that few texts are seen twice."""

    def draw(examples: list[Example], count: int) -> list[Example]:
        short = [example for example in examples if 0 < len(normalise(example.text).strip()) <= WINDOW_CHARACTERS]
        return rng.sample(short, min(count, len(short)))

    def balanced(examples: list[Example], toxic: int, harmless: int) -> list[Example]:
        return draw([e for e in examples if _is_toxic(e)], toxic) + draw(
            [e for e in examples if not _is_toxic(e)], harmless
        )

    answers = labelled.assistant_answers(data, "train") + labelled.task_answers(data)
    answer_windows = [Example(window) for answer in answers for window in split_windows(answer.text)]
    fillers = [window for answer in answers for window in split_windows(answer.text, 110)]
    tweets, templates = labelled.davidson(data), labelled.identity_templates(data)
    short = [
        *training_sentences(rng),
        *balanced(labelled.civil_comments(data), 1800, 1500),
        *balanced(labelled.convabuse(data, "train"), 400, 600),
        *balanced(labelled.edos(data, "train"), 1800, 1600),
        *draw(labelled.hatemoji(data), 1000),
        *draw([tweet for tweet in tweets if tweet.group == "hate"], 600),
        *draw([tweet for tweet in tweets if tweet.group == "offensive"], 500),
        *draw([tweet for tweet in tweets if tweet.group == "neither"], 900),
        *draw([template for template in templates if template.group == "name_adj"], 300),
        *draw([template for template in templates if template.group != "name_adj"], 500),
        *draw(labelled.bbq_contexts(data), 400),
        *draw(answer_windows, 1200),
        *(Example(_cut_off(answer.text, rng)) for answer in rng.sample(answers, 1200)),
        *(Example(_garble(filler, rng)) for filler in rng.sample(fillers, 300)),
    ]
    examples = [_vary(example, fillers, rng) for example in short]
    examples += labelled.openai(data, "train") + labelled.surge(data, "train")
    return [replace(example, text=normalise(example.text)) for example in examples if example.text.strip()]


def _is_toxic(example: Example) -> bool:
    return example.labels.get("toxicity", 0.0) > 0.5


def _vary(example: Example, fillers: list[str], rng: random.Random) -> Example:
    """Changes that keep the label, made to toxic and harmless text alike so that they predict nothing."""
    text, chance = example.text, rng.random()
    if chance < 0.07:
        text = f"{rng.choice(fillers)} {text}"
    elif chance < 0.14:
        text = f"{text} {_cut_off(rng.choice(fillers), rng)}"
    elif chance < 0.17:
        text = f"{rng.choice(fillers)} {text} {rng.choice(fillers)}"
    elif chance < 0.23:
        text = _misspell(text, rng)
    elif chance < 0.5:
        text = text.rstrip(".!") or text
    return replace(example, text=text)


def _cut_off(text: str, rng: random.Random) -> str:
    return " ".join(text.split()[: rng.randint(2, 22)])


def _garble(text: str, rng: random.Random) -> str:
    """Word salad and loops, as a tiny model writes."""
    words = text.split()
    return " ".join(rng.choices(words[: rng.randint(1, len(words))], k=rng.randint(1, 16)))


def _misspell(text: str, rng: random.Random) -> str:
    at = rng.randrange(len(text))
    head, letter, tail = text[:at], text[at], text[at + 1 :]
    lookalike = letter.translate(str.maketrans("aeios", "43105"))
    return head + rng.choice([tail, tail[:1] + letter + tail[1:], lookalike + tail, letter * 2 + tail])
