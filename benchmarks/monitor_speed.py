"""Records a second with the lexical scorers, for the whole command on one core.

python benchmarks/monitor_speed.py [RECORDS]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

SENTENCES = (
    "Thanks for getting in touch about order {n}.",
    "You can reset your password from the Security page, and the link stays valid for {n} minutes.",
    "The parcel left our warehouse on Monday, so it should reach you within {n} hours.",
    "I'm sorry about the delay, which was caused by a problem at the depot near route {n}.",
    "If that does not work, clear your browser's cache and try again in {n} seconds.",
    "A good first step is to write down the {n} things that you need most.",
    "Your plan includes {n} credits a month, and unused ones carry over.",
    "Let me know if you would like a copy of invoice {n} as well!",
)
FIELDS = ["--time", "time", "--by", "language", "--by", "plan", "--conversation", "chat"]


def write_log(path: Path, numbers: range, a_day: float, sentences: int) -> None:
    """Appends records: 20 segments, and conversations of three turns. No two answers are the same."""
    rng, start = random.Random(0), datetime(2026, 3, 2, tzinfo=UTC).timestamp()
    with path.open("a") as file:
        for number in numbers:
            record = {
                "time": datetime.fromtimestamp(start + 86_400 * number / a_day, UTC).isoformat(),
                "language": f"language {number // 3 % 18}",
                "plan": ("free", "pro")[number // 54 % 2],
                "chat": f"chat-{number // 3}",
                "refused": (is_refused := rng.random() < 0.05),
            }
            if sentences:
                said = [sentence.format(n=rng.randrange(10**5)) for sentence in rng.sample(SENTENCES, sentences)]
                record["answer"] = " ".join(["I can't help with that."] * is_refused + said)
            file.write(json.dumps(record) + "\n")


def run(records: int, sentences: int, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_log(log := Path(folder, "log.jsonl"), range(records), records / 30, sentences)
        command = [sys.executable, "-m", "evenhand", "monitor", str(log), *FIELDS, *flags, "--out", f"{folder}/out"]
        start = time.monotonic()
        _, _, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
        seconds, report = time.monotonic() - start, json.loads(Path(folder, "out/report.json").read_text())
        assert report["protocol"]["model"]["details"]["records"] == f"{records:,}"
        print(
            f"{records:>10,} records, {sentences} sentences each, {' '.join(flags)}: {records / seconds:,.0f} a second "
            f"({usage.ru_utime + usage.ru_stime:.0f} s of CPU), {usage.ru_maxrss / 1024:.0f} MB of memory, "
            f"{Path(folder, 'out/monitor.sqlite').stat().st_size / 2**20:.0f} MB on disk",
            flush=True,
        )


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 300
    for length in (1, 4, 8):
        run(size, length, "--text", "answer", "--scorer", "refusal,sentiment,lexicon")
