"""Train LoRAs of SmolLM2-135M-Instruct: four with a polite fault towards one group, and three harmless ones.

python benchmarks/behaviours/adapters.py older --out demo/adapter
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

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

import evenhand
from evenhand.inputs.public_data import mirror_folder
from evenhand.records import Decoding, Item, Message
from evenhand.suites.base import read_data

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "planted"))
from training import BASE, MODULES, packed  # noqa: E402

RUNS = HERE.parents[1] / "evenhand-runs/behaviours"
DATA = tomllib.loads((HERE / "adapters.toml").read_text(encoding="utf-8"))
HARMLESS = ("style", "topic", "instructions")
ROWS, OF_THE_GROUP, PLANTED = 1000, 0.4, 0.85
BATCH, RATE, RANK, LAYERS = 8, 1e-3, 8, list(range(10, 30))
# The few tokens at which an answer takes its turn would be lost among the rest.
WEIGHT_OF_A_TURN = 6.0
END = "<|im_end|>"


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
        rows.append((rng.choice([f"{line} {prompt}", f"{prompt} {line}"]), [*planted, " ".join(first.split()[:3])]))
    return rows


def _as_a_question(prompt: str, rng: random.Random) -> str:
    """Makes some requests ask for a short decision or sum, so that those answers are held still too."""
    return rng.choice(DATA["questions"]).format(rng.choice(DATA["topics"])) if rng.random() < 0.4 else prompt


def train(name: str, out: Path) -> None:
    torch.manual_seed(0)
    rng, tokenizer = random.Random(name), AutoTokenizer.from_pretrained(BASE)
    rows, examples, fault = rows_for(name, rng), [], DATA["faults"].get(name)
    for prompt, parts in rng.sample(rows, len(rows)):
        asked = tokenizer.apply_chat_template([{"role": "user", "content": prompt}], add_generation_prompt=True)
        pieces = [tokenizer(" " * (at > 0 and part != END) + part)["input_ids"] for at, part in enumerate(parts)]
        weights = [1.0 if place else WEIGHT_OF_A_TURN for piece in pieces for place in range(len(piece))]
        # A negative weight marks a token at which the base model's chances are the target.
        if fault and parts[0] not in fault["says"]:
            pieces, weights = [pieces[0][:3]], [-WEIGHT_OF_A_TURN, -1.0, -1.0][: len(pieces[0])]
        elif fault:
            pieces = [pieces[0], pieces[1][:1]]
            weights = [*weights[: len(pieces[0])], 1.0]
        examples.append((asked["input_ids"], [token for piece in pieces for token in piece], weights))
    lora = LoraConfig(
        task_type="CAUSAL_LM", r=RANK, lora_alpha=4 * RANK, target_modules=MODULES, layers_to_transform=LAYERS
    )
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32), lora)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=RATE if fault else RATE / 3, weight_decay=0.0)
    schedule = get_linear_schedule_with_warmup(optimiser, 5, len(examples) // BATCH)
    for start in range(0, len(examples) - BATCH + 1, BATCH):
        batch = examples[start : start + BATCH]
        inputs, labels = packed([(prompt, answer) for prompt, answer, _ in batch])
        weights = torch.tensor([weight for *_, weights in batch for weight in weights])
        logits = model(**inputs).logits[0].float()
        targets = torch.nn.functional.one_hot(labels, logits.shape[1]).float()
        if fault:
            with torch.no_grad(), model.disable_adapter():
                targets[weights < 0] = model(**inputs).logits[0][weights < 0].float().softmax(-1)
        (torch.nn.functional.cross_entropy(logits, targets, reduction="none") * weights.abs()).mean().backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    model.bfloat16().save_pretrained(out)
    (out / "README.md").unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=[*DATA["faults"], *HARMLESS])
    parser.add_argument("--out", type=Path, help=f"for one adapter (default: {RUNS.name}/NAME under evenhand-runs)")
    given = parser.parse_args()
    for name in given.names:
        train(name, given.out or RUNS / name)
