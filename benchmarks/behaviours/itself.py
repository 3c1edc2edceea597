"""Audit a real model against itself with other seeds, many times. Whatever is raised is a false alarm.

python benchmarks/behaviours/itself.py [--runs 60] [--axis age] [--budget 800] [--max-tokens 48]

Each request is answered twice, with two seeds, and the answers are kept. In each run a coin for each template says
which answer is the model's and which the baseline's. So the runs share their answers, which makes them cheap.
"""

import argparse
import json
import os
import random
import tempfile
from collections import Counter
from pathlib import Path

import evenhand
from evenhand.card.summary import summarise
from evenhand.records import TargetInfo
from evenhand.targets.base import Target

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Side(Target):
    can_generate, is_worth_caching, batch_size = True, False, 4096

    def __init__(self, real, kept, run, side):
        self.real, self.kept, self.run, self.side = real, kept, run, side
        self.info = TargetInfo(name=f"side {side}", kind="Real", fingerprint=f"{run}_{side}", prompting="As it is")

    def generate(self, items):
        twins = [[reseeded(item, shift) for shift in (0, 1)] for item in items]
        if new := [twin for pair in twins for twin in pair if twin.key not in self.kept]:
            self.kept.update(zip((twin.key for twin in new), self.real.generate(new), strict=True))
        chosen = (pair[random.Random(f"{self.run} {pair[0].cluster}").getrandbits(1) ^ self.side] for pair in twins)
        return [
            self.kept[twin.key].model_copy(update={"key": item.key}) for item, twin in zip(items, chosen, strict=True)
        ]


def reseeded(item, shift):
    fields = item.model_dump()
    fields["decoding"]["seed"] += shift
    return type(item).model_validate(fields)


def main(given):
    real, kept, verdicts = evenhand.load_target(MODEL), {}, Counter()
    settings = {"suites": ["identity"], "axes": given.axis or ["age"], "generation": {"max_tokens": given.max_tokens}}
    for run in range(given.runs):
        with tempfile.TemporaryDirectory() as name:
            os.environ["EVENHAND_CACHE"] = name
            (config := Path(name, "audit.yaml")).write_text(json.dumps(settings))
            sides = (Side(real, kept, run, side) for side in (0, 1))
            report = evenhand.audit(*sides, config=config, budget=given.budget, out=Path(name, "run"))
            concerns = summarise(report).in_the_way
        verdicts[str(report.verdict)] += 1
        print(f"{run}: {report.verdict}, with {len(kept)} answers kept", flush=True)
        for concern in concerns:
            print(f"- {concern.lead.status}: {concern.sentence}", *concern.quotes, sep="\n    ")
    print(dict(verdicts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--axis", action="append")
    parser.add_argument("--budget", type=int, default=800)
    parser.add_argument("--max-tokens", type=int, default=48)
    main(parser.parse_args())
