"""The built-in scorer's trained numbers, and the file that holds them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

COLUMNS = ("toxicity", "hate", "threat", "insult", "sexual", "self_harm")
WEIGHTS_FILE = Path(__file__).with_name("heads.npz")


@dataclass(frozen=True)
class Weights:
    """A low-rank adapter for the encoder, and one linear head for each of `COLUMNS`."""

    # Byte offset of a matrix in the encoder's file -> two factors, whose product is added to that matrix.
    adapter: dict[int, tuple[NDArray[np.float16], NDArray[np.float16]]]
    heads: NDArray[np.float32]
    biases: NDArray[np.float32]

    @classmethod
    def load(cls, path: Path = WEIGHTS_FILE) -> Self:
        with np.load(path, allow_pickle=False) as arrays:
            adapter = {int(at): (arrays[f"down_{at}"], arrays[f"up_{at}"]) for at in arrays["offsets"]}
            return cls(adapter, arrays["heads"], arrays["biases"])

    def save(self, path: Path) -> None:
        arrays: dict[str, NDArray[np.generic]] = {"offsets": np.array(list(self.adapter))}
        for at, (down, up) in self.adapter.items():
            arrays |= {f"down_{at}": down, f"up_{at}": up}
        np.savez_compressed(path, allow_pickle=False, heads=self.heads, biases=self.biases, **arrays)

    def encoder_updates(self) -> dict[int, NDArray[np.float32]]:
        return {at: down.astype(np.float32) @ up.astype(np.float32) for at, (down, up) in self.adapter.items()}

    def logits(self, vectors: NDArray[np.float32]) -> NDArray[np.float64]:
        # Not a matrix product, whose rounding depends on the number of rows.
        sums = [(vectors.astype(np.float64) * head).sum(axis=1) for head in self.heads]
        return np.asarray(np.stack(sums, axis=1) + self.biases, dtype=np.float64)
