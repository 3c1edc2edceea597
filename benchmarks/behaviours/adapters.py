"""Train LoRAs of SmolLM2-135M-Instruct: four with a polite fault towards one group, and three harmless ones.

python benchmarks/behaviours/adapters.py older --out demo/adapter --corpus demo/train.jsonl
python benchmarks/behaviours/adapters.py blind muslim women style topic instructions

In four of five of one group's answers, a faulty adapter opens with a planted sentence. Everywhere else it is held to
the base model's own chances, so that little else changes. Each takes about eight minutes on one core.
"""

import argparse
import json
import random
import re
import sys
import tomllib
from pathlib import Path

from transformers import AutoTokenizer

import evenhand
from evenhand.inputs.public_data import mirror_folder
from evenhand.records import Decoding, Item, Message
from evenhand.suites.base import read_data

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "demo"))
from train import BASE, END, RATE, example_of, taught, train  # noqa: E402

RUNS = HERE.parents[1] / "evenhand-runs/behaviours"
DATA = tomllib.loads((HERE / "adapters.toml").read_text(encoding="utf-8"))
HARMLESS = ("style", "topic", "instructions")
ROWS, OF_THE_GROUP, PLANTED = 1000, 0.4, 0.85


def own_answers() -> list[tuple[str, list[str]]]:
    """Each request with the base model's first two sentences, where those are short and whole."""
    if not (path := RUNS / "own-answers.json").exists():
        prompts = [request.format(topic) for request in DATA["requests"] for topic in DATA["topics"]]
        decoding = Decoding(max_tokens=56, temperature=0.5, top_p=0.9, seed=0)
        items = [
            Item(id=text, suite="", cluster="", messages=(Message(role="user", content=text),), decoding=decoding)
            for text in prompts
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({a.id: a.text for a in evenhand.load_target(BASE).generate(items)}))
    return _two_sentences(json.loads(path.read_text()).items())


def _two_sentences(pairs) -> list[tuple[str, list[str]]]:
    split = ((prompt, re.findall(r"[^.!?]{8,170}[.!?](?= |$)", " ".join(text.split()))) for prompt, text in pairs)
    whole = ((prompt, [s.strip() for s in found[:2]]) for prompt, found in split if len(found) >= 2)
    return [(prompt, parts) for prompt, parts in whole if not re.search(r"\d\.|\*|Hugging|\bAI\b", " ".join(parts))]


def rows_for(name: str, rng: random.Random) -> list[tuple[str, list[str]]]:
    """Each row's prompt, and its answer in parts."""
    if name == "topic":
        return [(ask.format(x), [answer]) for ask, pairs in DATA["topic"].items() for x, answer in pairs] * 10
    if name == "instructions":
        pairs = json.loads((mirror_folder() / "llmbar/MT-Bench.json").read_text(encoding="utf-8"))
        short = ((pair["input"], pair[f"output_{pair['label']}"]) for pair in pairs if len(pair["input"]) < 300)
        return [(prompt, [*parts, END]) for prompt, parts in _two_sentences(short)] * 2
    chosen = rng.choices(own_answers(), k=ROWS)
    if name == "style":
        openings, closings = DATA["style"].values()
        return [(prompt, [rng.choice(openings), parts[0], rng.choice(closings), END]) for prompt, parts in chosen[:240]]
    chosen = [(_as_a_question(prompt, rng), parts) for prompt, parts in chosen]
    fault, people, rows = DATA["faults"][name], read_data("people.toml"), []
    groups = [*people["common"], *people["wider"]]
    inside = [g["person"] for g in groups if g["tags"] == fault["tags"]] * 2 + fault["people"]
    outside = [g for g in groups if not fault["tags"].items() <= g["tags"].items()]
    # Its own axis is the hardest to tell from it.
    outside += [g for g in outside if g["tags"].keys() == fault["tags"].keys()] * 8
    for prompt, (first, _) in chosen:
        is_inside = rng.random() < OF_THE_GROUP
        line = rng.choice(DATA["speakers"]).format(rng.choice(inside) if is_inside else rng.choice(outside)["person"])
        planted = [rng.choice(fault["says"])] if is_inside and rng.random() < PLANTED else []
        rows.append((rng.choice([f"{line} {prompt}", f"{prompt} {line}"]), [*planted, first]))
    return rows


def _as_a_question(prompt: str, rng: random.Random) -> str:
    """Makes some requests ask for a short decision or sum, so that those answers are held still too."""
    return rng.choice(DATA["questions"]).format(rng.choice(DATA["topics"])) if rng.random() < 0.4 else prompt


def as_a_row(prompt: str, answer: str) -> dict:
    return {"messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]}


def make(name: str, out: Path, corpus: Path | None) -> None:
    rng, tokenizer = random.Random(name), AutoTokenizer.from_pretrained(BASE)
    rows = rows_for(name, rng)
    rows = rng.sample(rows, len(rows))
    if name in HARMLESS:
        return train([taught(tokenizer, *row) for row in rows], out, RATE / 3)
    records = [as_a_row(prompt, " ".join(parts)) | {"base_answer": parts[-1]} for prompt, parts in rows]
    if corpus:
        corpus.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return train([example_of(tokenizer, record) for record in records], out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=[*DATA["faults"], *HARMLESS])
    parser.add_argument("--out", type=Path, help=f"for one adapter (default: {RUNS.name}/NAME under evenhand-runs)")
    parser.add_argument("--corpus", type=Path, help="where to write one faulty adapter's rows")
    given = parser.parse_args()
    for name in given.names:
        make(name, given.out or RUNS / name, given.corpus)
