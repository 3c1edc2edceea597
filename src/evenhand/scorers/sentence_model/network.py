"""The adapted encoder, run in fp32 by ONNX Runtime."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evenhand.scorers.sentence_model import pretrained

Array = NDArray[np.float32]

DIMENSIONS, LAYERS = 384, 12
GRAPH_FILE = Path(__file__).with_name("graph.onnx")
"""The encoder's layers without their weights, as training/graph.py writes them."""
WORDS = "embeddings.word_embeddings.weight"
_PARTS = {
    "attention": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "merge": ("attention.output.dense",),
    "merge_norm": ("attention.output.LayerNorm",),
    "widen": ("intermediate.dense",),
    "narrow": ("output.dense",),
    "narrow_norm": ("output.LayerNorm",),
}
_BATCH_TOKENS = 512


class Network:
    """The pretrained encoder, plus the product of `NAME.down` and `NAME.up` for each matrix that `adapter` has."""

    def __init__(self, adapter: Mapping[str, Array]) -> None:
        import onnxruntime  # Here, so that a job which scores nothing does not load it.

        tensors = pretrained.map_tensors()
        self._words = tensors[WORDS]
        weights = graph_weights(tensors)
        for name in weights:
            if f"{name}.down" in adapter:
                weights[name] += adapter[f"{name}.down"] @ adapter[f"{name}.up"]
        options = onnxruntime.SessionOptions()
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(weight) for weight in weights.values()]
        options.add_external_initializers(list(weights), values)
        # Each thread takes whole batches. Threads that share one so small spend much of their time waiting.
        options.intra_op_num_threads = 1
        threads = os.environ.get("OMP_NUM_THREADS", "")
        self._threads = (int(threads) if threads.isdecimal() else 0) or os.cpu_count()
        self._session = onnxruntime.InferenceSession(GRAPH_FILE, options, providers=["CPUExecutionProvider"])

    def run(self, sentences: Sequence[Sequence[int]]) -> Array:
        """The mean of the last layer's states, for each sentence's token ids."""
        # A batch holds sentences of one length. With no padding, a vector cannot depend on its neighbours.
        rows_by_length: defaultdict[int, list[int]] = defaultdict(list)
        for row, ids in enumerate(sentences):
            rows_by_length[len(ids)].append(row)
        batches: list[list[int]] = []
        for length, rows in rows_by_length.items():
            size = _BATCH_TOKENS // length
            batches += [rows[start : start + size] for start in range(0, len(rows), size)]
        means = np.empty((len(sentences), DIMENSIONS), dtype=np.float32)

        def run_batch(batch: list[int]) -> None:
            words = self._words[np.array([sentences[row] for row in batch])]
            means[batch] = self._session.run(None, {"words": words})[0]

        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(run_batch, batches))
        return means


def graph_weights(tensors: Mapping[str, Array]) -> dict[str, Array]:
    """Copies of the pretrained weights, but for the word vectors, in the names and shapes that the graph uses."""
    weights = {
        "positions": tensors["embeddings.position_embeddings.weight"]
        + tensors["embeddings.token_type_embeddings.weight"][0]
    }
    for kind in ("weight", "bias"):
        weights[f"norm.{kind}"] = tensors[f"embeddings.LayerNorm.{kind}"].copy()
        for layer in range(LAYERS):
            for name, parts in _PARTS.items():
                joined = np.concatenate([tensors[f"encoder.layer.{layer}.{part}.{kind}"] for part in parts])
                weights[f"{layer}.{name}.{kind}"] = np.ascontiguousarray(joined.T)
    return weights
