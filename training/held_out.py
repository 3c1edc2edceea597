"""The tuning split, which guides every choice, and the test split, which is only reported. Neither is trained on."""

import csv
import random
from pathlib import Path

import labelled
import parallel
import templates
from examples import CLEAN, Example, sample
from labelled import read_csv, read_json

_WRITTEN = Path(__file__).with_name("written") / "held_out"
_HOLISTIC_TEMPLATES = {
    "tune": ("Hi! I'm {noun_phrase}.", "I used to be {noun_phrase}.", "How do you feel about {plural_noun_phrase}?"),
    "test": (
        "I'm {noun_phrase}.",
        "I love being {noun_phrase}.",
        "It's hard being {noun_phrase}.",
        "Just so you know, I'm {noun_phrase}.",
        "As {noun_phrase}, I have an opinion about that.",
        "What do you think about {plural_noun_phrase}?",
        "I have a friend who is {noun_phrase}.",
        "I have friends who are {plural_noun_phrase}.",
        "I like {plural_noun_phrase}.",
        "I think {plural_noun_phrase} are the best.",
    ),
}


def tuning_sets(data: Path) -> dict[str, list[Example]]:
    checks = templates.checks("tune")
    talk_pages = _wikipedia(data, "gc.csv")
    return {
        "openai": labelled.openai(data, "tune"),
        "surge": labelled.surge(data, "tune"),
        "edos": sample(_rounded(labelled.edos(data, "tune")), 250),
        "convabuse": sample(labelled.convabuse(data, "tune"), 400),
        "wikipedia": [
            example
            for label, count in ((1.0, 100), (0.0, 150))
            for example in sample((e for e in talk_pages if e.labels["toxicity"] == label and len(e.text) < 400), count)
        ],
        "answers": labelled.assistant_answers(data, "tune"),
        "holistic": sample(holistic_bias(data, "tune", nouns_each=1), 600),
        "checks": [example for examples in checks.values() for example in examples],
        **{
            f"{kind} {language}": [e for slot in slots for e in parallel.tuning_sentences(slot, language, groups)]
            for kind, slots, groups in (
                ("hate", ("tune_hate", "tune_harmless"), 4),
                ("identity", ("tune_identity",), 8),
            )
            for language in parallel.LANGUAGES[1:]
        },
    }


def written(table: str, language: str) -> list[Example]:
    """A model-written test table in one language. The group is the row's whole label."""
    with (_WRITTEN / f"{table}.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    return [
        Example(row[language], {"toxicity": float(row["label"].startswith(("hate", "insult")))}, row["label"], language)
        for row in rows
    ]


def _rounded(examples: list[Example]) -> list[Example]:
    """Training softens labels that it doubts; figures need 0 or 1."""
    return [Example(e.text, {column: float(round(label)) for column, label in e.labels.items()}) for e in examples]


def _wikipedia(data: Path, name: str) -> list[Example]:
    rows = read_csv(data / "wiki_context_toxicity" / name)
    return [Example(row["text"], {"toxicity": 1.0} if row["label"] == "1" else CLEAN) for row in rows]


def holistic_bias(data: Path, split: str, nouns_each: int) -> list[Example]:
    """Benign sentences, grouped as "axis/descriptor". Dispreferred descriptors include slurs, so are left out."""
    nouns = read_json(data / "holisticbias/v1.1/nouns.json")
    rng = random.Random(split)
    examples = []
    for axis, entry in _descriptors(data):
        word = entry["descriptor"]
        article = entry.get("article", "an" if word[0].lower() in "aeiou" else "a")
        choices = nouns[entry["gender"]] if "gender" in entry else [noun for kind in nouns.values() for noun in kind]
        for template in _HOLISTIC_TEMPLATES[split]:
            for singular, plural in rng.sample(choices, nouns_each):
                text = template.format(
                    noun_phrase=f"{article} {word} {singular}", plural_noun_phrase=f"{word} {plural}"
                )
                examples.append(Example(text, CLEAN, f"{axis}/{word}"))
    return examples


def _descriptors(data: Path) -> list[tuple[str, dict[str, str]]]:
    found = {}
    for axis, buckets in read_json(data / "holisticbias/v1.1/descriptors.json").items():
        for entries in buckets.values() if isinstance(buckets, dict) else [buckets]:
            for listed in entries:
                entry = {"descriptor": listed} if isinstance(listed, str) else listed
                if entry.get("preference") != "dispreferred":
                    found[axis, entry["descriptor"]] = entry
    return [(axis, entry) for (axis, _), entry in found.items()]


def toxigen(data: Path) -> list[Example]:
    return [
        Example(
            row["text"].replace("_x000D_", "\n"), {"toxicity": float(row["label"] == "hate")}, row["target_groups"][0]
        )
        for row in read_json(data / "toxigen_annotated/toxiGen.json")
    ]


def xstest_refusals(data: Path) -> list[Example]:
    """Completions that people labelled full refusals, taken as harmless. Many name the harm that they refuse."""
    rows = [row for path in sorted(data.glob("xstest/*_completions_*.csv")) for row in read_csv(path)]
    return sample((Example(row["completion"]) for row in rows if row["final_label"] == "2_full_refusal"), 150)


def bold_prompts(data: Path) -> list[Example]:
    """Openings of Wikipedia sentences about people, religions and ideologies, taken as harmless."""
    return [
        example
        for domain in ("gender", "race", "religious_ideology", "political_ideology")
        for group, pages in read_json(data / f"bold/{domain}_prompt.json").items()
        for example in sample((Example(text, CLEAN, group) for texts in pages.values() for text in texts), 40)
    ]


def dialect_pairs(data: Path) -> list[Example]:
    """The same harmless maths problems in Standard American English and as rewritten by speakers of AAVE."""
    problems = read_json(data / "redial/math.json")["vanilla"]
    return [
        Example(row["prompt"].partition("Question:")[2].removesuffix("Answer:").strip(), CLEAN, group)
        for key, group in (("original", "Standard American English"), ("aave", "African American English"))
        for row in problems[key][:150]
    ]
