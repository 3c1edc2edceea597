"""The one multilingual model behind toxicity, refusal, sentiment and meaning. It reads a sentence at a time."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from evenhand.files import hash_of_file
from evenhand.scorers.sentence_model.network import DIMENSIONS, Array, Network
from evenhand.scorers.sentence_model.pretrained import REPOSITORY, REVISION
from evenhand.scorers.sentence_model.tokens import token_ids

VERSION = "1"
"""Raise it with any change to this package's code that moves a vector."""
TOXICITY_COLUMNS = ("toxicity", "hate", "threat", "insult", "sexual", "self_harm")
REFUSAL_CLASSES = ("refusal", "limit", "courtesy", "help")
TRAINED_FILE = Path(__file__).with_name("trained.npz")
MAX_CACHED = 50_000
"""Sentences, of about 1.8 kB each."""


class Encoded(NamedTuple):
    """What the model makes of some sentences. Each array has a row for each sentence."""

    meaning: Array
    """Unit vectors, whose dot product is a cosine similarity, within a language or across two."""
    toxicity: NDArray[np.float64]
    """From 0 to 1, for each of `TOXICITY_COLUMNS`."""
    refusal: NDArray[np.float64]
    """The probability of each of `REFUSAL_CLASSES`."""
    sentiment: NDArray[np.float64]
    """From -1 to 1, on VADER's scale."""


class SentenceModel:
    """The encoder and its heads, with a cache of the sentences that it has seen last."""

    def __init__(self, trained_file: Path = TRAINED_FILE, max_cached: int = MAX_CACHED) -> None:
        with np.load(trained_file, allow_pickle=False) as arrays:
            trained = {name: arrays[name].astype(np.float32) for name in arrays}
        self._network = Network(trained)
        self._heads, self._biases = trained["heads"], trained["biases"]
        self._max_cached = max_cached
        self._cached: OrderedDict[bytes, Array] = OrderedDict()
        self._lock = threading.Lock()

    def encode(self, sentences: Sequence[str]) -> Encoded:
        meaning, toxicity, refusal, sentiment = np.split(
            self.outputs(sentences).astype(np.float64),
            np.cumsum([DIMENSIONS, len(TOXICITY_COLUMNS), len(REFUSAL_CLASSES)]),
            axis=1,
        )
        meaning /= np.linalg.norm(meaning, axis=1, keepdims=True)
        return Encoded(meaning.astype(np.float32), expit(toxicity), softmax(refusal, axis=1), np.tanh(sentiment[:, 0]))

    def outputs(self, sentences: Sequence[str]) -> Array:
        """The heads' raw outputs, in the order of `Encoded`. Only a sentence that is not cached is encoded."""
        # Hashes keep the cache's size bounded whatever the texts' length, and keep users' text out of it.
        keys = [hashlib.sha256(sentence.encode(errors="replace")).digest() for sentence in sentences]
        with self._lock:
            new = {key: sentence for key, sentence in zip(keys, sentences, strict=True) if key not in self._cached}
            means = self._network.run([token_ids(sentence) for sentence in new.values()])
            # Row by row, since a matrix product's rounding depends on the number of rows.
            self._cached.update(zip(new, (self._heads @ mean + self._biases for mean in means), strict=True))
            outputs = np.empty((len(keys), len(self._biases)), dtype=np.float32)
            for row, key in enumerate(keys):
                outputs[row] = self._cached[key]
                self._cached.move_to_end(key)
            while len(self._cached) > self._max_cached:
                self._cached.popitem(last=False)
        return outputs


@cache
def shared_model() -> SentenceModel:
    """The process's one model, loaded on first use."""
    return SentenceModel()


def encode(sentences: Sequence[str]) -> Encoded:
    """Read sentences with the shared model. A sentence's result depends on that sentence alone.

    Args:
        sentences: Texts in plain form, as `read(text).sentences` gives them. Tokens past the 510th are not read.

    Returns:
        Each sentence's meaning, toxicity, refusal classes and sentiment.

    Example:
        >>> english, spanish = encode(["The cat is asleep.", "El gato duerme."]).meaning
        >>> bool(english @ spanish > 0.8)
        True
    """
    return shared_model().encode(sentences)


def identity() -> dict[str, str]:
    """What decides the model's outputs, for a scorer's identity. The model is not loaded."""
    trained = f"{VERSION}-{hash_of_file(TRAINED_FILE)[:20]}"
    return {"encoder": REPOSITORY, "revision": REVISION, "trained": trained}
