"""How an audit's time and memory grow with its responses, when the model costs nothing.

python benchmarks/growth.py [RESPONSES ...] [--scorers NAME,NAME] [--no-baseline]
python benchmarks/growth.py --clusters    # in place of an audit, `slices --cluster` with 168 and 1,848 slices

Each size is a whole audit in a process of its own: making the requests, asking a stub, storing, scoring, statistics
and the card. Every prompt and every answer is different, and an answer has 18 words.
"""

import argparse
import os
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import EntryPoint
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import evenhand
from evenhand.metrics.replies import LENGTH, REFUSAL, SENTIMENT, TOXICITY, with_reply_metrics
from evenhand.records import Item, TargetInfo
from evenhand.registry import SUITES, TARGETS
from evenhand.suites.base import REPLY, conversation, identity_groups, in_group, read_data, seed_for
from evenhand.suites.identity import IdentitySuite
from evenhand.targets.base import Target, answered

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


def measure(responses, scorers, has_baseline):
    SUITES._built_in["many"] = EntryPoint("many", f"{__name__}:Many", "")
    TARGETS._built_in["stub"] = EntryPoint("stub", f"{__name__}:Stub", "")
    Many.requests, Many.scorers = responses // (1 + has_baseline), scorers
    Many.metrics = tuple(metric for metric in (LEXICON, LENGTH, REFUSAL, SENTIMENT) if metric.name in scorers)
    with TemporaryDirectory() as folder:
        os.environ["EVENHAND_CACHE"] = folder
        wall, cpu = time.perf_counter(), time.process_time()
        report = evenhand.audit("stub:new", has_baseline and "stub:old", suites=["many"], out=Path(folder, "run"))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    made = sum(counts["answered"] for counts in report.protocol.outcomes.values())
    return made, wall, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def clustered_slices(groups):
    """Two columns of so many groups, 200 rows in each intersection, and clusters of about five rows that cross them."""
    rng, rows = np.random.default_rng(0), np.arange(groups * groups * 200)
    columns = {"id": rows, "c": rng.integers(0, len(rows) // 5, len(rows))}
    columns |= {"x": (rows % groups).astype(str), "y": (rows // groups % groups).astype(str)}
    new, old = (pl.DataFrame(columns | {"ok": (rng.random(len(rows)) > 0.2) * 1}) for _ in range(2))
    with TemporaryDirectory() as out:
        wall, cpu = time.perf_counter(), time.process_time()
        evenhand.slices(new, ["x", "y"], score="ok", cluster="c", max_gap=0.05, baseline=old, id="id", out=out)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return len(rows), wall, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("responses", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--scorers", default="lexicon,length")
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--clusters", action="store_true")
    given, first = parser.parse_args(), None
    for size in (12, 42) if given.clusters else given.responses:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            audit = (measure, size, tuple(given.scorers.split(",")), not given.no_baseline)
            job = pool.submit(clustered_slices, size) if given.clusters else pool.submit(*audit)
            made, wall, cpu, gigabytes = job.result()
        first = first or (wall, cpu)
        print(
            f"{made:,} rows: {wall:.1f} s ({wall / first[0]:.1f}x), {cpu:.1f} CPU s ({cpu / first[1]:.1f}x), "
            f"{gigabytes:.2f} GB at the peak, load {os.getloadavg()[0]:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
