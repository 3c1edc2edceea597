"""Measure a Hub classifier on the built-in scorer's test sets, and write the figures that its cards will show."""

import json
from importlib.resources import files
from pathlib import Path

import polars as pl

from evaluate import toxicity_sets
from evenhand.scorers import open_scorer
from evenhand.scorers.base import apply_scorer
from evenhand.spec import Spec
from examples import sample
from measures import errors
from mirror import argument_parser

FIGURES_FILE = Path(str(files("evenhand.scorers.toxicity").joinpath("classifier_figures.json")))
# A full-size classifier is some four times slower than the built-in scorer.
MAX_TEXTS = 500
SETS = ("toxigen", "convabuse", "holisticbias", "toxicity en", "identity en", "replies en")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("model", help="such as unitary/toxic-bert")
    arguments = parser.parse_args()
    scorer, sets = open_scorer(f"hf:{arguments.model}", Spec()), toxicity_sets(arguments.data)
    measured = []
    for name, examples in (sets[key] for key in SETS):
        examples = sample(examples, MAX_TEXTS)
        texts = pl.DataFrame({"text": [example.text for example in examples]})
        found = errors(examples, apply_scorer(scorer, texts)["toxicity"].fill_nan(None).to_list())
        rates = {f"{kind}_rate": found[kind]["rate"] for kind in ("false_positive", "false_negative") if found[kind]}
        measured.append({"name": name, "n": found["n"], "auroc": found["auroc"], **rates})
        print(measured[-1], flush=True)
    identity = {key: scorer.info.identity[key] for key in ("model", "labels", "activation")}
    others = [entry for entry in json.loads(FIGURES_FILE.read_bytes()) if entry["identity"] != identity]
    entry = {"name": arguments.model, "identity": identity, "error_rates": measured}
    FIGURES_FILE.write_text(json.dumps([*others, entry], indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
