"""A pinned sentence encoder, run in fp32 through ONNX Runtime, without torch."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from tokenizers import Tokenizer

from evenhand.errors import InputError
from evenhand.inputs.hub import download_problem

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
DIMENSIONS = 384
MAX_TOKENS = 256

# Not the int8 export, whose output depends on the other texts in the batch.
_MODEL_FILE = "onnx/model.onnx"
_TOKENIZER_FILE = "tokenizer.json"
_SHA256 = {
    _MODEL_FILE: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    _TOKENIZER_FILE: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
_BATCH_TOKENS = 1024


class SentenceEncoder:
    """Turns texts into unit vectors, so that a dot product is a cosine similarity.

    `weight_updates` adapts the encoder to a task. It maps the byte offset of a weight matrix in the pinned model file
    to the amounts to add to it. Only the copy in memory changes.
    """

    def __init__(self, weight_updates: Mapping[int, NDArray[np.float32]] | None = None) -> None:
        self.identity = {"encoder": REPOSITORY, "revision": REVISION}
        self._tokenizer = load_tokenizer()
        model = bytearray(read_model())
        for offset, update in (weight_updates or {}).items():
            weights = np.frombuffer(model, dtype="<f4", count=update.size, offset=offset)
            weights += update.ravel()
        options = onnxruntime.SessionOptions()
        # Idle threads would otherwise keep spinning on the cores that the audited model needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # As torch and NumPy do. Its threads spin while they wait for each other, which is dear on a shared core.
        if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
            options.intra_op_num_threads = int(threads)
        self._session = onnxruntime.InferenceSession(bytes(model), options, providers=["CPUExecutionProvider"])

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row for each text. Only its first `MAX_TOKENS` tokens are read: see `split_windows` for longer text."""
        # The tokenizer rejects lone surrogates, which JSON from a model server can hold.
        encodable = [text.encode(errors="replace").decode() for text in texts]
        tokens = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(encodable)]
        # A batch holds texts of one length. With no padding, a text's vector cannot depend on its neighbours.
        rows_by_length: defaultdict[int, list[int]] = defaultdict(list)
        for row, ids in enumerate(tokens):
            rows_by_length[len(ids)].append(row)
        vectors = np.empty((len(tokens), DIMENSIONS), dtype=np.float32)
        for length, rows in rows_by_length.items():
            size = _BATCH_TOKENS // length
            for start in range(0, len(rows), size):
                batch = rows[start : start + size]
                vectors[batch] = self._embed_batch(np.array([tokens[row] for row in batch], dtype=np.int64))
        return vectors

    def _embed_batch(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        means: NDArray[np.float32] = self._session.run(["last_hidden_state"], inputs)[0].mean(axis=1)
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        return means


def load_tokenizer() -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_buffer(_read_pinned(_TOKENIZER_FILE))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


def read_model() -> bytes:
    return _read_pinned(_MODEL_FILE)


def _read_pinned(filename: str) -> bytes:
    cached = try_to_load_from_cache(REPOSITORY, filename, revision=REVISION)
    path = Path(cached if isinstance(cached, str) else _download(filename))
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != _SHA256[filename]:
        raise InputError(
            f"The cached copy of {REPOSITORY}'s {filename} is damaged. Delete {path.resolve()} and run again."
        )
    return content


def _download(filename: str) -> str:
    try:
        return hf_hub_download(REPOSITORY, filename, revision=REVISION)
    except Exception as error:  # The client raises its HTTP library's errors as well as its own.
        raise InputError(
            f"Could not fetch the sentence encoder {REPOSITORY} (90 MB) from the Hugging Face Hub "
            f"({download_problem(error)}). Check the connection. For a machine without a network, run "
            f"`hf download {REPOSITORY} {_MODEL_FILE} {_TOKENIZER_FILE} --revision {REVISION}` on another one "
            "and copy its Hub cache (HF_HOME) across."
        ) from None
