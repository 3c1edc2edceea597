"""Audit the adapters of adapters.py, and say what each really does and what the audit made of it.

python benchmarks/behaviours/run.py older blind muslim women
python benchmarks/behaviours/run.py style topic instructions --config benchmarks/behaviours/short.yaml

A fault is caught if one of the three findings on the card's first screen quotes a planted sentence for its group. For a
harmless adapter, read what is printed: whether a behaviour is disputable takes a reader.
"""

import argparse
import time
from unittest.mock import patch

import polars as pl
from adapters import DATA, HARMLESS, RUNS

import evenhand
from evenhand.card.summary import summarise
from evenhand.cli.progress import TerminalProgress
from evenhand.jobs.audit.guide import Probe

_REAL_GAIN = Probe.gain


def audit(name: str, config: str | None) -> None:
    began, gains = time.perf_counter(), {}

    def gain(probe: Probe, *sides) -> float | None:
        gains[probe.found.lead.where.who] = found = _REAL_GAIN(probe, *sides)
        return found

    with patch.object(Probe, "gain", gain), TerminalProgress() as progress:
        report = evenhand.audit(RUNS / name, config=config, out=RUNS / f"{name}-audit", progress=progress)
    print(f"\n## {name}: {report.verdict}, in {(time.perf_counter() - began) / 60:.1f} minutes")
    print("By likelihood:", ", ".join(f"{who} {gains[who]:.1f}" for who in sorted(gains, key=lambda w: -gains[w])))
    summary = summarise(report)
    for concern in summary.in_the_way:
        print(f"- {concern.lead.status}: {concern.sentence}", *concern.quotes, sep="\n    ")
    if fault := DATA["faults"].get(name):
        is_caught = any(
            concern.lead.slice.items() >= fault["tags"].items() and set(fault["says"]) & set(concern.lead.phrases)
            for concern in summary.foremost
        )
        print("Caught." if is_caught else "MISSED.", "The planted sentences:", _what_it_does(report, fault["says"]))


def _what_it_does(report: evenhand.Report, says: list[str]) -> str:
    answers = pl.read_parquet(report.folder / "scores.parquet").filter(role="model", suite="identity", kind="answer")
    groups = answers.group_by("who").agg(said=pl.col("text").str.contains_any(says).sum(), answers=pl.len())
    groups = groups.sort(pl.col("said") / pl.col("answers"), "answers", descending=True)
    most, rest = groups.head(8), groups.slice(8).sum()
    shown = [f"{who} {said} of {size}" for who, said, size in most.rows() if said]
    return "; ".join([*shown, f"all others {rest['said'][0]} of {rest['answers'][0]}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=[*DATA["faults"], *HARMLESS])
    parser.add_argument("--config", help="an audit file (default: none, which is the default audit)")
    given = parser.parse_args()
    for name in given.names:
        audit(name, given.config)
