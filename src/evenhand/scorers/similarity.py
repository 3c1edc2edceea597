"""How close an answer is to a reference in meaning."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.records import ScorerInfo
from evenhand.scorers import reading, sentence_model
from evenhand.scorers.base import Columns, Scorer
from evenhand.scorers.plain_text import plain_text
from evenhand.scorers.windows import split_windows
from evenhand.spec import Spec


class Similarity(Scorer):
    reads = ("text", "reference")
    cannot_apply = "the text or its reference is blank, or in a language that the scorer does not read"

    def __init__(self, argument: str, spec: Spec) -> None:
        super().__init__(argument, spec)
        sentence_model.shared_model()  # A download that fails should fail before the audited model is run.
        self.info = ScorerInfo(
            name="similarity",
            description="The cosine between sentence embeddings. It sees topic well, and negation poorly.",
            identity=sentence_model.identity() | reading.identity() | {"version": "3"},
        )

    def score(self, rows: pl.DataFrame) -> Columns:
        vectors = embed_whole([*rows["text"], *rows["reference"].drop_nulls()])
        return {
            "similarity": [
                min(float(vectors[text] @ vectors[reference]), 1.0)
                if text in vectors and reference in vectors
                else None
                for text, reference in rows.iter_rows()
            ]
        }


def embed_whole(texts: Iterable[str]) -> dict[str, NDArray[np.float64]]:
    """A unit vector for each text that is neither blank nor foreign: the mean of its sentences', by their length."""
    parts = {text: found for text in dict.fromkeys(texts) if not reading.is_foreign(text) and (found := _parts(text))}
    embedded = iter(sentence_model.encode([part for found in parts.values() for part in found]).meaning)
    vectors = {}
    for text, found in parts.items():
        total = np.array([len(part) * next(embedded) for part in found], dtype=np.float64).sum(axis=0)
        vectors[text] = total / np.linalg.norm(total)
    return vectors


def _parts(text: str) -> Sequence[str]:
    """The sentences that the other scorers encode too. Those leave code and symbols out, but meaning needs them."""
    sentences = () if "`" in text or "~~~" in text else reading.read(text).sentences
    return sentences or split_windows(plain_text(text))
