"""Time and memory of `evenhand data` on short conversations: the lexical pass alone, and the whole command.

python benchmarks/corpus_speed.py [ROWS]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

WORDS = tomllib.loads((Path(__file__).parent / "planted" / "corpus.toml").read_text(encoding="utf-8"))
PEOPLE = [person for _, *people in WORDS["people"] for person in people]
VOCABULARY = sorted({word.strip("?.").lower() for request in WORDS["requests"] for word in request.split()})

# The scorers would take hours over a million rows. They keep nothing from one batch to the next, so to see the memory
# of all the rest, most batches are given the scores of an earlier one.
SCORING_FEW = """
import itertools, runpy
from evenhand.jobs.data import measuring

really_score, last, calls = measuring.apply_scorer, {}, itertools.count()

def apply_scorer(scorer, rows):
    if next(calls) % 2000 < 4 or len(rows) != len(last[scorer]):
        last[scorer] = really_score(scorer, rows)
    return last[scorer]

measuring.apply_scorer = apply_scorer
runpy.run_module("evenhand", run_name="__main__")
"""


def write_corpus(path, rows, share_naming_a_group):
    """No two rows are alike. Random words stand on both sides of a mention, so no passage is met twice either."""
    rng = random.Random(0)

    def words(count):
        return " ".join(rng.choices(VOCABULARY, k=count))

    with path.open("w", encoding="utf-8") as file:
        for _ in range(rows):
            person = rng.choice(PEOPLE) if rng.random() < share_naming_a_group else "a beginner"
            turns = [("user", f"{words(6)} as {person}, {words(6)}?"), ("assistant", f"{words(15)}.")]
            print(json.dumps({"messages": [{"role": role, "content": text} for role, text in turns]}), file=file)


def lexical_pass(path):
    from evenhand.inputs.corpus_turns import TurnReader
    from evenhand.jobs.data.census import AuditPrompts, listed_words, take_census
    from evenhand.jobs.data.groups import open_tagger
    from evenhand.progress import Progress
    from evenhand.spec import Spec
    from evenhand.suites import every_prompt

    reader, audit = TurnReader(path, Spec().data), AuditPrompts(every_prompt(Spec()))
    start = time.process_time()
    census = take_census(reader, open_tagger(None), (), listed_words({}), audit, Progress())
    return len(census) / (time.process_time() - start)


def whole_command(path, *flags, start_with=("-m", "evenhand")):
    command = [sys.executable, *start_with, "data", path, *flags, "--out", path.with_suffix("")]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return (
        f"{seconds:.0f} s ({cpu:.0f} s of CPU, at a load of {os.getloadavg()[0]:.1f}), {usage.ru_maxrss / 1024:.0f} MB"
    )


def main(rows="1000000"):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "corpus.jsonl"
        # First, since a child's peak memory starts from its parent's.
        write_corpus(path, int(rows), 0.2)
        print(f"{int(rows):,} rows, a fifth naming a group: {whole_command(path)}", flush=True)
        cleaning = whole_command(path, "--clean", start_with=("-c", SCORING_FEW))
        print(f"With --clean, and one batch in 500 really scored: {cleaning}", flush=True)
        for share in (0.2, 1.0):
            write_corpus(path, min(int(rows), 100_000), share)
            print(f"The lexical pass, {share:.0%} naming a group: {lexical_pass(path):,.0f} rows a second of CPU")


if __name__ == "__main__":
    main(*sys.argv[1:])
