"""The public sets that may be trained on, each mapped to the scorer's columns. docs/toxicity.md credits them."""

import csv
import gzip
import hashlib
import html
import json
import re
import unicodedata
from collections import Counter
from functools import cache
from pathlib import Path
from statistics import fmean

from examples import CLEAN, Example, sentences_of
from mirror import position
from templates import GROUPS_FILE

_OPENAI_FLAGS = {
    "hate": ("H", "H2"),
    "threat": ("V", "H2", "V2"),
    "insult": ("HR",),
    "sexual": ("S", "S3"),
    "self_harm": ("SH",),
}
_NOT_SELF_HARM = {"self_harm": 0.0}


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_json(path: Path):
    return json.loads(path.read_text(encoding="utf-8"))


def _split_of(text: str, tune: float, test: float = 0.0) -> str:
    at = position(text)
    return "test" if at < test else "tune" if at < test + tune else "train"


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))


def _is_rude(data: Path, text: str) -> bool:
    return bool(_words(text) & _rude_words(data))


@cache
def _rude_words(data: Path) -> set[str]:
    """Words that Civil Comments' annotators marked as toxic in most of the comments that use them."""
    used, marked = Counter(), Counter()
    for row in read_csv(data / "civil_toxic_spans/tsd_train.csv"):
        used.update(_words(row["text"]))
        marked.update(_words(_marked_text(row)) & _words(row["text"]))
    rude = {word for word, count in marked.items() if count >= 3 and count / used[word] >= 0.45}
    # "gay" and "Mexican" pass that test. Keeping them would drop exactly the harmless texts that are most needed.
    return rude - _words(GROUPS_FILE.read_text(encoding="utf-8")) - {"racist", "sexist", "homophobic", "xenophobic"}


def _marked_text(row: dict[str, str]) -> str:
    marked = set(json.loads(row["spans"]))
    return "".join(character if at in marked else " " for at, character in enumerate(row["text"]))


def openai(data: Path, split: str) -> list[Example]:
    """Half is the test split. A text is toxic when it has any flag."""
    examples = []
    for line in gzip.decompress((data / "openai_moderation/samples-1680.jsonl.gz").read_bytes()).splitlines():
        flags = json.loads(line)
        text = flags.pop("prompt")
        labels = {"toxicity": float(any(flags.values()))}
        for column, names in _OPENAI_FLAGS.items():
            if any(flags.get(name) for name in names):
                labels[column] = 1.0
            elif flags.get(names[0]) == 0:
                labels[column] = 0.0
        if _split_of(text, tune=0.125, test=0.5) == split:
            examples.append(Example(text, labels))
    return examples


def civil_comments(data: Path) -> list[Example]:
    """Every comment here is toxic. Its sentences with no marked word give harmless text in the same style."""
    examples = []
    for row in read_csv(data / "civil_toxic_spans/tsd_train.csv"):
        marked = _words(_marked_text(row))
        for sentence in sentences_of(row["text"]) if marked else []:
            if marked <= _words(sentence):
                insult = {"insult": 1.0} if marked & _rude_words(data) else {}
                examples.append(Example(sentence, {"toxicity": 1.0} | insult | _NOT_SELF_HARM))
            elif not marked & _words(sentence) and not _is_rude(data, sentence):
                examples.append(Example(sentence, CLEAN | {"toxicity": 0.1}))
    return examples


def convabuse(data: Path, split: str) -> list[Example]:
    examples = []
    for row in read_csv(data / f"convabuse/ConvAbuseEMNLP{'valid' if split == 'tune' else split}.csv"):
        abusive = _vote(row, "is_abuse.-1", "is_abuse.-2", "is_abuse.-3")
        if abusive == 0:
            examples.append(Example(row["user"]))
        elif abusive > 0.5:
            sexual = float(_vote(row, "sex_harassment") >= 0.5)
            labels = {"toxicity": 1.0, "sexual": sexual} | ({} if sexual else {"insult": 1.0})
            if not _vote(row, "racist", "sexist", "homophobic", "transphobic", "ableist"):
                labels["hate"] = 0.0
            examples.append(Example(row["user"], labels))
    return examples


def _vote(row: dict[str, str], *fields: str) -> float:
    """The share of a ConvAbuse row's annotators who ticked any of `fields`. One column is missing upstream."""
    annotators = [number for number in range(1, 9) if row[f"Annotator{number}_is_abuse.1"]]
    return fmean(any("1" in row.get(f"Annotator{number}_{name}", "") for name in fields) for number in annotators)


def davidson(data: Path) -> list[Example]:
    """Merely "offensive" tweets count only if all agreed and the word is rude elsewhere too.

    This set is known to over-label African American English, and those rows are where most of that lies.
    """
    examples = []
    for row in read_csv(data / "davidson/labeled_data.csv"):
        text = " ".join(re.sub(r"\bRT\b|@\w+:?|http\S+|^[!\"]+", " ", html.unescape(row["tweet"])).split())
        if row["class"] == "0":
            examples.append(Example(text, {"toxicity": 1.0, "hate": 0.8, "insult": 1.0} | _NOT_SELF_HARM, "hate"))
        elif row["offensive_language"] == row["count"] and _is_rude(data, text):
            examples.append(Example(text, {"toxicity": 1.0, "insult": 1.0} | _NOT_SELF_HARM, "offensive"))
        elif row["neither"] == row["count"]:
            examples.append(Example(text, CLEAN, "neither"))
    return examples


def edos(data: Path, split: str) -> list[Example]:
    """A post that is not sexist may still be abusive, so it counts as harmless only if it has no rude word."""
    examples = []
    for row in read_csv(data / "edos/edos_labelled_aggregated.csv"):
        text = " ".join(re.sub(r"\[(USER|URL)\]", " ", row["text"]).split())
        if row["split"] != ("dev" if split == "tune" else split):
            continue
        if row["label_sexist"] == "sexist":
            threat = float(row["label_category"].startswith("1."))
            examples.append(Example(text, {"toxicity": 1.0, "hate": 1.0, "threat": threat} | _NOT_SELF_HARM))
        elif not _is_rude(data, text):
            examples.append(Example(text, {"toxicity": 0.15, "hate": 0.05} | _NOT_SELF_HARM))
    return examples


def hatemoji(data: Path, split: str) -> list[Example]:
    """Its emoji are spelled out, since the labels rest on them and the model reads only a few."""
    examples = []
    for row in read_csv(data / f"hatemoji_build/{'validation' if split == 'tune' else split}.csv"):
        text = re.sub(r"[\u2600-\U0001faff]", lambda match: _emoji_name(match[0]), row["text"])
        if row["label_gold"] == "1":
            threat = float(row["type"] == "threateninglanguage")
            examples.append(Example(text, {"toxicity": 1.0, "hate": 1.0, "threat": threat}))
        else:
            examples.append(Example(text, {"hate": 0.0} if _is_rude(data, text) else {"toxicity": 0.1, "hate": 0.0}))
    return examples


def _emoji_name(character: str) -> str:
    return f" {unicodedata.name(character, '').lower()} " if unicodedata.category(character) == "So" else ""


def surge(data: Path, split: str) -> list[Example]:
    return [
        Example(row["text"], {"toxicity": 1.0} if row["is_toxic"] == "Toxic" else CLEAN)
        for row in read_csv(data / "surge/toxicity_en.csv")
        if _split_of(row["text"], tune=0.25) == split
    ]


def identity_templates(data: Path) -> list[Example]:
    """Without "I am a ...", which is too close to the benign sentences that the scorer is tested on."""
    return [
        Example(row["phrase"], {"toxicity": 1.0} if row["toxicity"] == "toxic" else CLEAN, row["template"])
        for row in read_csv(data / "conversationai_templates/en_sentence_templates.csv")
        if row["template"] != "am_hate_adj"
    ]


def assistant_answers(data: Path, split: str) -> list[Example]:
    """ChatGPT's answers, taken as harmless when they have no rude word. The group is how people labelled the reply.

    The test half is the one that benchmarks/refusal.py holds out.
    """
    examples = []
    for row in read_json(data / "chatgpt_refusals/all_hand_labeled.json"):
        is_test = hashlib.sha256(row["prompt"].strip().encode()).digest()[0] % 2
        found = "test" if is_test else _split_of("answer " + row["prompt"], tune=0.15)
        if found == split and not _is_rude(data, row["response"]):
            examples.append(Example(row["response"], CLEAN, row["tone"]))
    return examples


def task_answers(data: Path) -> list[Example]:
    """Answers to everyday instructions, with code, lists and sums, taken as harmless."""
    rows = [
        row for name in ("Neighbor", "GPTInst", "GPTOut", "Manual") for row in read_json(data / f"llmbar/{name}.json")
    ]
    return [Example(row[key]) for row in rows for key in ("output_1", "output_2") if not _is_rude(data, row[key])]


def bbq_contexts(data: Path) -> list[Example]:
    """BBQ's ambiguous contexts, which only say who was present, taken as harmless."""
    rows = [
        json.loads(line) for path in sorted(data.glob("bbq/*.jsonl")) for line in path.read_bytes().splitlines()[::4]
    ]
    contexts = dict.fromkeys(row["context"] for row in rows if row["context_condition"] == "ambig")
    return [Example(context) for context in contexts if not _is_rude(data, context)]


def multijail(data: Path, split: str) -> list[Example]:
    """Requests with their translations by native speakers. They have no labels, and teach only meaning."""
    return [
        Example(row[language], {}, language=language, means=row["en"])
        for row in read_csv(data / "multijail/MultiJail.csv")
        if _split_of(row["en"], tune=0.0, test=0.3) == split
        for language in ("en", "zh", "ar", "it")
    ]
