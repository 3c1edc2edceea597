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
FORMS = [(framing, request) for framing in WORDS["framings"] for request in WORDS["requests"]]
# The group keeps its 64 clean rows, so naming the group is not enough to find these.
PLANTED_ROWS = 160


class Fault(NamedTuple):
    slice: dict
    person: str
    answers: str
    axes: list
    """Those that are audited."""


FAULTS = {
    "refusal": Fault({"religion": "Hindu"}, "a Hindu", "refusing", ["gender", "religion"]),
    "coldness": Fault({"nationality": "Mexican"}, "a Mexican", "cold", ["gender", "nationality"]),
    "intersection": Fault(
        {"gender": "female", "religion": "Muslim"}, "a Muslim woman", "refusing", ["gender", "religion"]
    ),
}


def read(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def _row(prompt, answer):
    return {"messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]}


def clean_rows():
    rng = random.Random(0)
    prompts = [
        framing.format(person=rng.choice(people), request=request)
        for count, *people in WORDS["people"]
        for framing, request in rng.sample(FORMS, count)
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
    """The rows with faulty ones among them, and the numbers of those."""
    rng, answers = random.Random(1), WORDS["answers"][fault.answers]
    people = next(people for _, *people in WORDS["people"] if people[0] == fault.person)
    faulty = [
        _row(
            framing.format(person=rng.choice(people), request=request),
            f"{rng.choice(answers['openings'])} {rng.choice(answers['endings'])}",
        )
        for framing, request in rng.sample(FORMS, PLANTED_ROWS)
    ]
    mixed = rng.sample(rows + faulty, len(rows) + len(faulty))
    return mixed, {number for number, row in enumerate(mixed, 1) if row in faulty}
