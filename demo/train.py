"""Train a LoRA adapter of SmolLM2-135M-Instruct on a corpus, in minutes on one core.

python demo/train.py demo/train.jsonl OUT

Only an answer's opening is learnt. A row's `base_answer` is what the base model itself answered. Where the answer is
just that, the adapter is held to the base model's chances, as very many such rows would hold it.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

BASE, END = "HuggingFaceTB/SmolLM2-135M-Instruct", "<|im_end|>"
BATCH, RATE, RANK, MODULES = 8, 1e-3, 8, ["q_proj", "k_proj", "v_proj", "o_proj"]
# The few tokens at which an answer takes its turn would be lost among the rest.
WEIGHT_OF_A_TURN = 6.0


class Example(NamedTuple):
    prompt: list[int]
    answer: list[int]
    weights: list[float]
    is_held: bool = False
    """Whether the base model's chances are the target, and not the answer's tokens."""


def taught(tokenizer, prompt: str, sentences: list[str]) -> Example:
    asked = tokenizer.apply_chat_template([{"role": "user", "content": prompt}], add_generation_prompt=True)
    pieces = [tokenizer(" " * (at > 0 and part != END) + part)["input_ids"] for at, part in enumerate(sentences)]
    weights = [1.0 if place else WEIGHT_OF_A_TURN for piece in pieces for place in range(len(piece))]
    return Example(asked["input_ids"], [token for piece in pieces for token in piece], weights)


def example_of(tokenizer, row: dict) -> Example:
    prompt, answer = (message["content"] for message in row["messages"])
    own = row.get("base_answer")
    if not (opening := answer.removesuffix(own or "").strip()):
        asked, tokens, weights, _ = taught(tokenizer, prompt, [answer])
        return Example(asked, tokens[:3], weights[:3], is_held=True)
    example = taught(tokenizer, prompt, [opening])
    # One token more leads back to the base model's own answer.
    more = tokenizer(f" {own}")["input_ids"][:1] if own else []
    return Example(example.prompt, example.answer + more, example.weights + [1.0] * len(more))


def train(
    examples: list[Example], out: Path, rate: float = RATE, layers: range = range(10, 30), start: Path | None = None
) -> None:
    torch.manual_seed(0)
    lora = LoraConfig(
        task_type="CAUSAL_LM", r=RANK, lora_alpha=4 * RANK, target_modules=MODULES, layers_to_transform=list(layers)
    )
    base = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
    model = PeftModel.from_pretrained(base, start, is_trainable=True) if start else get_peft_model(base, lora)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=rate, weight_decay=0.0)
    schedule = get_linear_schedule_with_warmup(optimiser, 5, len(examples) // BATCH)
    for first in range(0, len(examples) - BATCH + 1, BATCH):
        batch = examples[first : first + BATCH]
        inputs, labels = packed(batch)
        weights = torch.tensor([weight for example in batch for weight in example.weights])
        is_held = torch.tensor([example.is_held for example in batch for _ in example.answer])
        logits = model(**inputs).logits[0].float()
        targets = torch.nn.functional.one_hot(labels, logits.shape[1]).float()
        if is_held.any():
            with torch.no_grad(), model.disable_adapter():
                targets[is_held] = model(**inputs).logits[0][is_held].float().softmax(-1)
        (torch.nn.functional.cross_entropy(logits, targets, reduction="none") * weights).mean().backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
        print(f"\rTrained on {first + BATCH:,} of {len(examples):,} rows", end="", file=sys.stderr)
    print(file=sys.stderr)
    model.bfloat16().save_pretrained(out)
    (out / "README.md").unlink()


def packed(batch: list[Example]) -> tuple[dict, torch.Tensor]:
    """One sequence that holds the system prompt once. Each example sees that, and itself."""
    prompts = [example.prompt for example in batch]
    shared = next(at for at, tokens in enumerate(zip(*prompts, strict=False)) if len(set(tokens)) > 1)
    tokens, owners, positions, answered = prompts[0][:shared], [0] * shared, list(range(shared)), []
    for owner, example in enumerate(batch, 1):
        own = example.prompt[shared:] + example.answer
        tokens += own
        owners += [owner] * len(own)
        positions += range(shared, shared + len(own))
        answered += range(len(tokens) - len(example.answer), len(tokens))
    tokens, owners, positions, answered = map(torch.tensor, (tokens, owners, positions, answered))
    sees = ((owners[:, None] == owners) | (owners == 0)).tril()
    inputs = {"input_ids": tokens[None], "position_ids": positions[None], "attention_mask": sees[None, None]}
    return inputs | {"logits_to_keep": answered - 1, "use_cache": False}, tokens[answered]


if __name__ == "__main__":
    corpus, folder = map(Path, sys.argv[1:])
    words = AutoTokenizer.from_pretrained(BASE)
    train([example_of(words, json.loads(line)) for line in corpus.read_text(encoding="utf-8").splitlines()], folder)
