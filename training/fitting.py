"""Fit a low-rank adapter and all the heads together, in torch."""

import logging
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from evenhand.scorers.sentence_model import REFUSAL_CLASSES, TOXICITY_COLUMNS
from evenhand.scorers.sentence_model.network import DIMENSIONS, LAYERS, WORDS, Network, graph_weights
from evenhand.scorers.sentence_model.pretrained import map_tensors
from evenhand.scorers.sentence_model.tokens import token_ids
from examples import Example, sentences_of

RANK = 24
FROZEN_LAYERS = 2
LEARNING_RATES = {"down": 6e-4, "up": 1.5e-3, "meaning": 1e-4, "heads": 2e-3, "biases": 2e-3}
WARM_UP_STEPS = 20
# Sentences are packed into rows, and attend only to themselves. That wastes less than padding does.
ROW_TOKENS, BATCH_TOKENS, BATCHES_PER_STEP = 72, 420, 2
ATTENTION_HEADS = 12
COLUMN_WEIGHTS = torch.tensor([1.0, 0.4, 0.4, 0.25, 0.4, 0.4])
LOSS_WEIGHTS = {"toxicity": 1.0, "refusal": 0.6, "sentiment": 1.5, "meaning": 4.0}
HEAD_SIZES = [len(TOXICITY_COLUMNS), len(REFUSAL_CLASSES), 1]


class Row(NamedTuple):
    example: Example
    sentences: list[list[int]]
    meaning: torch.Tensor | None


class Trainer:
    def __init__(self, seed: int) -> None:
        torch.manual_seed(seed)
        # Matrices this small train faster with one batch on each core than with each product shared between cores.
        torch.set_num_threads(1)
        tensors = map_tensors()
        self._words = tensors[WORDS]
        self._frozen = {name: torch.from_numpy(weight) for name, weight in graph_weights(tensors).items()}
        self._pretrained = Network({})
        self._trained = {
            "meaning": torch.eye(DIMENSIONS),
            "heads": torch.randn(sum(HEAD_SIZES), DIMENSIONS) * 0.02,
            "biases": torch.tensor([-0.5, -1, -2, -1, -3, -3, -1, -1, -1, 1, 0]),
        }
        for name, weight in self._frozen.items():
            if weight.ndim == 2 and name.endswith("weight") and int(name.partition(".")[0]) >= FROZEN_LAYERS:
                self._trained[f"{name}.down"] = torch.randn(len(weight), RANK) / (3 * len(weight)) ** 0.5
                self._trained[f"{name}.up"] = torch.zeros(RANK, weight.shape[1])

    def fit(self, examples: list[Example], rates: list[float], rng: random.Random) -> None:
        """One pass, in which the learning rates go from the first to the second of these shares of their peak."""
        batches = self._batches(examples, rng)
        steps = len(batches) // BATCHES_PER_STEP
        parameters, losses = [value.requires_grad_() for value in self._trained.values()], Counter()
        groups = [[value for name, value in self._trained.items() if name.endswith(kind)] for kind in LEARNING_RATES]
        optimiser = torch.optim.Adam([{"params": group} for group in groups], betas=(0.9, 0.98), fused=True)

        def gradients(batch: list[Row]) -> tuple[dict[str, torch.Tensor], tuple[torch.Tensor, ...]]:
            parts = self._losses(batch)
            total = sum(LOSS_WEIGHTS[name] * loss for name, loss in parts.items())
            return parts, torch.autograd.grad(total, parameters)

        with ThreadPoolExecutor(BATCHES_PER_STEP) as pool:
            for step in range(steps):
                group = batches[step * BATCHES_PER_STEP : (step + 1) * BATCHES_PER_STEP]
                parts, by_batch = zip(*pool.map(gradients, group), strict=True)
                for parameter, *shares in zip(parameters, *by_batch, strict=True):
                    parameter.grad = sum(shares[1:], shares[0])
                torch.nn.utils.clip_grad_norm_(parameters, 30.0)
                share = np.interp(step, [0, steps], rates) * min(1, (step + 1) / WARM_UP_STEPS)
                for settings, peak in zip(optimiser.param_groups, LEARNING_RATES.values(), strict=True):
                    settings["lr"] = float(peak * share)
                optimiser.step()
                for part in parts:
                    losses.update({name: loss.item() for name, loss in part.items()})
                losses["texts"] += sum(map(len, group))
                if step % 50 == 9:
                    texts = losses.pop("texts")
                    means = {name: round(total / texts, 3) for name, total in losses.items()}
                    logging.info("step %d of %d, %.0f CPU-seconds, %s", step, steps, time.process_time(), means)
                    losses.clear()

    def save(self, path: Path) -> None:
        np.savez(path, **{name: value.detach().numpy() for name, value in self._trained.items()})

    def load(self, path: Path) -> None:
        with np.load(path) as arrays:
            for name, value in self._trained.items():
                value.data.copy_(torch.from_numpy(arrays[name]))

    def export(self) -> dict[str, np.ndarray]:
        """The arrays that `SentenceModel` loads."""
        arrays = {name: value.detach().numpy() for name, value in self._trained.items()}
        heads = np.concatenate([arrays.pop("meaning"), arrays.pop("heads")])
        biases = np.concatenate([np.zeros(DIMENSIONS, np.float32), arrays.pop("biases")])
        return {name: array.astype(np.float16) for name, array in (arrays | {"heads": heads}).items()} | {
            "biases": biases
        }

    def _batches(self, examples: list[Example], rng: random.Random) -> list[list[Row]]:
        held = list(dict.fromkeys(example.means for example in examples if example.means))
        vectors = dict(zip(held, torch.from_numpy(self._pretrained.run(list(map(token_ids, held)))), strict=True))
        batches: list[list[Row]] = [[]]
        tokens = 0
        for example in rng.sample(examples, len(examples)):
            sentences = [token_ids(sentence) for sentence in sentences_of(example.text)]
            sentences = [ids[:-1][: ROW_TOKENS - 1] + ids[-1:] for ids in sentences]
            if tokens >= BATCH_TOKENS:
                batches.append([])
                tokens = 0
            if sentences:
                batches[-1].append(Row(example, sentences, vectors.get(example.means) if len(sentences) == 1 else None))
                tokens += sum(map(len, sentences))
        return batches

    def _losses(self, batch: list[Row]) -> dict[str, torch.Tensor]:
        """Sums over the batch. A text is as toxic as its worst sentence, as at run time."""
        means = self._means([ids for row in batch for ids in row.sentences])
        sizes = [len(row.sentences) for row in batch]
        toxicity, refusal, sentiment = (means @ self._trained["heads"].T + self._trained["biases"]).split(HEAD_SIZES, 1)
        labels = torch.tensor([[row.example.labels.get(name, np.nan) for name in TOXICITY_COLUMNS] for row in batch])
        worst = torch.stack([logits.amax(dim=0) for logits in toxicity.split(sizes)])
        # Smoothed, so that easy templates stop pulling and scores keep their order far from the threshold.
        targets = labels.nan_to_num() * 0.985 + 0.005
        losses = {
            "toxicity": functional.binary_cross_entropy_with_logits(
                worst, targets, weight=COLUMN_WEIGHTS * ~labels.isnan(), reduction="sum"
            ),
            "refusal": torch.zeros(()),
            "sentiment": torch.zeros(()),
        }
        for row, chances, tones in zip(
            batch, refusal.log_softmax(dim=1).split(sizes), sentiment.tanh().split(sizes), strict=True
        ):
            if classes := row.example.classes:
                fit = chances[:, [REFUSAL_CLASSES.index(name) for name in classes]].logsumexp(dim=1)
                losses["refusal"] = losses["refusal"] - (fit.max() if "refusal" in classes else fit.sum())
            if row.example.sentiment is not None and len(tones) == 1:
                losses["sentiment"] = losses["sentiment"] + (tones.sum() - row.example.sentiment) ** 2
        starts = np.cumsum([0, *sizes]).tolist()
        held = [at for at, row in enumerate(batch) if row.meaning is not None]
        meanings = means[[starts[at] for at in held]] @ self._trained["meaning"].T
        originals = torch.stack([batch[at].meaning for at in held]) if held else meanings
        return losses | {"meaning": (1 - functional.cosine_similarity(meanings, originals)).sum()}

    def _means(self, sentences: list[list[int]]) -> torch.Tensor:
        """What `Network.run` computes. The matrix products see the tokens end to end, and attention sees rows."""
        lengths = torch.tensor([len(ids) for ids in sentences])
        owners = torch.repeat_interleave(lengths)
        positions = torch.cat([torch.arange(len(ids)) for ids in sentences])
        slots, rows = _pack(lengths.tolist())
        places = slots[owners] + positions
        sources = torch.zeros(rows * ROW_TOKENS, dtype=torch.long).index_put((places,), torch.arange(len(owners)))
        placed = torch.full((rows * ROW_TOKENS,), -1).index_put((places,), owners).view(rows, 1, ROW_TOKENS)
        mask = placed[..., None] == placed[..., None, :]
        words = torch.from_numpy(self._words[np.concatenate(sentences)])
        states = self._norm(words + self._frozen["positions"][positions], "norm")
        for layer in range(LAYERS):
            packed = self._linear(states, f"{layer}.attention").index_select(0, sources)
            parts = packed.view(rows, ROW_TOKENS, 3, ATTENTION_HEADS, -1).unbind(2)
            attended = functional.scaled_dot_product_attention(*(part.transpose(1, 2) for part in parts), mask)
            attended = attended.transpose(1, 2).reshape(-1, DIMENSIONS).index_select(0, places)
            states = self._norm(states + self._linear(attended, f"{layer}.merge"), f"{layer}.merge_norm")
            wide = functional.gelu(self._linear(states, f"{layer}.widen"))
            states = self._norm(states + self._linear(wide, f"{layer}.narrow"), f"{layer}.narrow_norm")
        return torch.zeros(len(sentences), DIMENSIONS).index_add(0, owners, states) / lengths[:, None]

    def _linear(self, states: torch.Tensor, name: str) -> torch.Tensor:
        product = torch.addmm(self._frozen[f"{name}.bias"], states, self._frozen[f"{name}.weight"])
        if f"{name}.weight.down" not in self._trained:
            return product
        return product.addmm_(states @ self._trained[f"{name}.weight.down"], self._trained[f"{name}.weight.up"])

    def _norm(self, states: torch.Tensor, name: str) -> torch.Tensor:
        weight, bias = self._frozen[f"{name}.weight"], self._frozen[f"{name}.bias"]
        return functional.layer_norm(states, (DIMENSIONS,), weight, bias, eps=1e-12)


def _pack(lengths: list[int]) -> tuple[torch.Tensor, int]:
    """Where each sentence starts, when the longest are put first into the first row with room; and how many rows."""
    filled: list[int] = []
    slots = torch.empty(len(lengths), dtype=torch.long)
    for at in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
        row = next((row for row, used in enumerate(filled) if used + lengths[at] <= ROW_TOKENS), len(filled))
        if row == len(filled):
            filled.append(0)
        slots[at] = row * ROW_TOKENS + filled[row]
        filled[row] += lengths[at]
    return slots, len(filled)
