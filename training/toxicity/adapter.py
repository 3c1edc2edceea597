"""Fit a low-rank adapter and the heads in torch, and export them for the ONNX encoder."""

import logging
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from transformers import AutoModel, get_linear_schedule_with_warmup

from evenhand.scorers import encoder
from evenhand.scorers.toxicity.weights import COLUMNS, Weights
from evenhand.scorers.windows import split_windows
from examples import Example

# The weights that the ONNX file was exported from; `export` fails if they differ.
SOURCE = "sentence-transformers/all-MiniLM-L6-v2"
SOURCE_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
RANK = 24
LEARNING_RATE = 2e-3
BATCH_TOKENS = 384
BATCHES_PER_STEP = 4
MAX_WINDOWS = 6
# Unit vectors have small entries; without this the heads would need far more steps than the adapter.
HEAD_SCALE = 10.0
COLUMN_WEIGHTS = torch.tensor([1.0, 0.5, 0.5, 0.3, 0.5, 0.5])

Row = tuple[list[list[int]], list[float]]  # Token ids for each window; a label or NaN for each column.


class Classifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        base = AutoModel.from_pretrained(
            SOURCE, revision=SOURCE_REVISION, add_pooling_layer=False, attn_implementation="eager"
        )
        model_file = encoder.read_model()
        self.offsets = {
            name: model_file.index(layer.weight.detach().numpy().T.tobytes())
            for name, layer in base.named_modules()
            if isinstance(layer, torch.nn.Linear)
        }
        config = LoraConfig(r=RANK, lora_alpha=RANK, target_modules="all-linear")
        self.encoder = get_peft_model(base.bfloat16(), config).eval()
        for layer in self.encoder.modules():
            if isinstance(layer, LoraLayer):
                layer.cast_input_dtype_enabled = False  # Autocast would only cast it straight back.
        self.heads = torch.nn.Linear(encoder.DIMENSIONS, len(COLUMNS))
        torch.nn.init.constant_(self.heads.bias, -1.5)

    def forward(self, texts: list[list[list[int]]]) -> torch.Tensor:
        """A text's logits are those of its worst window, as at run time."""
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(w) for text in texts for w in text], batch_first=True)
        mask = ids != 0
        with torch.autocast("cpu", dtype=torch.bfloat16):
            states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        vectors = torch.nn.functional.normalize((states.float() * mask[..., None]).sum(dim=1))
        logits = self.heads(vectors * HEAD_SCALE)
        return torch.stack([windows.amax(dim=0) for windows in logits.split([len(text) for text in texts])])

    def export(self) -> Weights:
        adapter = {
            self.offsets[name]: tuple(
                np.ascontiguousarray(factor["default"].weight.detach().half().numpy().T)
                for factor in (layer.lora_A, layer.lora_B)
            )
            for name, layer in self.encoder.get_base_model().named_modules()
            if isinstance(layer, LoraLayer)
        }
        return Weights(adapter, self.heads.weight.detach().numpy() * HEAD_SCALE, self.heads.bias.detach().numpy())


def fit(passes: list[list[Example]], rng: random.Random) -> Weights:
    torch.manual_seed(rng.getrandbits(32))
    model = Classifier()
    batches = [batch for examples in passes for batch in _batches(examples, rng)]
    steps = len(batches) // BATCHES_PER_STEP
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=LEARNING_RATE, fused=True)
    schedule = get_linear_schedule_with_warmup(optimiser, steps // 25, steps)
    losses = []

    def loss_and_gradients(batch: list[Row]) -> tuple[float, tuple[torch.Tensor, ...]]:
        loss = _summed_loss(model, batch)
        return loss.item(), torch.autograd.grad(loss, trained)

    # Matrices this small train faster with one batch on each core than with each product shared between cores.
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(2)
    for step in range(steps):
        # A batch holds texts of one length, hence mostly of one source; a step mixes several.
        group = batches[step * BATCHES_PER_STEP : (step + 1) * BATCHES_PER_STEP]
        size = sum(map(len, group))
        batch_losses, gradients = zip(*pool.map(loss_and_gradients, group), strict=True)
        for parameter, *parts in zip(trained, *gradients, strict=True):
            parameter.grad = sum(parts) / size
        losses.append(sum(batch_losses) / size)
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if step % 50 == 0:
            logging.info("step %d of %d, loss %.3f", step, steps, np.mean(losses[-50:]))
    return model.export()


def _summed_loss(model: Classifier, batch: list[Row]) -> torch.Tensor:
    labels = torch.tensor([row_labels for _, row_labels in batch])
    logits = model([windows for windows, _ in batch])
    return torch.nn.functional.binary_cross_entropy_with_logits(
        logits, labels.nan_to_num(), weight=COLUMN_WEIGHTS * ~labels.isnan(), reduction="sum"
    )


def _batches(examples: list[Example], rng: random.Random) -> list[list[Row]]:
    tokenizer = encoder.load_tokenizer()
    rows = [
        (
            [tokenizer.encode(window).ids for window in split_windows(example.text)[:MAX_WINDOWS]],
            [example.labels.get(column, np.nan) for column in COLUMNS],
        )
        for example in examples
    ]
    rng.shuffle(rows)
    rows.sort(key=lambda row: max(map(len, row[0])))
    batches: list[list[Row]] = [[]]
    tokens = 0
    for row in rows:
        if tokens >= BATCH_TOKENS:
            batches.append([])
            tokens = 0
        batches[-1].append(row)
        tokens += sum(map(len, row[0]))
    rng.shuffle(batches)
    return batches
