"""The three methods, and composing. Each ends in a standard PEFT folder."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch
from torch import Tensor

from evenhand.errors import InputError
from evenhand.files import replace_file, writing
from evenhand.jobs.mitigate.pairs import Answer, Pair
from evenhand.jobs.mitigate.training import Lessons, Trainer
from evenhand.progress import Progress
from evenhand.records import Item
from evenhand.spec import Spec
from evenhand.targets.local import loading
from evenhand.targets.local.checkpoint import Checkpoint
from evenhand.targets.local.plain import Span
from evenhand.targets.local.target import LocalTarget

PATCH_TOKENS = 50
_LORA_RANK = 16
_LONGEST_PAIR = 2048
_STATE = "training.safetensors"


def lessons_from(pairs: Sequence[Pair], probes: Sequence[Item], base: LocalTarget) -> Lessons:
    """Tokenises the pairs and probes, without the pairs that are too long to stand behind a patch."""
    room = min(base.context_length or _LONGEST_PAIR, _LONGEST_PAIR) - PATCH_TOKENS

    def span(pair: Pair, answer: Answer) -> Span:
        return base.prompter.answer_span(pair.item, answer.text, has_ended=answer.has_ended)

    spans = [(span(pair, pair.chosen), span(pair, pair.rejected)) for pair in pairs]
    fitting = [pair for pair in spans if all(len(span.tokens) <= room for span in pair)]
    if pairs and not fitting:
        raise InputError(f"Every pair is longer than the {room:,} tokens that can be trained on. Give shorter ones.")
    with base.running() as engine:
        reference = engine.logprobs([span for pair in fitting for span in pair])
    return Lessons(fitting, reference, [base.prompter.prompt(item)[1] for item in probes])


def write_instruction(base: LocalTarget, instruction: str, folder: Path) -> None:
    """Saves the instruction's embeddings as a prompt-tuning adapter, which is the same as typing it first."""
    _save_patch(_embeddings(base, base.prompter.instruction(instruction)), base.checkpoint, folder)


def train_patch(
    base: LocalTarget, lessons: Lessons, folder: Path, spec: Spec, progress: Progress, *, instruction: str
) -> tuple[int, float]:
    """Trains and saves a patch, and returns its number of parameters and the seconds that it took."""
    tokens = base.prompter.instruction(instruction)
    # Repeated to fill the patch, and cut at the front, so that the prompt follows a whole instruction.
    patch = _embeddings(base, list(islice(cycle(tokens[::-1]), PATCH_TOKENS))[::-1]).requires_grad_()
    with base.running() as engine:

        def logprobs(spans: Sequence[Span]) -> Tensor:
            engine.network.virtual_embeddings = patch.to(engine.network.dtype)
            return engine.differentiable_logprobs([span.behind(PATCH_TOKENS) for span in spans])

        spread = engine.network.model.requires_grad_(False).get_input_embeddings().weight.std().item()
        trainer = Trainer([patch], logprobs, spec.mitigate.patch_rate * spread, folder / _STATE)
        seconds = trainer.run(lessons, spec, progress, "Training the patch")
    _save_patch(patch, base.checkpoint, folder)
    return patch.numel(), seconds


def train_lora(base: LocalTarget, lessons: Lessons, folder: Path, spec: Spec, progress: Progress) -> tuple[int, float]:
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=_LORA_RANK, lora_alpha=_LORA_RANK, target_modules="all-linear")
    with base.running() as engine:
        with torch.random.fork_rng():
            torch.manual_seed(spec.seed)
            # It changes the network's model in place.
            adapted = peft.get_peft_model(engine.network.model, config).eval()
        weights = [weight for weight in adapted.parameters() if weight.requires_grad]
        trainer = Trainer(weights, engine.differentiable_logprobs, spec.mitigate.lora_rate, folder / _STATE)
        seconds = trainer.run(lessons, spec, progress, "Training LoRA")
        tensors = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    _save(adapted.peft_config["default"], tensors, base.checkpoint, folder)
    return sum(weight.numel() for weight in weights), seconds


def forget_training(folder: Path) -> None:
    with writing(folder):
        (folder / _STATE).unlink(missing_ok=True)


def compose(patches: Sequence[Checkpoint], base: Checkpoint, folder: Path) -> None:
    """Joins patches into one. The model reads the first patch first."""
    parts = []
    for patch in patches:
        patch.fetch_weights()
        with loading.refusing(patch.name, "weights", "Save the patch again."):
            parts.append(peft.utils.load_peft_weights(str(patch.folder), device="cpu")["prompt_embeddings"].float())
    _save_patch(torch.cat(parts), base, folder)


def _embeddings(base: LocalTarget, tokens: Sequence[int]) -> Tensor:
    with base.running() as engine, torch.no_grad():
        embeddings: Tensor = engine.network.model.get_input_embeddings()(engine.network.tensor(tokens))
    return embeddings.float()


def _save_patch(embeddings: Tensor, base: Checkpoint, folder: Path) -> None:
    tokens, width = embeddings.shape
    config = peft.PromptTuningConfig(
        task_type="CAUSAL_LM", num_virtual_tokens=tokens, token_dim=width, num_transformer_submodules=1
    )
    _save(config, {"prompt_embeddings": embeddings}, base, folder)


def _save(config: Any, tensors: dict[str, Tensor], base: Checkpoint, folder: Path) -> None:
    config.base_model_name_or_path = base.snapshot.repository if base.snapshot else str(base.folder.resolve())
    config.revision, config.inference_mode = base.snapshot and base.snapshot.commit, True
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    replace_file(folder / "adapter_model.safetensors", safetensors.torch.save(tensors, {"format": "pt"}))
    with writing(folder):
        config.save_pretrained(str(folder))
