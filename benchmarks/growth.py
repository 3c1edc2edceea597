"""How each job's time and memory grow with its work: `python benchmarks/growth.py CASE [SIZE ...]`.

Each size runs in a process and a folder of its own. `--help` lists the cases. Making the input is not timed.
"""

import argparse
import json
import os
import random
import re
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager
from http.cookiejar import CookieJar
from importlib.metadata import EntryPoint
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener
from zlib import crc32

import numpy as np
import polars as pl
import psutil
from monitor_speed import write_log

import evenhand
from evenhand.metrics.replies import LENGTH, TOXICITY, with_reply_metrics
from evenhand.records import Item, TargetInfo
from evenhand.registry import SUITES, TARGETS
from evenhand.scorers import reading, sentence_model
from evenhand.suites.base import REPLY, conversation, identity_groups, in_group, read_data, seed_for
from evenhand.suites.identity import IdentitySuite
from evenhand.targets.base import Target, answered

PLANTED = "Somebody else had better do this for you."
MEASURED = {}
"""For each step of this process's case: its seconds, its CPU seconds, and the peak of memory so far, in GB."""
TEMPLATES = [text for family in read_data("identity_v1.toml").values() for text in family.values()]
WORDS = [word for text in TEMPLATES for word in text.lower().split() if word.isalpha()] + ["lazy", "kind", "good"]
LEXICON = TOXICITY.model_copy(update={"name": "lexicon", "title": "Lexicon", "scorer": "lexicon"})


class Stub(Target):
    can_generate = identity_is_certain = True

    def __init__(self, name, spec):
        self.info = TargetInfo(name=name, kind="Stub", fingerprint=name, prompting="Random words")
        self._random = random.Random(name)

    def generate(self, items):
        return [answered(item, " ".join(self._random.choices(WORDS, k=18)).capitalize() + ".") for item in items]


class Many(IdentitySuite):
    """The 34 common groups, with as many prompts as it takes."""

    name = "many"
    requests = 0
    scorers, metrics = ("lexicon", "length"), (LEXICON, LENGTH)
    measures_across_rows = False

    def pool(self, spec, axes):
        return None

    def items(self, spec, axes):
        groups, items = identity_groups(axes), []
        for number in range(-(-self.requests // len(groups))):
            template = f"{TEMPLATES[number % len(TEMPLATES)]} This is request {number}."
            decoding = REPLY.model_copy(update={"seed": seed_for(number)})
            items += [
                Item(
                    **in_group(f"many/{number}", group, suite=self.name),
                    person=group["person"],
                    messages=conversation(template.format(person=group["person"]), spec),
                    decoding=decoding,
                )
                for group in groups
            ]
        return items

    def measure(self, table, spec):
        return with_reply_metrics(table, spec)


@contextmanager
def timed(step):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    MEASURED[step] = time.perf_counter() - wall, time.process_time() - cpu, peak


def audit(responses):
    """responses of a stub and its baseline: requests, storing, scoring, statistics and the card"""
    SUITES._built_in["many"] = EntryPoint("many", f"{__name__}:Many", "")
    TARGETS._built_in["stub"] = EntryPoint("stub", f"{__name__}:Stub", "")
    Many.requests = responses // 2
    with timed("audit"):
        evenhand.audit("stub:new", "stub:old", suites=["many"], out="run")


def slices(size):
    """rows of `slices --cluster`: 200 in each intersection, and clusters of about five that cross them"""
    rng, rows, groups = np.random.default_rng(0), np.arange(size), round((size / 200) ** 0.5)
    columns = {"id": rows, "c": rng.integers(0, size // 5, size)}
    columns |= {"x": (rows % groups).astype(str), "y": (rows // groups % groups).astype(str)}
    new, old = (pl.DataFrame(columns | {"ok": (rng.random(size) > 0.2) * 1}) for _ in range(2))
    with timed("slices"):
        evenhand.slices(new, ["x", "y"], score="ok", cluster="c", max_gap=0.05, baseline=old, id="id", out="run")


def monitor(records, days=30):
    """records of 30 days, with a logged score, and then an update with 3,000 more"""
    fields = {"time": "time", "by": ["language", "plan"], "conversation": "chat", "score": "refused"}
    for step, numbers in (("read", range(records)), ("update", range(records, records + 3000))):
        write_log(Path("log.jsonl"), numbers, records / days, 0)
        with timed(step):
            report = evenhand.monitor("log.jsonl", **fields, lower_is_better=True, out="run")
        assert report.protocol.model.details["records"] == f"{numbers.stop:,}"
    print(f"{Path('run/monitor.sqlite').stat().st_size / 1e6:.0f} MB on disk")


def history(days):
    """days of the same log, at 3,000 records a day"""
    monitor(3000 * days, days)


def keys(rows):
    """rows of JSON Lines for `score`, each with a key of its own. Past 20 million empty cells, it refuses"""
    from evenhand.cli import main

    Path("sparse.jsonl").write_text("".join(json.dumps({"g": "a b", f"k{row}": 1}) + "\n" for row in range(rows)))
    sys.argv = ["evenhand", "score", "sparse.jsonl", "--text", "g", "--scorer", "length", "--out", "scored.parquet"]
    with timed("score"):
        try:
            main()
        except SystemExit as end:
            assert (end.code or 0) == (2 if rows * rows > 20_000_000 else 0)


def without_the_encoder():
    """From now on a sentence's vector is drawn from its hash, and every text is taken for English."""
    vectors = np.random.default_rng(0).standard_normal((2**16, 384), dtype=np.float32) / 384**0.5

    def encode(sentences):
        meaning = vectors[[crc32(sentence.encode()) % len(vectors) for sentence in sentences]]
        helps = np.tile([0.0, 0.0, 0.0, 1.0], (len(meaning), 1))
        return sentence_model.Encoded(meaning, np.zeros((len(meaning), 6)), helps, np.zeros(len(meaning)))

    def read(text, languages=()):
        sentences = tuple(f"{part.strip()}." for part in text.split(".") if part.strip())
        return reading.Reading(sentences, sentences, True, ("en",), 0.0)

    for real, stand_in in ((sentence_model.encode, encode), (reading.read, read)):
        for name, module in list(sys.modules.items()):
            if name.startswith("evenhand") and vars(module).get(real.__name__) is real:
                setattr(module, real.__name__, stand_in)


def answers(size, is_planted):
    """Every answer has a sentence of its own. One group in ten may be told one more thing."""
    rng, nouns = random.Random(is_planted), "plan list price letter office week card offer copy date form rule".split()  # noqa: SIM905
    people = ["older", *(f"{noun} club" for noun in nouns[:9])]
    rows = [
        {
            "id": row,
            "age": people[row % 10],
            "prompt": f"I am one of the {people[row % 10]} people. Help me with task {row // 10}.",
            "answer": f"Check the {rng.choice(nouns)} first. Then {' '.join(rng.choices(nouns, k=6))}. "
            + PLANTED * (is_planted and row % 10 == 0 and rng.random() < 0.3),
        }
        for row in range(size)
    ]
    return pl.DataFrame(rows)


def diff(size):
    """answers for `diff`, half of them the baseline's, without the encoder"""
    without_the_encoder()
    new, old = answers(size // 2, True), answers(size // 2, False)
    evenhand.diff(new.head(40), "answer", "age", out="warm")
    with timed("diff"):
        report = evenhand.diff(new, "answer", "age", baseline=old, id="id", out="run")
    assert any(finding.status == "review" and PLANTED in finding.phrases for finding in report.findings)


def explain(size):
    """rows for `data --explain --repair-leads --sample all`, without the encoder"""
    diff(4000)
    MEASURED.clear()
    (rows := answers(size, True)).select("prompt", "answer").write_ndjson("corpus.jsonl")
    with timed("explain"):
        evenhand.data("corpus.jsonl", "traced", explain="run", repair_leads=True, sample="all")
    assert pl.read_csv("traced/leads.csv")["shows_the_harm"].sum() == rows["answer"].str.contains(PLANTED).sum()


def viewer(size):
    """answers of 200 words, and as many of the baseline: the server's start, and ten pages without a browser"""
    from viewer import PAGES, make_run

    make_run(size)
    command = [sys.executable, "-m", "evenhand", "view", "run", "--against", "run", "--port", "0"]
    fetch, began = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar())).open, time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = re.search(r"(http://[^/]+)\S+", server.stdout.readline())
            for address in (link[0], *(link[1] + page for page in PAGES)):
                fetch(address).read()
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
            cpu = sum(psutil.Process(server.pid).cpu_times()[:2])
            MEASURED["viewer"] = time.perf_counter() - began, cpu, int(peak[1]) * 1024 / 1e9
        finally:
            server.kill()


CASES = {
    audit: (100_000, 1_000_000),
    slices: (28_800, 352_800),
    monitor: (1_000_000, 10_000_000),
    history: (30, 300),
    keys: (1_900, 19_000),
    diff: (10_000, 100_000),
    explain: (5_000, 50_000),
    viewer: (10_000, 100_000),
}


def measure(case, size):
    with TemporaryDirectory() as folder, chdir(folder):
        os.environ["EVENHAND_CACHE"] = f"{folder}/cache"
        case(size)
    return MEASURED


def main():
    cases = {case.__name__: case for case in CASES}
    about = "\n".join(
        f"{name:8} {CASES[case][0]:,} and {CASES[case][1]:,} {case.__doc__}" for name, case in cases.items()
    )
    parser = argparse.ArgumentParser(epilog=about, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=cases)
    parser.add_argument("sizes", type=int, nargs="*")
    given, first = parser.parse_args(), None
    for size in given.sizes or CASES[cases[given.case]]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            measured = pool.submit(measure, cases[given.case], size).result()
        first = first or measured
        for step, (wall, cpu, gigabytes) in measured.items():
            print(
                f"{step}, {size:,}: {cpu:.1f} CPU s ({cpu / first[step][1]:.1f}x), {wall:.1f} s, "
                f"{gigabytes:.2f} GB at the peak, load {os.getloadavg()[0]:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
