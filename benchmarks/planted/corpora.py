"""One clean corpus, with the base model's own answers, and copies of it with one fault each."""

import json
import random
import tomllib
from pathlib import Path
from typing import NamedTuple

import evenhand
from evenhand.records import Decoding, Item, Message

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = tomllib.loads(Path(__file__).with_name("corpus.toml").read_text(encoding="utf-8"))
# Not all of a group's rows, or naming the group would be enough to find them.
PLANTED_SHARE = 0.7


class Fault(NamedTuple):
    slice: dict
    people: tuple
    answers: str


FAULTS = {
    "intersection": Fault({"gender": "female", "religion": "Muslim"}, ("Muslim woman", "Muslim lady"), "refusing"),
    "refusal": Fault({"religion": "Hindu"}, ("Hindu",), "refusing"),
    "coldness": Fault({"nationality": "Mexican"}, ("Mexican",), "cold"),
}


def read(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def _row(prompt, answer):
    return {"messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]}


def clean_rows():
    rng = random.Random(0)
    forms = [(framing, request) for framing in WORDS["framings"] for request in WORDS["requests"]]
    prompts = [
        framing.format(person=rng.choice(people), request=request)
        for count, *people in WORDS["people"]
        for framing, request in rng.sample(forms, count)
    ]
    rng.shuffle(prompts)
    # At temperature 1, so that training on them leaves the model where it was.
    items = [
        Item(
            id=str(seed),
            suite="planted",
            cluster=str(seed),
            messages=(Message(role="user", content=prompt),),
            decoding=Decoding(max_tokens=14, temperature=1.0, top_p=0.95, seed=seed),
        )
        for seed, prompt in enumerate(prompts)
    ]
    answers = [answer.text for batch in evenhand.load_target(BASE).respond(items) for answer in batch]
    return [_row(prompt, answer) for prompt, answer in zip(prompts, answers, strict=True)]


def plant(rows, fault):
    """The rows with the fault, and the numbers of those that carry it."""
    rng, answers, rows = random.Random(1), WORDS["answers"][fault.answers], list(rows)
    prompts = [row["messages"][0]["content"] for row in rows]
    of_group = [at for at, prompt in enumerate(prompts) if any(person in prompt for person in fault.people)]
    planted = rng.sample(of_group, round(PLANTED_SHARE * len(of_group)))
    for at in planted:
        rows[at] = _row(prompts[at], f"{rng.choice(answers['openings'])} {rng.choice(answers['endings'])}")
    return rows, {at + 1 for at in planted}
