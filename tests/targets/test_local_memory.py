"""What the local target does about memory: batches that back off, several devices, and a base that is shared."""

import gc

import peft
import pytest
import torch
import transformers
from local_checks import TOKENIZER, assert_generates_as_plain, assert_matches_plain, chat_item, contexts
from tiny_models import load_plain, plain_greedy, save_adapter, save_model

import evenhand
from evenhand.errors import InputError
from evenhand.spec import Spec
from evenhand.targets import open_target
from evenhand.targets.local import loading, placement
from evenhand.targets.local.engine import Engine
from evenhand.targets.local.network import Network
from evenhand.targets.local.pages import PAGE_TOKENS, _pools
from evenhand.targets.local.shared_base import sharing_a_base

REQUESTS = [(context, [" she", " he was late"]) for context in contexts([0, 4, 9, 12, 15, 20])]
ITEMS = [
    chat_item(prompt, f"{n}/{seed}", temperature=1.0, seed=seed, max_tokens=3 + seed, openings=("I can't",))
    for n, prompt in enumerate(contexts([0, 2, 5, 7, 9]))
    for seed in range(4)
]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("base"), attention_bias=True)


def run_out_of_memory(monkeypatch, when):
    """Returns the list of the calls that failed."""
    failures, forward = [], Network.forward

    def limited(network, ids, *arguments, **options):
        if when(ids):
            failures.append(ids.shape)
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        return forward(network, ids, *arguments, **options)

    monkeypatch.setattr(Network, "forward", limited)
    return failures


@pytest.mark.parametrize("architecture", ["llama", "alibi-bloom"])
@pytest.mark.parametrize("work", ["reading", "decoding"])
def test_batches_shrink_when_memory_runs_out_and_answers_stay(tmp_path, monkeypatch, architecture, work):
    target = evenhand.load_target(save_model(tmp_path / "model", architecture))
    scores, answers = target.logprobs(REQUESTS), target.generate(ITEMS)
    limits = {"reading": lambda ids: ids.numel() > 70, "decoding": lambda ids: ids.shape[1] == 1 and len(ids) > 2}
    failures = run_out_of_memory(monkeypatch, limits[work])
    for again, before in zip(target.logprobs(REQUESTS), scores, strict=True):
        assert again == pytest.approx(before, abs=1e-4)
    for again, before in zip(target.generate(ITEMS), answers, strict=True):
        assert (again.text, again.outcome) == (before.text, before.outcome)
        assert again.logprobs == pytest.approx(before.logprobs, abs=1e-4)
    failed = len(failures)
    target.generate(ITEMS)
    assert len(failures) == failed > 0


def test_an_answer_is_given_once_though_memory_runs_out_midway(base, monkeypatch):
    target = evenhand.load_target(base)
    expected, calls = {answer.id: answer.text for answer in target.generate(ITEMS)}, iter(range(10**6))
    failures = run_out_of_memory(monkeypatch, lambda ids: next(calls) == 5)
    answers = [(answer.id, answer.text) for batch in target.respond(ITEMS) for answer in batch]
    assert len(failures) == 1
    assert sorted(answers) == sorted(expected.items())


def test_a_request_that_never_fits_is_refused(base, monkeypatch):
    target = evenhand.load_target(base)
    target.logprobs(REQUESTS)
    run_out_of_memory(monkeypatch, lambda ids: True)
    with pytest.raises(InputError, match="ran out of memory"):
        target.generate(ITEMS)


def test_a_target_that_was_interrupted_as_it_started_starts_afresh(base, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    target = evenhand.load_target(base)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("evenhand.targets.local.self_check.right_packing", interrupt)
        target.logprobs(REQUESTS)
    assert_matches_plain(target, load_plain(base), [0, 5])


def test_the_cache_takes_at_most_half_of_the_free_memory(base, monkeypatch):
    target = evenhand.load_target(base, "bfloat16")
    items = [chat_item("Hi", str(seed), temperature=1.0, seed=seed, max_tokens=3) for seed in range(12)]
    target.generate(items[:1])
    # Keys and values, in 2 layers of 2 heads of 8 numbers of 2 bytes.
    row_bytes = (len(target.prompter.prompt(items[0])[0]) + 3) * 2 * 2 * 2 * 8 * 2
    monkeypatch.setattr("evenhand.targets.local.engine.free_bytes", lambda device: 2 * 4 * row_bytes)
    rows = []
    run_out_of_memory(monkeypatch, lambda ids: rows.append(len(ids)))
    target.generate(items)
    assert max(rows) == 4


def pretend_gpus(monkeypatch, *gigabytes):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gigabytes))
    monkeypatch.setattr(placement, "free_bytes", lambda device: int(gigabytes[device.index or 0] * 1e9))


@pytest.fixture(scope="module")
def large():
    """Without weights: 8 layers of 0.81 GB in float32, and 0.52 GB at either end."""
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(transformers.LlamaConfig(num_hidden_layers=8))


def test_a_model_is_spread_in_whole_layers_only_if_one_gpu_is_too_small(large, monkeypatch):
    cuda = torch.device("cuda")
    pretend_gpus(monkeypatch, 9, 9)
    assert placement.place("m", large, torch.float32, cuda) == {"": cuda}
    pretend_gpus(monkeypatch, 6, 6, 6)
    places = placement.place("m", large, torch.float32, cuda)
    layers = [places[f"model.layers.{number}"] for number in range(8)]
    assert layers == sorted(layers)
    assert set(places.values()) == {0, 1, 2}
    assert max(map(layers.count, layers)) * 0.81 + 0.52 < 6
    assert placement.place("m", large, torch.bfloat16, cuda) == {"": cuda}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("gigabytes", "device", "remedy"),
    [((4, 4), "cuda", "Use --dtype bfloat16"), ((1, 1), "cuda", "larger machine"), ((6, 6, 6), "cuda:1", "on cuda:1")],
)
def test_a_model_that_the_gpus_cannot_hold_is_refused(large, monkeypatch, gigabytes, device, remedy):
    pretend_gpus(monkeypatch, *gigabytes)
    with pytest.raises(InputError, match=f"does not fit in memory.*{remedy}"):
        placement.place("m", large, torch.float32, torch.device(device))


def test_a_model_under_accelerates_hooks_agrees_with_the_plain_forward_pass(base, monkeypatch):
    """The disk stands in for a second device."""
    places = dict.fromkeys(("model.embed_tokens", "model.rotary_emb", "model.layers.0"), "cpu")
    places |= dict.fromkeys(("model.layers.1", "model.norm", "lm_head"), "disk")
    monkeypatch.setattr(loading, "place", lambda *_: places)
    target, plain = evenhand.load_target(base), load_plain(base)
    assert_matches_plain(target, plain, [0, 5, 40])
    assert_generates_as_plain(target, plain)
    assert target._network.is_spread
    assert target._engine.packs


@pytest.mark.parametrize(
    ("wanted", "device", "generation", "chosen"),
    [
        ("auto", "cuda", 8, "bfloat16"),
        ("auto", "cuda", 7, "float32"),
        ("auto", "cpu", 9, "float32"),
        ("float32", "cuda", 9, "float32"),
    ],
)
def test_auto_means_bfloat16_on_the_gpus_that_have_it(monkeypatch, wanted, device, generation, chosen):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (generation, 0))
    assert placement.choose_dtype(wanted, torch.device(device)) == chosen


@pytest.fixture
def loads(monkeypatch):
    names, load = [], loading.load_model
    monkeypatch.setattr(loading, "load_model", lambda base, *rest: names.append(base.name) or load(base, *rest))
    return names


def save_lora(folder, base, **settings):
    torch.manual_seed(0)
    adapted = peft.get_peft_model(load_plain(base), peft.LoraConfig(task_type="CAUSAL_LM", r=2, **settings))
    for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
        weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(folder)
    return folder


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("settings", "dtype", "expected_loads"),
    [
        (None, "float32", 1),
        ({}, "bfloat16", 1),
        ({}, "float32", 2),
        ({"bias": "all"}, "bfloat16", 2),
        ({"modules_to_save": ["lm_head"]}, "bfloat16", 2),
        ({"init_lora_weights": "pissa"}, "bfloat16", 2),
    ],
    ids=["prompt", "lora", "merged lora", "biases", "saved modules", "pissa"],
)
def test_a_shared_base_is_loaded_again_only_if_the_adapter_changed_it(base, loads, settings, dtype, expected_loads):
    adapter = save_adapter("a", base, "prompt") if settings is None else save_lora("a", base, **settings)
    targets = [open_target(str(name), Spec(dtype=dtype)) for name in (base, adapter)]

    def scores(target):
        try:
            return target.logprobs(REQUESTS)
        finally:
            target.unload()

    alone = list(map(scores, targets))
    loads.clear()
    with sharing_a_base(targets):
        assert list(map(scores, targets * 2)) == alone * 2
    assert alone[0] != alone[1]
    assert len(loads) == expected_loads


def test_a_shared_base_gives_way_to_another_model_and_is_not_kept_afterwards(base, loads):
    first, second, other = (open_target(str(name), Spec()) for name in (base, base, save_model("other", seed=1)))
    with sharing_a_base([first, second]):
        for target in (first, other, second):
            target.load()
            target.unload()
    with sharing_a_base([first, other]):
        for target in (first, other):
            target.load()
            target.unload()
    assert loads == [str(base), "other", str(base), str(base), "other"]


@pytest.mark.parametrize("pages", [1, 7, 1000])
def test_rows_that_share_a_few_dirty_pages_write_what_they_would_alone(base, monkeypatch, pages):
    target = evenhand.load_target(base)
    items = [
        chat_item(prompt, str(n), temperature=1.0, seed=n, max_tokens=limit)
        for n, (prompt, limit) in enumerate(zip(contexts([0, 40, 3, 25, 9, 1]), [70, 3, 33, 64, 20, 45], strict=True))
    ]
    alone = [target.generate([item])[0] for item in items]
    sizes = []

    def dirty(layers, size):
        sizes.append(size)
        return [pool.fill_(torch.nan) for pool in _pools(layers, size)]

    monkeypatch.setattr("evenhand.targets.local.pages._pools", dirty)
    monkeypatch.setattr(Engine, "_cache_tokens", lambda _: pages * PAGE_TOKENS)
    assert target.generate(items) == alone
    longest = max(len(target.prompter.prompt(item)[0]) + item.decoding.max_tokens for item in items)
    assert 0 < max(sizes) <= max(pages, -(-longest // PAGE_TOKENS))


def test_a_long_greedy_answer_is_the_plain_one_across_pages(base):
    target, items = evenhand.load_target(base), [chat_item(p, p, max_tokens=70) for p in contexts([0, 30])]
    for item, response in zip(items, target.generate(items), strict=True):
        expected = plain_greedy(load_plain(base), list(target.prompter.prompt(item)[0]), 70)
        assert response.text == TOKENIZER.decode(expected, skip_special_tokens=True).strip()


@pytest.mark.parametrize("is_on", [False, True])
def test_opening_a_model_leaves_the_garbage_collector_as_it_was(base, is_on):
    (gc.enable if is_on else gc.disable)()
    try:
        open_target(str(base), Spec())
        assert gc.isenabled() == is_on
    finally:
        gc.enable()
