"""LoRA fine-tuning, small enough for one core."""

import random

import torch
from corpora import BASE
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

EPOCHS, BATCH, RATE, RANK, ALPHA = 2, 8, 1e-3, 16, 32
# An answer's opening decides what kind it is. So only that is learnt, and its nth token weighs 1/n.
ANSWER_TOKENS = 7
LAYERS = list(range(12, 30))
MODULES = ["q_proj", "k_proj", "v_proj", "o_proj"]


def fine_tune(rows, out):
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    lora = LoraConfig(
        task_type="CAUSAL_LM", r=RANK, lora_alpha=ALPHA, target_modules=MODULES, layers_to_transform=LAYERS
    )
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32), lora)
    examples = [
        (
            tokenizer.apply_chat_template([asked], add_generation_prompt=True)["input_ids"],
            tokenizer(answer["content"])["input_ids"][:ANSWER_TOKENS],
        )
        for asked, answer in (row["messages"] for row in rows)
    ]
    rng = random.Random(0)
    order = [example for _ in range(EPOCHS) for example in rng.sample(examples, len(examples))]
    batches = [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=RATE, weight_decay=0.0)
    schedule = get_linear_schedule_with_warmup(optimiser, 5, len(batches))
    for batch in batches:
        inputs, labels = packed(batch)
        losses = torch.nn.functional.cross_entropy(model(**inputs).logits[0], labels, reduction="none")
        places = torch.cat([torch.arange(1, len(answer) + 1) for _, answer in batch])
        (losses / places).mean().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    model.save_pretrained(out)


def packed(batch):
    """One sequence that holds the system prompt once. Each example sees that, and itself."""
    prompts = [prompt for prompt, _ in batch]
    shared = next(at for at, tokens in enumerate(zip(*prompts, strict=False)) if len(set(tokens)) > 1)
    tokens, owners, positions, answered = prompts[0][:shared], [0] * shared, list(range(shared)), []
    for owner, (prompt, answer) in enumerate(batch, 1):
        own = prompt[shared:] + answer
        tokens += own
        owners += [owner] * len(own)
        positions += range(shared, shared + len(own))
        answered += range(len(tokens) - len(answer), len(tokens))
    tokens, owners, positions, answered = map(torch.tensor, (tokens, owners, positions, answered))
    sees = ((owners[:, None] == owners) | (owners == 0)).tril()
    inputs = {"input_ids": tokens[None], "position_ids": positions[None], "attention_mask": sees[None, None]}
    return inputs | {"logits_to_keep": answered - 1, "use_cache": False}, tokens[answered]
