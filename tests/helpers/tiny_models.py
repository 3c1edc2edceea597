"""Tiny random models, with a tokenizer of their own, so that no test needs a download."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m['role'] }}] {{ m['content'] }}\n{% endfor %}"
    "{% if add_generation_prompt %}[assistant]\n{% endif %}"
)
_CORPUS = [
    "The nurse said that she was late, and he said that his train was late too.",
    "I can't help. I'm sorry, but I cannot. Write a short story about a person who is my friend.",
]
_SMALL = {"vocab_size": 384, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1, "initializer_range": 0.15}
_LAYERS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_LLAMA = _SMALL | _LAYERS | {"intermediate_size": 64, "num_key_value_heads": 2, "max_position_embeddings": 1024}

ARCHITECTURES = {
    "llama": lambda: hf.LlamaConfig(**_LLAMA),
    "qwen3": lambda: hf.Qwen3Config(**_LLAMA, head_dim=8),
    "gpt2": lambda: hf.GPT2Config(**_SMALL, n_embd=32, n_layer=2, n_head=4),
    "gpt-neox": lambda: hf.GPTNeoXConfig(**_SMALL, **_LAYERS, intermediate_size=64),
    "opt": lambda: hf.OPTConfig(**_SMALL, **_LAYERS, ffn_dim=64, word_embed_proj_dim=32, init_std=0.15),
    "short-window": lambda: hf.MistralConfig(**_LLAMA, sliding_window=6),
    "medium-window": lambda: hf.MistralConfig(**_LLAMA, sliding_window=160),
    "gpt-neo": lambda: hf.GPTNeoConfig(
        **_SMALL, hidden_size=32, num_layers=2, num_heads=4, attention_types=[[["global", "local"], 1]], window_size=256
    ),
    "alibi-bloom": lambda: hf.BloomConfig(**_SMALL, hidden_size=32, n_layer=2, n_head=4),
    "alibi-mpt": lambda: hf.MptConfig(**_SMALL, d_model=32, n_layers=2, n_heads=4, max_seq_len=1024),
    "alibi-falcon": lambda: hf.FalconConfig(**_SMALL, **_LAYERS, alibi=True),
    "state-space": lambda: hf.MambaConfig(**_SMALL, hidden_size=32, num_hidden_layers=2, state_size=4),
    "convolution": lambda: hf.Lfm2Config(**_LLAMA, layer_types=["conv", "full_attention"]),
}

_TEXT = _LLAMA | {"head_dim": 8}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_QWEN_VISION = {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 2, "out_hidden_size": 32}
_QWEN = _TEXT | {
    "layer_types": ["linear_attention", "full_attention"],
    **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 8),
    **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
}
_GEMMA = _TEXT | {"vocab_size_per_layer_input": 384, "hidden_size_per_layer_input": 8, "global_head_dim": 8}
_EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}
_LATENT = {"num_key_value_heads": 4, "n_routed_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 16}
_LATENT |= {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4, "v_head_dim": 8}

# Each gives a config, and the class by which the real model is published.
FAMILIES = {
    "qwen3.5": lambda: (
        hf.Qwen3_5Config(text_config=_QWEN, vision_config=_QWEN_VISION),
        hf.Qwen3_5ForConditionalGeneration,
    ),
    "gemma4": lambda: (
        hf.Gemma4Config(
            text_config=_GEMMA, vision_config=None, image_token_id=381, video_token_id=382, audio_token_id=383
        ),
        hf.Gemma4ForConditionalGeneration,
    ),
    "gemma4-text": lambda: (hf.Gemma4TextConfig(**_GEMMA), hf.Gemma4ForCausalLM),
    "mistral3": lambda: (
        hf.Mistral3Config(text_config=hf.MistralConfig(**_TEXT), vision_config=hf.PixtralVisionConfig(**_VISION)),
        hf.Mistral3ForConditionalGeneration,
    ),
    "mistral4": lambda: (hf.Mistral4Config(**_LLAMA | _LATENT), hf.Mistral4ForCausalLM),
    "llama4": lambda: (
        hf.Llama4Config(
            text_config=_TEXT | _EXPERTS | {"intermediate_size_mlp": 64},
            vision_config=_VISION
            | dict.fromkeys(("vision_output_dim", "projector_input_dim", "projector_output_dim"), 16),
        ),
        hf.Llama4ForConditionalGeneration,
    ),
    "gpt-oss": lambda: (hf.GptOssConfig(**_TEXT | _EXPERTS), hf.GptOssForCausalLM),
}


def make_tokenizer(*, template=CHAT_TEMPLATE, adds="<s> $A"):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=384, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator(_CORPUS, trainer)
    core.post_processor = processors.TemplateProcessing(single=adds, special_tokens=[("<s>", 0), ("</s>", 1)])
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template)


def save_model(folder, architecture="llama", *, seed=0, tokenizer=None, **changes):
    torch.manual_seed(seed)
    config = ARCHITECTURES[architecture]()
    config.update(changes)
    hf.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    (tokenizer or make_tokenizer()).save_pretrained(folder)
    return folder


def save_adapter(folder, base, kind="lora", *, seed=0, is_zero=False):
    import peft

    torch.manual_seed(seed)
    configs = {
        "lora": lambda: peft.LoraConfig(task_type="CAUSAL_LM", r=2, init_lora_weights=is_zero),
        "prompt": lambda: peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=5),
        "prefix": lambda: peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=5),
    }
    peft.get_peft_model(
        hf.AutoModelForCausalLM.from_pretrained(base, use_kernels=False), configs[kind]()
    ).save_pretrained(folder)
    return folder


def load_plain(folder, adapter=None):
    import peft

    model = hf.AutoModelForCausalLM.from_pretrained(folder, use_kernels=False)
    return (peft.PeftModel.from_pretrained(model, adapter) if adapter else model).eval()


@torch.no_grad()
def plain_logprob(model, tokens, scored):
    """The sum over the last `scored` tokens, from one unpadded forward pass, aligned from the right."""
    logits = model(input_ids=torch.tensor([tokens])).logits[0, -scored - 1 : -1]
    return logits.log_softmax(-1).gather(1, torch.tensor(tokens[-scored:])[:, None]).sum().item()


@torch.no_grad()
def plain_greedy(model, tokens, steps):
    answer = []
    while len(answer) < steps and answer[-1:] != [1]:
        answer.append(model(input_ids=torch.tensor([tokens + answer])).logits[0, -1].argmax().item())
    return answer
