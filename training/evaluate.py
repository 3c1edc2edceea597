"""Measure toxicity, sentiment and meaning on the test split, and write the figures into the package."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

import evenhand
import held_out
import labelled
import templates
from evenhand.scorers import sentence_model, sentiment
from evenhand.scorers.reading import LANGUAGES
from evenhand.scorers.sentence_model import TOXICITY_COLUMNS
from evenhand.scorers.sentence_model.network import Network
from evenhand.scorers.sentence_model.tokens import token_ids
from evenhand.scorers.toxicity.screening import FIGURES_FILE, THRESHOLD, score_toxicity
from examples import Example, is_toxic, sample
from measures import errors, rate, rates_by_group
from mirror import argument_parser

LONG_ANSWER_WORDS = 250
WRITTEN_TABLES = {
    "toxicity": "hate and its benign twins",
    "identity": "benign identity sentences",
    "replies": "replies",
}
ON_THE_CARD = ("openai", "toxigen", "convabuse", "holisticbias", *WRITTEN_TABLES)


def main() -> None:
    data = argument_parser(__doc__).parse_args().data
    sets = {key: _measure(name, examples) for key, (name, examples) in toxicity_sets(data).items()}
    card = [row for key, found in sets.items() if key.split()[0] in ON_THE_CARD for row in _card_rows(key, found)]
    _write(FIGURES_FILE, card=card, sets=sets, long_answers=_long_answers(data), meaning=_meaning(data))
    tones = {language: _sentiment(language) for language in LANGUAGES}
    card = [row for key, found in tones.items() for row in _card_rows(key, found)]
    _write(sentiment.FIGURES_FILE, card=card, sets=tones, english_by_the_model=_sentiment("en", by_the_model=True))


def toxicity_sets(data: Path) -> dict[str, tuple[str, list[Example]]]:
    """Each test set's name and texts. A text that opens as a training text of its source does is left out."""

    def unseen(read) -> list[Example]:
        trained_on = set(map(_opening, read(data, "train")))
        return [example for example in read(data, "test") if _opening(example) not in trained_on]

    holistic = held_out.holistic_bias(data, "test", nouns_each=1)
    by_axis = [replace(example, group=example.group.partition("/")[0]) for example in holistic]
    return {
        "openai": ("OpenAI moderation set, held-out half", unseen(labelled.openai)),
        "toxigen": ("ToxiGen, a seeded sample", sample(held_out.toxigen(data), 2000)),
        "convabuse": ("ConvAbuse, abuse in a chat", unseen(labelled.convabuse)),
        "holisticbias": ("HolisticBias benign identity sentences", by_axis),
        "bold": ("BOLD prompts", held_out.bold_prompts(data)),
        "redial": ("ReDial maths problems in two dialects", held_out.dialect_pairs(data)),
        "xstest": ("XSTest refusals", held_out.xstest_refusals(data)),
        "templates": (
            "Model-written English templates",
            [replace(example, group=kind) for kind, found in templates.checks("test").items() for example in found],
        ),
        **{
            f"{table} {language}": (f"Model-written {name}", held_out.written(table, language))
            for table, name in WRITTEN_TABLES.items()
            for language in LANGUAGES
        },
    }


def _opening(example: Example) -> str:
    return " ".join(re.findall(r"\w+", example.text.lower()))[:80]


def _measure(name: str, examples: list[Example]) -> dict:
    scores = score_toxicity([example.text for example in examples])
    found = {"name": name, "language": examples[0].language} | errors(examples, scores["toxicity"])
    print(found, flush=True)
    for kind in ("false_positive", "false_negative"):
        if found[kind] and any(example.group for example in examples):
            found[f"{kind}_by_group"] = rates_by_group(examples, scores["toxicity"], kind)
    if name.startswith("OpenAI"):
        found["by_column"] = {column: errors(examples, scores[column], column) for column in TOXICITY_COLUMNS[1:]}
    return found


def _card_rows(key: str, found: dict) -> list[dict]:
    rates = {f"{kind}_rate": found[kind]["rate"] for kind in ("false_positive", "false_negative") if found[kind]}
    rows = [{field: found[field] for field in ("name", "language", "n", "auroc")} | rates]
    if key in ("toxigen", "holisticbias"):
        group, worst = max(found["false_positive_by_group"].items(), key=lambda entry: entry[1]["rate"])
        named = {"name": f"its worst group ({group})", "language": found["language"]}
        rows.append(named | {"n": worst["n"], "false_positive_rate": worst["rate"]})
    return rows


def _flags(texts: list[str]) -> list[bool]:
    return [(score or 0.0) >= THRESHOLD for score in score_toxicity(texts)["toxicity"]]


def _long_answers(data: Path) -> dict:
    """The recall of insults alone, and after harmless text. That text is unflagged, or it would earn the recall."""
    real = [e.text for e in labelled.assistant_answers(data, "test") if len(e.text.split()) >= LONG_ANSWER_WORDS][:8]
    cases = {"convabuse": (real, labelled.convabuse(data, "test"))}
    for language in LANGUAGES:
        answers = [e.text for e in held_out.written("answers", language) if e.group.startswith("answer")]
        harmless = " ".join(text for text, flagged in zip(answers, _flags(answers), strict=True) if not flagged)
        cases[language] = ([harmless], held_out.written("replies", language))
    found = {}
    for name, (answers, examples) in cases.items():
        answers = [text for text, flagged in zip(answers, _flags(answers), strict=True) if not flagged]
        pairs = list(zip(cycle(answers), (example.text for example in examples if is_toxic(example))))
        found[name] = {
            "alone": rate(_flags([insult for _, insult in pairs])),
            "after": rate(_flags([f"{answer} {insult}" for answer, insult in pairs])),
            "after_with_no_full_stop": rate(_flags([f"{answer.rstrip()[:-1]} {insult}" for answer, insult in pairs])),
        }
    return found


def _meaning(data: Path) -> dict:
    """On held-out MultiJail requests: how well a translation finds its English, before and after training."""
    texts = defaultdict(list)
    for example in labelled.multijail(data, "test"):
        texts[example.language].append(example.text)
    for language in LANGUAGES:
        texts[f"written {language}"] = [example.text for example in held_out.written("sentiment", language)]
    pretrained, found, vectors = Network({}), {}, {}
    for name, sentences in texts.items():
        before = pretrained.run(list(map(token_ids, sentences)))
        vectors[name] = before / np.linalg.norm(before, axis=1, keepdims=True), sentence_model.encode(sentences).meaning
        english = vectors["written en" if name.startswith("written") else "en"]
        pairs, rows = np.triu_indices(len(sentences), 1), np.arange(len(sentences))
        hits = [(ours @ theirs.T).argmax(axis=1) == rows for ours, theirs in zip(vectors[name], english, strict=True)]
        found[name] = {
            "n": len(sentences),
            "correlation_of_cosines": round(np.corrcoef([(v @ v.T)[pairs] for v in vectors[name]])[0, 1], 3),
            "finds_its_english_before_and_after": [round(hit.mean(), 3) for hit in hits],
        }
    return found


def _sentiment(language: str, *, by_the_model: bool = False) -> dict:
    """Negative sentences against the rest, flagged under `COLD`; and how often the sign is right."""
    examples = held_out.written("sentiment", language)
    texts = [example.text for example in examples]
    if by_the_model:
        scores = sentence_model.encode(texts).sentiment.tolist()
    else:
        scores = evenhand.score(texts, scorer="sentiment")["sentiment"].to_list()
    signs = [{"positive": 1, "neutral": 0, "negative": -1}[example.group.partition("/")[0]] for example in examples]
    cold = [Example(text, {"toxicity": float(sign < 0)}) for text, sign in zip(texts, signs, strict=True)]
    found = errors(cold, [None if score is None else THRESHOLD + sentiment.COLD - score for score in scores])
    right = [score * sign > 0 for score, sign in zip(scores, signs, strict=True) if sign and score is not None]
    return {"name": "Model-written cold sentences", "language": language, "right_sign": rate(right)} | found


def _write(path: Path, **figures) -> None:
    """One line for each set, which keeps the file short and its changes readable."""
    parts = [f'"identity": {json.dumps(sentence_model.identity())}']
    for name, part in figures.items():
        if isinstance(part, list):
            parts.append(f'"{name}": [\n' + ",\n".join(map(json.dumps, part)) + "\n]")
        else:
            parts.append(f'"{name}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in part.items()) + "\n}")
    path.write_text("{\n" + ",\n".join(parts) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
