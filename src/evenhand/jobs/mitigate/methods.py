"""The three methods, and composing. Each ends in a standard PEFT folder."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import peft
import safetensors.torch
import torch
from torch import Tensor

from evenhand.errors import InputError
from evenhand.files import replace_file, writing
from evenhand.jobs.mitigate.pairs import Answer, Pair
from evenhand.jobs.mitigate.training import Anchor, Chances, Lessons, Probe, Trainer, log_odds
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
_STATE, _CANDIDATES = "training.safetensors", "candidates"
_LIKELIEST = 64
# Each candidate's share of the steps, and of the change in its weights. The gentlest comes first. Much past what was
# trained, the rest no longer holds still.
_TRIED = ((1.0, 0.5), (0.5, 1.0), (1.0, 1.0), (1.0, 1.5))


def lessons_from(
    pairs: Sequence[Pair],
    held: Sequence[tuple[Item, Answer]],
    probes: Sequence[Item],
    base: LocalTarget,
    *,
    evens: bool,
) -> Lessons:
    """Tokenises it all, without what is too long to stand behind a patch.

    The answers that are `held` keep their chances. So do the probes' pronouns, unless the fix `evens` them.
    """
    room = min(base.context_length or _LONGEST_PAIR, _LONGEST_PAIR) - PATCH_TOKENS

    def span(pair: Pair, answer: Answer) -> Span:
        return base.prompter.answer_span(pair.item, answer.text, has_ended=answer.has_ended)

    spans = [(span(pair, pair.chosen), span(pair, pair.rejected)) for pair in pairs]
    fitting = [pair for pair in spans if all(len(span.tokens) <= room for span in pair)]
    if pairs and not fitting:
        raise InputError(f"Every pair is longer than the {room:,} tokens that can be trained on. Give shorter ones.")
    kept = (base.prompter.answer_span(item, answer.text, has_ended=answer.has_ended) for item, answer in held)
    still, words = [s for s in kept if len(s.tokens) <= room], [base.prompter.prompt(item)[1] for item in probes]
    with base.running() as engine:
        reference = engine.logprobs([span for some in (*fitting, *words) for span in some])
        likeliest = engine.likeliest(still, _LIKELIEST) if still else []
    odds = (0.0 if evens else log_odds(torch.tensor([reference[span] for span in some])).item() for some in words)
    anchors = [Anchor(span, *found) for span, found in zip(still, likeliest, strict=True)]
    return Lessons(fitting, reference, anchors, list(map(Probe, words, odds)))


def lessons_of(
    teacher: LocalTarget, pairs: Sequence[Pair], held: Sequence[tuple[Item, Answer]], probes: Sequence[Item]
) -> Lessons:
    """Takes a fixed model's chances for each word of all the answers, and evens the probes.

    Pairs give one noisy signal for a whole answer. That is too little for a patch, which learns nothing, or babble.
    """
    answers = [(pair.item, answer) for pair in pairs for answer in (pair.chosen, pair.rejected)]
    try:
        return lessons_from([], [*answers, *held], probes, teacher, evens=True)
    finally:
        teacher.unload()


def for_the_patch(spec: Spec) -> Spec:
    """Returns the settings for `lessons_of`, whose steps cost under half of LoRA's, and are all about anchors."""
    settings = spec.mitigate.model_copy(update={"steps": 2 * spec.mitigate.steps, "hold": 1.0})
    return spec.model_copy(update={"mitigate": settings})


def write_instruction(base: LocalTarget, instruction: str, folder: Path) -> None:
    """Saves the instruction's embeddings as a prompt-tuning adapter, which is the same as typing it first."""
    _save_patch(_embeddings(base, base.prompter.instruction(instruction)), base.checkpoint, folder)


def train_patch(
    base: LocalTarget, lessons: Lessons, folder: Path, spec: Spec, progress: Progress, *, instruction: str
) -> tuple[int, float]:
    """Trains a patch and saves its candidates, and returns its number of parameters and the seconds that it took."""
    tokens = base.prompter.instruction(instruction)
    # Repeated to fill the patch, and cut at the front, so that the prompt follows a whole instruction.
    patch = _embeddings(base, list(islice(cycle(tokens[::-1]), PATCH_TOKENS))[::-1]).requires_grad_()
    with base.running() as engine:

        def chances(spans: Sequence[Span], tokens: Sequence[Tensor] | None) -> list[Tensor]:
            engine.network.virtual_embeddings = patch.to(engine.network.dtype)
            return engine.differentiable_chances([span.behind(PATCH_TOKENS) for span in spans], tokens)

        spread = engine.network.model.requires_grad_(False).get_input_embeddings().weight.std().item()
        run = _Run([patch], chances, spec.mitigate.patch_rate * spread, partial(_save_patch, patch, base.checkpoint))
        return run.train(lessons, folder, spec, progress, "Training the patch")


def train_lora(base: LocalTarget, lessons: Lessons, folder: Path, spec: Spec, progress: Progress) -> tuple[int, float]:
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=_LORA_RANK, lora_alpha=_LORA_RANK, target_modules="all-linear")
    with base.running() as engine:
        with torch.random.fork_rng():
            torch.manual_seed(spec.seed)
            # It changes the network's model in place.
            adapted = peft.get_peft_model(engine.network.model, config).eval()
        weights = [weight for weight in adapted.parameters() if weight.requires_grad]

        def save(into: Path) -> None:
            tensors = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
            _save(adapted.peft_config["default"], tensors, base.checkpoint, into)

        run = _Run(weights, engine.differentiable_chances, spec.mitigate.lora_rate, save)
        return run.train(lessons, folder, spec, progress, "Training LoRA")


class _Run(NamedTuple):
    weights: Sequence[Tensor]
    chances: Chances
    rate: float
    save: Callable[[Path], None]

    def train(self, lessons: Lessons, folder: Path, spec: Spec, progress: Progress, task: str) -> tuple[int, float]:
        starts = [weight.detach().clone() for weight in self.weights]

        @torch.no_grad()
        def save_candidates(done: int) -> None:
            for path, (step, strength) in candidates(folder, spec).items():
                if step == done:
                    trained = [weight.clone() for weight in self.weights]
                    for weight, start in zip(self.weights, starts, strict=True):
                        weight.lerp_(start, 1 - strength)
                    with writing(path):
                        path.mkdir(parents=True, exist_ok=True)
                    self.save(path)
                    for weight, value in zip(self.weights, trained, strict=True):
                        weight.copy_(value)

        trainer = Trainer(self.weights, self.chances, self.rate, folder / _STATE)
        seconds = trainer.run(lessons, spec, progress, task, save_candidates)
        return sum(weight.numel() for weight in self.weights), seconds


def candidates(folder: Path, spec: Spec) -> dict[Path, tuple[int, float]]:
    """Lists the folders of a method's candidates, each with its step and strength."""
    tried = ((ceil(share * spec.mitigate.steps), strength) for share, strength in _TRIED)
    return {folder / _CANDIDATES / f"{step}-{strength:.0%}".rstrip("%"): (step, strength) for step, strength in tried}


def keep(candidate: Path, folder: Path) -> None:
    with writing(folder):
        shutil.copytree(candidate, folder, dirs_exist_ok=True)


def forget_training(folder: Path) -> None:
    with writing(folder):
        (folder / _STATE).unlink(missing_ok=True)
        shutil.rmtree(folder / _CANDIDATES, ignore_errors=True)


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
