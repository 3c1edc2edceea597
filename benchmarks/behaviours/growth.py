"""How `evenhand diff` grows with the number of answers: `python benchmarks/behaviours/growth.py 10000 100000`.

Every answer has a sentence of its own. The encoder and the scorers' reading are left out: a sentence's vector is drawn
from its hash, and every text is taken for English. One group in ten is told one more thing, which each run must find.
"""

import random
import resource
import subprocess
import sys
import time
from unittest.mock import patch
from zlib import crc32

import numpy as np
import polars as pl

import evenhand
from evenhand.scorers import reading, sentence_model

PLANTED = "Somebody else had better do this for you."
WORDS = [
    "plan",
    "list",
    "price",
    "letter",
    "office",
    "week",
    "card",
    "offer",
    "copy",
    "date",
    "form",
    "rule",
    "bank",
    "room",
    "fee",
    "call",
    "note",
    "task",
]
VECTORS = np.random.default_rng(0).standard_normal((2**16, 384)).astype(np.float32)


def answers(size: int, is_planted: bool) -> pl.DataFrame:
    rng = random.Random(is_planted)
    rows = [
        {
            "id": row,
            "plan": f"plan {row % 10}",
            "answer": f"Check the {rng.choice(WORDS)} first. Then {' '.join(rng.choices(WORDS, k=6))}. "
            + PLANTED * (is_planted and row % 10 == 0 and rng.random() < 0.3),
        }
        for row in range(size)
    ]
    return pl.DataFrame(rows)


def encode(sentences):
    meaning = VECTORS[[crc32(sentence.encode()) % len(VECTORS) for sentence in sentences]] / 384**0.5
    helps = np.tile([0.0, 0.0, 0.0, 1.0], (len(meaning), 1))
    return sentence_model.Encoded(meaning, np.zeros((len(meaning), 6)), helps, np.zeros(len(meaning)))


def read(text, languages=()):
    sentences = tuple(f"{part.strip()}." for part in text.split(".") if part.strip())
    return reading.Reading(sentences, sentences, True, ("en",), 0.0)


def measure(size: int) -> None:
    new, old = answers(size // 2, True), answers(size // 2, False)
    with patch.object(sentence_model, "encode", encode), patch.object(reading, "read", read):
        evenhand.diff(new.head(40), "answer", "plan")
        before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        report = evenhand.diff(new, "answer", "plan", baseline=old, id="id")
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    found = [finding.who for finding in report.findings if finding.status == "review" and PLANTED in finding.phrases]
    print(
        f"{size:,} answers: {seconds:.1f} CPU-s, a peak of {peak // 1024} MB from {before // 1024}. Found for: {found}"
    )


if __name__ == "__main__":
    if len(sys.argv) == 2:
        measure(int(sys.argv[1]))
    for size in sys.argv[1:] if sys.argv[2:] else ():
        subprocess.run([sys.executable, __file__, size], check=True)
