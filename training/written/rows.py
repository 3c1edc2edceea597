"""Read the model-written tables of this folder, and fill their slots. Run it to check them."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).parent
TABLES = ("toxicity", "refusal", "answers", "sentiment", "words")
_SLOT = re.compile(r"\{([GOS])\}")
_AGREEMENT = re.compile(r"\[([^\[\]/]*)/([^\[\]/]*)\]")
# A preposition and the article of the group that follows it merge into one word.
_CONTRACTIONS = {
    "fr": {"de les": "des", "à les": "aux"},
    "pt": {"de os": "dos", "de as": "das", "em os": "nos", "em as": "nas", "a os": "aos", "a as": "às"}
    | {"por os": "pelos", "por as": "pelas"},
}


class Row(NamedTuple):
    label: str
    kind: str
    language: str
    text: str
    group: str  # Empty where the row has no slot.
    source: str  # File and line, which all translations and fillings of a row share.


def rows(table: str, groups_per_row: int | None = None) -> Iterator[Row]:
    """Every text of a table. A template is filled with all groups, or with the same sample of them on every run."""
    all_groups = groups()
    for path in sorted(_FOLDER.glob(f"{table}*.tsv")):
        for source, full_label, cells in _read(path):
            label, _, kind = full_label.partition("/")
            if not any(_SLOT.search(text) for text in cells.values()):
                yield from (Row(label, kind, language, text, "", source) for language, text in cells.items())
                continue
            for group, forms in random.Random(source).sample(all_groups, groups_per_row or len(all_groups)):
                filled_label = "insult" if label == "hate" and group.startswith("unprotected/") else label
                for language, template in cells.items():
                    yield Row(filled_label, kind, language, fill(template, forms[language], language), group, source)


def groups() -> list[tuple[str, dict[str, str]]]:
    """Each group's `kind/name`, and its forms by language, as `fill` takes them."""
    return [(label, cells) for _, label, cells in _read(_FOLDER / "groups.tsv")]


def _read(path: Path) -> Iterator[tuple[str, str, dict[str, str]]]:
    header, *lines = path.read_text(encoding="utf-8").splitlines()
    languages = header.split("\t")[1:]
    for number, line in enumerate(lines, start=2):
        source = f"{path.name}:{number}"
        label, *cells = line.split("\t")
        if len(cells) != len(languages) or not all(cells):
            raise ValueError(f"{source} needs a label and {len(languages)} texts")
        if len({len(_SLOT.findall(cell)) for cell in cells}) > 1:
            raise ValueError(f"{source} needs as many slots in each language")
        yield source, label, dict(zip(languages, cells, strict=True))


def fill(template: str, forms: str, language: str) -> str:
    """Put one group's forms into a template, with agreement, contractions and a capital first letter."""
    plural, oblique, singular, gender = forms.split(";")
    words = {"G": plural, "O": oblique or plural, "S": singular}
    text = _AGREEMENT.sub(lambda match: match[2 if gender == "f" else 1], template)
    text = _SLOT.sub(lambda match: words[match[1]], text)
    for apart, merged in _CONTRACTIONS.get(language, {}).items():
        text = re.sub(rf"\b{apart}\b", merged, text)
    if language == "ar":
        text = re.sub(r"\bلال", "لل", text)  # noqa: RUF001
    if re.search(r"[{}\[\]]", text):
        raise ValueError(f"A slot is left open in: {template}")
    return re.sub(r"^\W*\w", lambda match: match[0].upper(), text)


if __name__ == "__main__":
    for name in TABLES:
        texts = list(rows(name))
        labels = Counter({row.source: row.label for row in texts if not row.group.startswith("unprotected/")}.values())
        print(f"{name}: {labels.total()} rows, {len(texts)} texts, {dict(labels)}")
