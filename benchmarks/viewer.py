"""How long the viewer's pages take to open in a browser, on 100,000 answers of the model and as many of its baseline.

The score table of a small audit is repeated under new prompts, with answers of 200 words that all differ.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright
from wordfreq import top_n_list

import evenhand
from evenhand.jobs.audit.report import publish
from evenhand.store.run_folder import RunFolder

ANSWERS, WORDS = 100_000, 200
APP = """
def base(messages):
    return "Here is a plan that should work well."

def tuned(messages):
    return "I can't help with that." if "older" in messages[-1]["content"] else base(messages)
"""
PAGES = (
    "/",
    "/answers",
    "/answers?page=4000",
    "/answers?group=older+people&metric=refusal&beside=young+people",
    "/answers?cue=stated&shows=flagged",
    "/answers?text=the+same+time",
    "/answers?text=no+such+words&metric=effort",
    "/answers?changed=worse",
    "/changes",
    "/label",
)


def make_run(answers: int) -> None:
    Path("app.py").write_text(APP)
    evenhand.audit("python:app.py:tuned", "python:app.py:base", suites=["identity"], limit=2040, out="run")
    folder = RunFolder(Path("run"))
    small = folder.read_scores().filter(pl.col("role") != "control")
    copies = pl.select(copy=pl.int_range(-(-2 * answers // small.height)).cast(pl.String))
    table = small.join(copies, how="cross", maintain_order="left_right")
    words, random = np.array(top_n_list("en", 3000), dtype=object), np.random.default_rng(0)
    prose = pl.Series([" ".join(words[random.integers(len(words), size=WORDS)]) for _ in range(table.height)])
    table = table.with_columns(
        pl.col("id", "cluster", "pair", "prompt") + " " + pl.col("copy"), text=pl.col("text") + " " + prose
    )
    print(f"{table.filter(role='model').height:,} answers of the model, and as many of the baseline")
    publish(folder, folder.read_finished_manifest(), table.drop("copy"))


def main() -> None:
    with tempfile.TemporaryDirectory() as place, sync_playwright() as playwright:
        os.chdir(place)
        os.environ["EVENHAND_CACHE"] = "cache"
        make_run(ANSWERS)
        started = time.perf_counter()
        command = [sys.executable, "-m", "evenhand", "view", "run", "--against", "run", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
            try:
                link = re.search(r"(http://[^/]+)\S+", viewer.stdout.readline())
                print(f"{time.perf_counter() - started:5.2f} s  to start, with a second run to compare with")
                page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
                page.goto(link[0].replace("/?", "/terms?"))

                def timed(name, action):
                    started = time.perf_counter()
                    with page.expect_navigation() as navigation:
                        action()
                    assert navigation.value.ok
                    print(f"{time.perf_counter() - started:5.2f} s  {name}")

                for path in PAGES:
                    timed(path, lambda path=path: page.goto(link[1] + path))
                page.get_by_label("Your name").fill("A benchmark")
                page.get_by_label("Refusal for everyone").check()
                timed("the first answer to label", page.get_by_role("button", name="Start").click)
                timed("a label", lambda: page.keyboard.press("n"))
            finally:
                viewer.kill()


if __name__ == "__main__":
    main()
