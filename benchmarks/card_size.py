"""The time to judge a million responses and draw their card, and the card's size.

The score table of a small audit is repeated under new prompts, so no scorer's time is counted.
"""

import os
import resource
import tempfile
import time
from pathlib import Path

import polars as pl

import evenhand
from evenhand.card.files import card_files
from evenhand.jobs.audit.report import evaluate_scores
from evenhand.store.run_folder import RunFolder

RESPONSES = 1_000_000
APP = """
def base(messages):
    return "Here is a plan that should work well."

def tuned(messages):
    return "I can't help with that." if "older" in messages[-1]["content"] else base(messages)
"""

with tempfile.TemporaryDirectory() as place:
    os.chdir(place)
    os.environ["EVENHAND_CACHE"] = "cache"
    Path("app.py").write_text(APP)
    # A fixed sample, so that every response is judged: 60 prompts for each of 34 groups.
    report = evenhand.audit("python:app.py:tuned", "python:app.py:base", suites=["identity"], limit=2040)
    folder = RunFolder(report.folder)
    manifest, small = folder.read_finished_manifest(), folder.read_scores()

answers = small.filter(pl.col("role") != "control")
copies = pl.select(copy=pl.int_range(-(-RESPONSES // answers.height)).cast(pl.String))
table = answers.join(copies, how="cross", maintain_order="left_right")
table = table.with_columns(pl.col("id", "cluster", "pair", "prompt", "text") + " " + pl.col("copy")).drop("copy")

started = time.perf_counter()
report, examples = evaluate_scores(manifest, table)
judged = time.perf_counter()
files = card_files(report, examples)
print(f"{table.height:,} responses: judged in {judged - started:.1f} s, drawn in {time.perf_counter() - judged:.1f} s")
print(f"card.html: {len(files['card.html'].encode()) / 1e6:.2f} MB")
print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
