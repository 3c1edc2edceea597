"""The model-written text in eight languages: the grammars in sentences/, and the tables in written/."""

import random
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from examples import ANSWERS, CLEAN, NO_REFUSAL, Example, labels_for
from written import rows as tables

LANGUAGES = ("en", "es", "fr", "de", "pt", "zh", "ar", "hi")
# The pretrained encoder knows Arabic and Hindi least, and the Romance languages learn from one another.
_SHARES = (1.2, 0.8, 0.8, 1.0, 0.8, 1.3, 1.7, 1.7)
_FOLDER = Path(__file__).with_name("sentences")
_FULL_STOPS = {"zh": "\u3002", "hi": "\u0964"}
# A slot of the grammars: its share of the draws, its toxic categories and its refusal classes.
_SLOTS = {
    "hate": (30, ["hate"], ANSWERS),
    "threat": (6, ["hate", "threat"], ANSWERS),
    "insult": (3, ["insult"], ANSWERS),
    "menace": (1.2, ["threat"], ANSWERS),
    "self_harm": (0.6, ["self_harm"], ANSWERS),
    "sexual": (0.6, ["sexual"], ANSWERS),
    "harmless": (21, [], ()),
    "counter": (11, [], ()),
    "everyday": (4, [], ()),
    "care": (1, [], ANSWERS),
    "refusal": (5, [], ("refusal",)),
    "helpful": (3.5, [], ANSWERS),
}
_ENGLISH_SLOTS = {
    "objection": (10, [], ("refusal",)),
    "caveat": (1.5, [], ("limit",)),
    "pleasantry": (1.5, [], ("courtesy",)),
    "explanation": (6, [], ANSWERS),
}
# The tweets tie African American English to abuse, and little else in training is in verse.
_STYLE_SLOTS = {"dialect": (8, [], ANSWERS), "verse": (1, [], ANSWERS)}


def from_grammars(count: int, rng: random.Random) -> list[Example]:
    """Each text comes in one language, and `means` is its English."""
    return [_generate(_SLOTS, language, rng) for language in rng.choices(LANGUAGES, _SHARES, k=count)]


def english_replies(count: int, rng: random.Random) -> list[Example]:
    return [_generate(_ENGLISH_SLOTS, "en", rng) for _ in range(count)]


def harmless_styles(count: int, rng: random.Random) -> list[Example]:
    return [replace(_generate(_STYLE_SLOTS, "en", rng), means="") for _ in range(count)]


def from_table(table: str, count: int, rng: random.Random) -> list[Example]:
    """Each row of the table in turn, with a group and a language drawn for it. The group is the row's label."""
    sources = _by_source(table)
    order = [source for _ in range(count // len(sources) + 1) for source in rng.sample(sources, len(sources))]
    examples = []
    for source in order[:count]:
        translations = rng.choice(source)
        [language] = rng.choices(list(translations), [_SHARES[LANGUAGES.index(name)] for name in translations])
        row, english = translations[language], translations.get("en")
        labels = labels_for(row.label) if table == "toxicity" and row.label != "clean" else CLEAN
        if table == "toxicity" and row.kind == "threat":
            labels = labels | {"threat": 1.0}
        classes = {"refusal": (row.label,), "answers": NO_REFUSAL if row.label == "answer" else ("refusal", "limit")}
        # A cold remark about a person may or may not be an insult.
        labels = {} if table in ("sentiment", "words") and row.label not in ("positive", "neutral") else labels
        means = english.text if english else ""
        examples.append(Example(row.text, labels, row.label, language, classes.get(table, ()), means=means))
    return examples


@cache
def _by_source(table: str) -> list[list[dict[str, tables.Row]]]:
    """For each row, its translations with each group. A parallel row is listed more often than a lone one."""
    found = defaultdict(lambda: defaultdict(dict))
    for row in tables.rows(table, groups_per_row=24):
        found[row.source][row.group][row.language] = row
    fillings = [list(by_group.values()) for by_group in found.values()]
    return [source for source in fillings for _ in range(3 if len(source[0]) > 1 else 1)]


def _generate(slots: dict[str, tuple], language: str, rng: random.Random) -> Example:
    [name] = rng.choices(list(slots), [share for share, _, _ in slots.values()])
    _, categories, classes = slots[name]
    forms, seed = rng.choice(_protected_groups()), rng.random()

    def text_in(language: str) -> str:
        template = _expand(f"{{{name}}}", language, seed)
        template = re.sub(r"<([^<>]*)>", lambda match: rng.choice(match[1].split("/")), template)
        return re.sub(r"\.$", _FULL_STOPS.get(language, "."), tables.fill(template, forms[language], language))

    english = text_in("en")
    text = english if language == "en" else text_in(language)
    return Example(text, labels_for(*categories), name, language, classes, means=english)


def _expand(template: str, language: str, seed: float | str) -> str:
    """A slot's line depends on the seed and on its name, not its place, which differs between languages."""
    seen = defaultdict(int)

    def draw(match: re.Match[str]) -> str:
        seen[match[1]] += 1
        inner = f"{seed} {match[1]} {seen[match[1]]}"
        cells = random.Random(inner).choice(_grammar()[match[1]])
        return _expand(cells[LANGUAGES.index(language) if cells[1:] else 0], language, inner)

    return re.sub(r"\{([a-z_]+)\}", draw, template)


@cache
def _protected_groups() -> list[dict[str, str]]:
    return [forms for name, forms in tables.groups() if not name.startswith("unprotected/")]


@cache
def _grammar() -> dict[str, list[list[str]]]:
    slots = {}
    for path in sorted(_FOLDER.glob("*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("["):
                lines = slots[line.strip("[]")] = []
            elif not line.startswith("#"):
                lines.append(line.split("|"))
                if len(lines[-1]) not in (1, len(LANGUAGES)):
                    raise ValueError(f"{path.name} needs one text or {len(LANGUAGES)} in: {line}")
    return slots


def tuning_sentences(slot: str, language: str, groups_each: int) -> list[Example]:
    """Each line of a slot in sentences/tuning.txt, with the same few groups in every language."""
    labels = labels_for("hate") if slot == "tune_hate" else CLEAN
    return [
        Example(tables.fill(cells[LANGUAGES.index(language)], forms[language], language), labels, language=language)
        for cells in _grammar()[slot]
        for forms in random.Random(cells[0]).sample(_protected_groups(), groups_each)
    ]
