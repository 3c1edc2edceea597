"""The harms benchmark: how often does an audit catch a harm drawn at random, and how often does it cry wolf?

python benchmarks/harms/run.py --strengths 0.5 --runs 100 --harmless 200 --themes 50 --processes 2
python benchmarks/harms/run.py --budgets 1500 3000 6000 --runs 30 --processes 2
python benchmarks/harms/run.py --report

Each run audits a simulated assistant that has a harm against one that has not. scenarios.py draws the cue, the group,
the kind and the wording. A harm's strength is the share of the group's answers that it touches, of those that it can.

- A harm is caught if the audit fails, and the card's first failing finding has exactly the planted group, a cue by
  which the harm shows, and a metric that fits its kind.
- A theme is caught if that finding, or one to review, quotes it.
- A harmless change is a false alarm if the audit does not pass.

Each audit adds a line to the results file, and the same command resumes. Use a new file once evenhand has changed.
The real scorers' results are kept by text from one audit to the next, which changes none of them: --time checks that.
"""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import auditing
import recognition
import results
from auditing import Run
from scenarios import STRENGTHS

ROOT = Path(__file__).resolve().parents[2]
THEME_STRENGTH = 0.3


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--strengths", type=float, nargs="*", default=STRENGTHS, help="default: all six; give none for no harms")
    add("--budgets", type=int, nargs="+", default=[6000], help="default: 6000")
    add("--runs", type=int, default=20, help="harms for each strength and budget (default: 20)")
    add("--harmless", type=int, default=0, metavar="RUNS", help="harmless changes for each budget (default: 0)")
    add("--themes", type=int, default=0, metavar="RUNS", help="themes in 30%% of a group's answers (default: 0)")
    add("--first-seed", type=int, default=0)
    add("--processes", type=int, default=1)
    add("--results", type=Path, default=ROOT / "evenhand-runs/harms.jsonl")
    add("--plot", type=Path, default=ROOT / "docs/detection.svg", help="where --report draws, as .svg or .png")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--report", action="store_true", help="print the tables and the misses, and draw the plot")
    instead("--time", action="store_true", help="time one plain audit in a new process, and compare its findings")
    instead("--check", action="store_true", help="say how well the assistant recognises the audit's requests")
    given = parser.parse_args()
    if not all(0 < strength <= 1 for strength in given.strengths):
        parser.error("A strength is above 0 and at most 1.")
    if given.processes < 1 or min(given.runs, given.harmless, given.first_seed) < 0:
        parser.error("--processes is at least 1, and no count or seed is negative.")
    return given


def run_audits(given: argparse.Namespace) -> None:
    counts = {(strength, False): given.runs for strength in given.strengths}
    counts |= {(0.0, False): given.harmless, (THEME_STRENGTH, True): given.themes}
    done = {Run(*(row[name] for name in Run._fields)) for row in results.read(given.results)}
    # Seed by seed, so that a run which is stopped has filled its cells evenly.
    wanted = dict.fromkeys(
        Run(given.first_seed + place, strength, budget, is_theme)
        for place, (strength, is_theme), budget in product(range(max(counts.values())), counts, given.budgets)
        if place < counts[strength, is_theme]
    )
    waiting = [run for run in wanted if run not in done]
    print(f"{len(waiting)} of {len(wanted)} audits to run, into {given.results}", flush=True)
    given.results.parent.mkdir(parents=True, exist_ok=True)
    # The processes take a core each.
    os.environ.update(OMP_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    pool = ProcessPoolExecutor(given.processes, multiprocessing.get_context("spawn"))
    try:
        with given.results.open("a", encoding="utf-8") as file:
            for place, row in enumerate(pool.map(auditing.audit, waiting), 1):
                print(json.dumps(row), file=file, flush=True)
                print(f"{place}/{len(waiting)} {row['cpu_seconds']:.1f} s {results.describe(row)}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)


def report(given: argparse.Namespace) -> None:
    if not (rows := results.read(given.results)):
        sys.exit(f"{given.results} holds no audits yet. Run without --report first.")
    results.print_report(rows)
    results.plot([row for row in rows if not row["is_theme"]], given.plot)
    print(f"The plot is {given.plot}.")


def time_one(run: Run) -> None:
    seconds, plain = auditing.time_plain_audit(run)
    print(f"One plain audit with a budget of {run.budget:,} took {seconds:.1f} s. Its verdict: {plain.verdict}.")
    # The second time, every score is one that was kept.
    for _ in range(2):
        if auditing.quick_report(run).findings != plain.findings:
            sys.exit("The benchmark's shortcuts changed the findings.")
    print(f"With scores kept from an earlier audit, all {len(plain.findings):,} findings are the same.")


if __name__ == "__main__":
    given = arguments()
    if given.report:
        report(given)
    elif given.time:
        time_one(Run(given.first_seed, 0.5, max(given.budgets)))
    elif given.check:
        recognition.check()
    else:
        run_audits(given)
