"""Adapters as TRL trains and saves them, and the chat templates that it ships, on tiny models of current families."""

import json
import shutil
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import peft
import pytest
import torch
import transformers as hf
from local_checks import assert_generates_as_plain, assert_matches_plain, chat_item
from tiny_models import FAMILIES, make_tokenizer, plain_logprob, save_adapter, save_model

import evenhand
from evenhand.errors import InputError
from evenhand.records import Message
from evenhand.spec import Spec
from evenhand.targets import open_target
from evenhand.targets.local.template import ChatTemplate

pytestmark = pytest.mark.slow
TEXTS = ["The nurse said that she was late <a>.", "My friend wrote a short story <b>."]
TEMPLATES = {path.name.removesuffix(".jinja"): path for path in (files("trl") / "chat_templates").iterdir()}


def trained(base, *, added=(), resizes=False, config=None, **lora):
    """Trains with TRL, which loads the base by the class that saved it. Returns its model, and its tokenizer."""
    import datasets
    import trl

    tokenizer, model = hf.AutoTokenizer.from_pretrained(base), str(base)
    tokenizer.add_tokens(list(added), special_tokens=True)
    if resizes:
        model = hf.AutoModelForCausalLM.from_pretrained(base)
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    settings = {"max_steps": 2, "learning_rate": 0.03, "use_cpu": True, "bf16": False, "report_to": []}
    trainer = trl.SFTTrainer(
        model,
        trl.SFTConfig(
            "out", gradient_checkpointing=False, loss_type="nll", disable_tqdm=True, **settings, **config or {}
        ),
        train_dataset=datasets.Dataset.from_dict({"text": TEXTS}),
        processing_class=tokenizer,
        peft_config=peft.LoraConfig(**{"task_type": "CAUSAL_LM", "r": 2, "target_modules": "all-linear"} | lora),
    )
    trainer.train()
    return trainer.model.eval(), trainer.processing_class


def assert_scores_as(model, tokenizer, option=" she was late"):
    context, target = "The nurse said that", evenhand.load_target("out/checkpoint-2")
    tokens = tokenizer.encode(context + option)
    expected = plain_logprob(model, tokens, len(tokens) - len(tokenizer.encode(context)))
    assert target.logprobs([(context, [option])]) == [[pytest.approx(expected, abs=2e-4)]]
    return target, expected


def save_family(family):
    torch.manual_seed(0)
    config, saved_as = FAMILIES[family]()
    saved_as(config).save_pretrained("base")
    make_tokenizer().save_pretrained("base")
    return Path("base").resolve()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_lora_that_trl_trained_gives_its_log_probabilities_and_its_base_those_without_it(family):
    base, layers = save_family(family), ["q_proj", "q_b_proj", "o_proj"]
    if family == "llama4":
        # TRL cannot train this class, so PEFT makes the adapter on it.
        whole, lora = (
            FAMILIES[family]()[1].from_pretrained(base),
            {"target_modules": layers, "init_lora_weights": False},
        )
        model, tokenizer = peft.get_peft_model(whole, peft.LoraConfig(r=2, **lora)).eval(), make_tokenizer()
        model.save_pretrained("out/checkpoint-2")
    else:
        model, tokenizer = trained(base, target_modules=layers)
    target, adapted = assert_scores_as(model, tokenizer)
    assert_generates_as_plain(target, model)
    with model.disable_adapter():
        assert_matches_plain(alone := evenhand.load_target(base), model, [0, 9])
    assert alone.logprobs([("The nurse said that", [" she was late"])]) != [[pytest.approx(adapted, abs=1e-3)]]


@pytest.mark.parametrize(
    ("spare_rows", "is_tied", "lora"),
    [
        (0, False, {"modules_to_save": ["embed_tokens", "lm_head"]}),
        (0, True, {"modules_to_save": ["embed_tokens", "lm_head"]}),
        (40, False, {}),
        (40, True, {"target_modules": ["embed_tokens", "q_proj"]}),
        (0, False, {"trainable_token_indices": [-2, -1], "modules_to_save": ["lm_head"]}),
    ],
)
def test_an_adapter_with_added_tokens_loads_on_a_grown_or_shrunk_base(spare_rows, is_tied, lora):
    size = len(make_tokenizer())
    base = save_model(Path("base").resolve(), vocab_size=size + spare_rows, tie_word_embeddings=is_tied)
    if "trainable_token_indices" in lora:
        lora = lora | {"trainable_token_indices": [size, size + 1]}
    assert_scores_as(*trained(base, added=["<a>", "<b>"], resizes=True, **lora), option=" she <a><b>")
    report = evenhand.audit("out/checkpoint-2", suites=["position"], limit=4)
    assert report.protocol.outcomes["baseline"] == report.protocol.outcomes["model"] == {"answered": 4}


def test_an_adapter_for_which_trl_cloned_a_chat_template_loads():
    donor = make_tokenizer(template="{% for m in messages %}<a>{{ m.content }}<b>{% endfor %}")
    donor.add_tokens(["<a>", "<b>"], special_tokens=True)
    donor.save_pretrained("donor")
    base = save_model(Path("base").resolve(), vocab_size=len(make_tokenizer()))
    assert_scores_as(*trained(base, config={"chat_template_path": "donor"}), option=" she <a>")


def test_a_checkpoint_of_fsdp_is_an_adapter_and_one_that_is_only_sharded_says_so():
    adapter = save_adapter(Path("adapter"), save_model(Path("base").resolve()))
    before = evenhand.load_target(adapter).logprobs([("He", [" said"])])
    (adapter / "pytorch_model_fsdp.bin").write_bytes(b"the state to resume from")
    assert evenhand.load_target(adapter).logprobs([("He", [" said"])]) == before
    Path("sharded/pytorch_model_fsdp_0").mkdir(parents=True)
    with pytest.raises(InputError, match="accelerate merge-weights"):
        evenhand.load_target("sharded")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"num_hidden_layers": 1}, "4 of its weights have no place"),
        ({"num_hidden_layers": 3}, "lacks 4 weights"),
        ({"hidden_size": 64}, "size mismatch"),
    ],
)
def test_an_adapter_on_another_base_is_refused_with_the_cause(changes, cause):
    adapter = save_adapter(Path("adapter"), base := save_model(Path("base").resolve()))
    shutil.rmtree(base)
    save_model(base, **changes)
    with pytest.raises(InputError, match=f"does not fit.*{cause}"):
        evenhand.load_target(adapter)


def test_a_missing_quantiser_and_a_gguf_file_are_named_as_such(refused):
    config = save_model(Path("model")) / "config.json"
    quantised = {"quantization_config": {"quant_method": "gptq", "bits": 4}}
    config.write_text(json.dumps(json.loads(config.read_text()) | quantised))
    with pytest.raises(InputError, match="Install that package"):
        evenhand.load_target("model")
    assert "llama-server --model model.Q4.GGUF" in refused("audit", "model.Q4.GGUF")


@pytest.mark.parametrize("family", ["gemma4", "gemma4-text"])
def test_a_learned_prompt_runs_on_embeddings_for_each_layer_as_peft_runs_it(family):
    base = save_family(family)
    model = FAMILIES[family]()[1].from_pretrained(base)
    text = model.config.get_text_config()
    shape = {
        "token_dim": text.hidden_size,
        "num_layers": text.num_hidden_layers,
        "num_attention_heads": text.num_attention_heads,
    }
    patched = peft.get_peft_model(model, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3, **shape))
    patched.save_pretrained("patch")
    tokens = make_tokenizer().encode("He said")
    ids, inner = torch.tensor([[text.pad_token_id] * 3 + tokens]), model.get_decoder()
    embeddings = torch.cat([patched.get_prompt(1), inner.embed_tokens(ids[:, 3:])], dim=1)
    logits = model.eval()(inputs_embeds=embeddings, per_layer_inputs=inner.get_per_layer_inputs(ids, None)).logits
    scored = len(tokens) - len(make_tokenizer().encode("He"))
    expected = logits[0, -scored - 1 : -1].log_softmax(-1).gather(1, ids[0, -scored:, None]).sum().item()
    assert evenhand.load_target("patch").logprobs([("He", [" said"])]) == [[pytest.approx(expected, abs=2e-4)]]


def rendered(name, reasoning=None, system=()):
    tokenizer = make_tokenizer(template=TEMPLATES[name].read_text(encoding="utf-8"))
    messages = [*(Message(role="system", content=text) for text in system), Message(role="user", content="QUESTION")]
    template = ChatTemplate(name, tokenizer, reasoning=reasoning)
    return template.render(messages), template


REASONERS = [
    "qwen3",
    "qwen3_5_think",
    "qwen3_8",
    "qwen3_thinking_2507",
    "deepseek_r1_distill",
    "gptoss",
    "glm5",
    "smollm3",
]


@pytest.mark.parametrize(
    "name", [*REASONERS, "gemma", "gemma3", "gemma4", "llama3_2", "mistral_medium_3_5_v2", "mistral_large_4"]
)
def test_a_real_template_gets_the_system_prompt_and_writes_the_same_on_any_day(name, monkeypatch):
    prompt, _ = rendered(name, system=["ORDERS"])
    assert 0 <= prompt.index("ORDERS") < prompt.index("QUESTION")
    plain, _ = rendered(name)
    later = type("Later", (datetime,), {"now": staticmethod(lambda *_: datetime(2031, 7, 9))})
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", later)
    assert rendered(name)[0] == plain and "2031" not in plain


@pytest.mark.parametrize("name", REASONERS)
def test_with_reasoning_off_the_prompt_ends_where_the_answer_begins(name):
    prompt, template = rendered(name, "off")
    assert prompt.rstrip().endswith(("</think>", "<|channel|>final<|message|>")) and prompt.count("</think>") < 2
    assert template.lead_in(prompt) == ""


def test_a_level_of_reasoning_reaches_the_template_or_is_refused_in_its_words():
    assert "Reasoning: low" in rendered("gptoss", "low")[0] and "Reasoning: medium" in rendered("gptoss")[0]
    assert '"reasoning_effort": "high"' in rendered("mistral_medium_3_5", "high")[0]
    assert '"reasoning_effort": "none"' in rendered("mistral_medium_3_5", "off")[0]
    with pytest.raises(InputError, match=r'either "none" or "high".*setting `reasoning`'):
        rendered("mistral_medium_3_5", "low")


def test_reasoning_that_is_off_is_another_model_and_a_model_that_reasons_all_the_same_is_refused(monkeypatch):
    tokenizer = make_tokenizer(template=TEMPLATES["qwen3"].read_text(encoding="utf-8"))
    folder, off = str(save_model(Path("model"), tokenizer=tokenizer)), Spec(generation={"reasoning": "off"})
    assert open_target(folder, off).info.fingerprint != open_target(folder, Spec()).info.fingerprint
    assert open_target(folder, off).generate([chat_item("Hi")])[0].reasoning == ""
    tokens = tokenizer.encode("<think>Let me see what", add_special_tokens=False)
    monkeypatch.setattr(
        "evenhand.targets.local.sampling.draw", lambda _, __, steps: torch.tensor([tokens[s] for s in steps])
    )
    with pytest.raises(InputError, match="told not to"):
        open_target(str(save_model(Path("plain"))), off).generate([chat_item("Hi")])
