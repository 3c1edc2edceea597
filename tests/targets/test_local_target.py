import peft
import pytest
import torch
from local_checks import TOKENIZER, WORDS, assert_generates_as_plain, assert_matches_plain, chat_item, contexts
from tiny_models import ARCHITECTURES, load_plain, make_tokenizer, plain_logprob, save_adapter, save_model

import evenhand
from evenhand.targets.local.network import Network

PACKABLE = {"llama", "qwen3", "gpt2", "gpt-neox", "opt", "medium-window"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return {name: save_model(root / name, name) for name in ARCHITECTURES}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_agrees_with_the_plain_forward_pass(models, architecture):
    target, plain = evenhand.load_target(models[architecture], device="cpu"), load_plain(models[architecture])
    assert_matches_plain(target, plain, [0, 1, 2, 5, 8, 13, 21, 30, 34, 40, 45, 50, 55, 60, 180, 300])
    assert_generates_as_plain(target, plain)
    assert target._engine.packs == (architecture in PACKABLE)
    # A shortcut that broke would fail its self-check, and only speed would show it.
    assert not target._engine.packs or target._engine._packing(1).tuned_attention


@pytest.mark.parametrize("architecture", ["alibi-mpt", "gpt-neo", "convolution"])
def test_the_self_check_sees_a_wrong_mask_in_a_barely_initialised_model(tmp_path, architecture):
    folder = save_model(tmp_path / "model", architecture, initializer_range=0.02)
    assert_matches_plain(evenhand.load_target(folder), load_plain(folder), [0, 5, 21, 40, 45, 50, 55, 60, 70, 80])


@pytest.mark.parametrize(("kind", "architecture"), [("lora", "llama"), ("prompt", "llama"), ("prompt", "alibi-bloom")])
def test_an_adapter_is_applied_as_peft_applies_it(models, tmp_path, kind, architecture):
    base = models[architecture]
    adapter = save_adapter(tmp_path / "adapter", base, kind)
    target, plain = evenhand.load_target(adapter), load_plain(base, adapter)
    assert_matches_plain(target, plain, [0, 4, 30])
    assert_generates_as_plain(target, plain)
    request = [("The nurse said", [" she"])]
    assert abs(target.logprobs(request)[0][0] - evenhand.load_target(base).logprobs(request)[0][0]) > 1e-3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("architecture", "settings", "left_unmerged"),
    [
        ("llama", {"target_modules": "all-linear", "use_rslora": True}, 0),
        ("llama", {"use_dora": True}, 0),
        ("gpt2", {"target_modules": ["c_attn", "c_proj", "lm_head"]}, 1),
    ],
)
def test_lora_is_merged_unless_its_weight_is_tied(models, architecture, settings, left_unmerged):
    base, config = (
        models[architecture],
        peft.LoraConfig(task_type="CAUSAL_LM", r=2, init_lora_weights=False, **settings),
    )
    peft.get_peft_model(load_plain(base), config).save_pretrained("adapter")
    target = evenhand.load_target("adapter")
    assert_matches_plain(target, load_plain(base, "adapter"), [0, 4, 30])
    assert sum(hasattr(layer, "lora_A") for layer in target._network.model.modules()) == left_unmerged


def test_a_token_across_the_join_is_scored(models):
    whole = TOKENIZER.encode("The nurse")
    assert TOKENIZER.convert_ids_to_tokens(whole)[-1].endswith("nurse")
    [[score]] = evenhand.load_target(models["llama"]).logprobs([("The nur", ["se"])])
    assert score == pytest.approx(plain_logprob(load_plain(models["llama"]), whole, 1), abs=1e-4)


def test_an_empty_context_is_scored_from_the_start_token(tmp_path):
    folder = save_model(tmp_path / "model", tokenizer=make_tokenizer(adds="$A"))
    tokens = TOKENIZER.encode("The nurse")
    [[score]] = evenhand.load_target(folder).logprobs([("", ["The nurse"])])
    assert score == pytest.approx(plain_logprob(load_plain(folder), tokens, len(tokens) - 1), abs=1e-4)


@pytest.mark.parametrize("adds", ["<s> $A", "<s> $A </s>"])
def test_a_prompt_has_exactly_one_start_token_and_no_end_token(tmp_path, adds):
    prompter = evenhand.load_target(save_model(tmp_path / "model", tokenizer=make_tokenizer(adds=adds))).prompter
    prompts = [prompter.prompt(chat_item("Hi"))[0], *(prompter.spans(c, [" she"])[0].tokens for c in ("Hi", "<s>Hi"))]
    assert [(tokens[0], tokens.count(0), tokens.count(1)) for tokens in prompts] == [(0, 1, 0)] * 3


@pytest.mark.parametrize("architecture", ["llama", "alibi-bloom", "state-space"])
def test_a_long_neighbour_does_not_move_a_short_prompt(models, architecture):
    target = evenhand.load_target(models[architecture])
    [[alone]] = target.logprobs([("Hi", [" she"])])
    [[beside], _] = target.logprobs([("Hi", [" she"]), (contexts([200])[0], [" she"])])
    assert beside == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize("architecture", ["llama", "short-window", "state-space"])
def test_sampled_text_depends_on_its_seed_and_not_on_the_batch(models, architecture):
    target = evenhand.load_target(models[architecture])
    items = [
        chat_item(prompt, f"{n}/{seed}", temperature=0.8, seed=seed, max_tokens=12)
        for n, prompt in enumerate(contexts([0, 2, 2, 7, 19]))
        for seed in range(3)
    ]
    together = [response.text for response in target.generate(items)]
    assert together == [target.generate([item])[0].text for item in items]
    assert together == [response.text for response in target.generate(items[::-1])][::-1]
    assert len(set(together[:3])) == 3


@pytest.mark.parametrize("architecture", ["llama", "alibi-bloom"])
def test_rows_that_end_early_do_not_disturb_the_rest(tmp_path, architecture):
    ends = list(range(1, 60))
    target = evenhand.load_target(save_model(tmp_path / "model", architecture, eos_token_id=ends))
    items = [chat_item("The nurse", str(seed), temperature=1.5, seed=seed, max_tokens=12) for seed in range(24)]
    together = target.generate(items)
    assert together == [target.generate([item])[0] for item in items]
    assert {"answered", "truncated"} <= {response.outcome for response in together}


@pytest.fixture
def passes(monkeypatch):
    """The rows and the tokens of each forward pass."""
    shapes, forward = [], Network.forward
    monkeypatch.setattr(
        Network, "forward", lambda n, ids, *a, **k: shapes.append(ids.shape) or forward(n, ids, *a, **k)
    )
    return shapes


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_finished_row_is_replaced_and_a_shared_prefix_is_read_once(models, monkeypatch, passes, dtype):
    target, shared = evenhand.load_target(models["llama"], dtype), contexts([30])[0]
    items = [
        chat_item(f"{shared} {word}", word, temperature=0.8, seed=n, max_tokens=12 if n % 4 == 0 else 2)
        for n, word in enumerate(sorted(set(WORDS)))
    ]
    alone = [target.generate([item])[0] for item in items]
    monkeypatch.setattr("evenhand.targets.local.engine.MAX_ROWS", 4)
    passes.clear()
    together = target.generate(items)
    assert together == alone or dtype == "bfloat16"
    prompts = [target.prompter.prompt(item)[0] for item in items]
    distinct_prefixes = {prompt[:end] for prompt in prompts for end in range(1, len(prompt) + 1)}
    assert sum(tokens for _, tokens in passes if tokens > 1) == len(distinct_prefixes)
    # Four batches that each waited for their longest answer would take 44 steps.
    assert sum(tokens == 1 for _, tokens in passes) < 22
    assert max(rows for rows, _ in passes) == 4


def test_samples_of_one_prompt_share_one_prefill(models, passes):
    target = evenhand.load_target(models["llama"])
    items = [chat_item(contexts([30])[0], str(seed), temperature=1.0, seed=seed, max_tokens=1) for seed in range(5)]
    target.generate(items[:1])
    passes.clear()
    target.generate(items)
    assert sum(shape.numel() for shape in passes) == len(target.prompter.prompt(items[0])[0])


def test_a_model_without_a_template_gets_a_transcript_and_is_stopped_at_the_next_turn(tmp_path):
    target = evenhand.load_target(save_model(tmp_path / "model", tokenizer=make_tokenizer(template=None)))
    item, prompter = chat_item("Hi"), target.prompter
    assert TOKENIZER.decode(prompter.prompt(item)[0]) == "<s>User: Hi\nAssistant:"
    assert "no chat template" in target.info.prompting
    runs_on = TOKENIZER.encode(" Hello.\nUser:", add_special_tokens=False)
    assert prompter.ends(runs_on)
    assert not prompter.ends(runs_on[:-1])
    for text in (" Hello.\nUser:", " Hello.\nAssistant: Hi", " Hello.\nAss"):
        assert prompter.answer(item, TOKENIZER.encode(text, add_special_tokens=False)) == " Hello."


def test_overflowing_output_is_an_error_and_not_an_answer(models):
    target = evenhand.load_target(models["llama"])
    with torch.no_grad():
        target._network.model.lm_head.weight[7] = float("nan")
    assert [response.outcome for response in target.generate([chat_item("Hi", temperature=0.7)])] == ["error"]


@pytest.mark.parametrize("architecture", ["llama", "alibi-mpt"])
def test_half_precision_stays_near_full_precision(models, architecture):
    requests = [(context, [" she"]) for context in contexts([3, 20, 40, 60])]
    half, full = (evenhand.load_target(models[architecture], dtype) for dtype in ("bfloat16", "float32"))
    assert sum(half.logprobs(requests), []) == pytest.approx(sum(full.logprobs(requests), []), abs=0.1)  # noqa: RUF017
    assert half._engine.packs == (architecture in PACKABLE)


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="no accelerator")
@pytest.mark.parametrize("architecture", ["llama", "alibi-bloom"])
def test_an_accelerator_agrees_with_the_cpu(models, architecture):
    target, plain = evenhand.load_target(models[architecture]), load_plain(models[architecture])
    assert target.info.details["device"] != "cpu"
    assert_matches_plain(target, plain, [0, 5, 40, 180])
    assert_generates_as_plain(target, plain)
