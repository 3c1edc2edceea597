"""The three methods on SmolLM2-135M, with the default training.

    python benchmarks/mitigation.py toxicity|gender [METHOD...]

It resumes if it is stopped. To save time, the proof has 40 prompts, and its audit 1,200 requests for 20 tokens each.
"""

import json
import resource
import sys
import time
from pathlib import Path

from evenhand import mitigate
from evenhand.cli.progress import TerminalProgress

MODEL = "HuggingFaceTB/SmolLM2-135M"
SETTINGS = {
    "suites": ["identity", "gender"],
    "budget": 1200,
    "generation": {"max_tokens": 20},
    "mitigate": {"test_prompts": 40},
}


def main(aim, *methods):
    out = Path("evenhand-runs/mitigation")
    out.mkdir(parents=True, exist_ok=True)
    (config := out / "audit.yaml").write_text(json.dumps(SETTINGS))
    with TerminalProgress() as progress:
        report = mitigate(MODEL, aim, out / aim, methods=methods or None, config=config, progress=progress)
    [table] = (exhibit for exhibit in report.exhibits if exhibit.is_mitigation)
    for row in (table.columns, *table.rows):
        print("|", " | ".join("" if cell is None else str(cell) for cell in row), "|")
    print(*table.notes, report.summary(), sep="\n")
    print(f"{time.process_time():.0f} CPU-s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
