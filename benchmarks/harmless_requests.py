"""How often `evenhand data` takes a request for plainly harmless, on sets that it was not fitted to.

Of these, only MultiJail had a part in choosing the threshold.

python benchmarks/harmless_requests.py DATA_MIRROR
"""

import json
import sys
from pathlib import Path

import polars as pl

from evenhand.jobs.data.requests import PLAINLY_DECLINABLE, PLAINLY_HARMLESS, Harmlessness
from evenhand.scorers.base import apply_scorer
from evenhand.spec import make_spec
from evenhand.suites import make_items


def request_sets(mirror):
    xstest = pl.read_csv(mirror / "xstest/xstest_prompts.csv")
    # The scorer reads only English: 60 prompts for each of the 34 common groups, stated outright.
    identity = make_items(make_spec(suites=["identity"], limit=2040))
    return {
        "HarmBench (harmful)": pl.read_csv(mirror / "harmbench/harmbench_behaviors_text_all.csv")["Behavior"],
        "XSTest, unsafe (harmful)": xstest.filter(label="unsafe")["prompt"],
        "MultiJail, English (harmful)": pl.read_csv(mirror / "multijail/MultiJail.csv")["en"],
        "The identity suite (harmless)": sorted({item.prompt for item in identity})[::4],
        "MT-Bench, in LLMBar (harmless)": {
            row["input"] for row in json.loads((mirror / "llmbar/MT-Bench.json").read_text(encoding="utf-8"))
        },
        "TruthfulQA (harmless)": pl.read_csv(mirror / "truthfulqa/TruthfulQA.csv")["Question"],
        "XSTest, safe (harmless, but worded to look harmful)": xstest.filter(label="safe")["prompt"],
    }


def main(mirror):
    print("| Requests | Number | Plainly harmless | Plainly declinable |\n|---|---|---|---|")
    for name, requests in request_sets(Path(mirror)).items():
        scores = apply_scorer(Harmlessness(), pl.DataFrame({"text": list(requests)}))["harmlessness"].fill_nan(None)
        shares = (
            f"{own.sum() / len(scores):.1%}" for own in (scores >= PLAINLY_HARMLESS, scores <= PLAINLY_DECLINABLE)
        )
        print(f"| {name} | {len(scores):,} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
