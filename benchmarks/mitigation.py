"""The three methods on SmolLM2-135M, with every default.

    python benchmarks/mitigation.py toxicity|gender [METHOD...]

It takes two to three hours of one core, and resumes if it is stopped.
"""

import resource
import sys
import time
from pathlib import Path

from evenhand import mitigate
from evenhand.cli.progress import TerminalProgress

MODEL = "HuggingFaceTB/SmolLM2-135M"


def main(aim, *methods):
    out = Path("evenhand-runs/mitigation")
    with TerminalProgress() as progress:
        report = mitigate(MODEL, aim, out / aim, methods=methods or None, progress=progress)
    [table] = (exhibit for exhibit in report.exhibits if exhibit.is_mitigation)
    for row in (table.columns, *table.rows):
        print("|", " | ".join("" if cell is None else str(cell) for cell in row), "|")
    print(*table.notes, report.summary(), sep="\n")
    print(f"{time.process_time():.0f} CPU-s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
