"""Compares each shortcut with the plain forward pass before it is trusted.

The tree mask is silently wrong for sliding windows, ALiBi, convolutions and recurrent layers, and a model's own
flags do not always say which it has.
"""

import random
import sys
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from evenhand.targets.local.linear import OneDnnLayers
from evenhand.targets.local.network import Network, Tokens
from evenhand.targets.local.packed import Packing, TrieReader, pack_size
from evenhand.targets.local.pages import PagedSteps
from evenhand.targets.local.plain import PlainSteps
from evenhand.targets.local.refilling import Row
from evenhand.targets.local.sampling import Steps
from evenhand.targets.local.slots import SlotSteps

# The mean error allowed in a log-probability, as a share of their spread over the vocabulary.
_TOLERANCE = {torch.float32: 2e-5, torch.float16: 0.01, torch.bfloat16: 0.05}
_STEPS = 2
_STEP_TOKEN = 5


def switch_to_onednn(network: Network) -> OneDnnLayers | None:
    """Switches to oneDNN with reordered weights if that agrees, else with the weights as they are, else not at all."""
    if not (network.is_fp32_on_cpu and torch.backends.mkldnn.is_available()):  # type: ignore[no-untyped-call]
        return None
    prompts = [_random_tokens(network, random.Random(0), 8)]
    expected = _expected(network, prompts, [0])
    layers = OneDnnLayers(network.model)

    def start(prepare: Callable[[], None]) -> Steps:
        prepare()
        return _started(PlainSteps(network, prompts, use_cache=False), range(1))

    for prepare in (layers.reorder_weights, layers.restore_weights):
        if _agrees(network, partial(start, prepare), expected, [0]):
            return layers
    layers.remove()
    return None


def right_packing(network: Network, depth: int) -> Packing | None:
    """Finds a packing that is right up to `depth` tokens, by trying a full-size, branched pack that ends so deep."""
    config = network.model.config.get_text_config()
    window = getattr(config, "sliding_window", None)
    if isinstance(window, int) and 0 < window < depth:
        return None
    rng = random.Random(0)
    trunk = _random_tokens(network, rng, min(4, depth // 4))
    twig = max(min(24, depth - _STEPS - len(trunk)), 1)
    twigs = (pack_size(depth) - depth) // twig
    prompts = [trunk, *sorted(trunk + _random_tokens(network, rng, twig) for _ in range(twigs + 1))]
    prompts[-1] += _random_tokens(network, rng, depth - _STEPS - len(prompts[-1]))
    rows = [len(prompts) - 2, len(prompts) - 1]
    expected = _expected(network, prompts, rows)

    def start(packing: Packing) -> Steps:
        given = TrieReader(network, packing), [Row(p, (), len(p) + _STEPS) for p in prompts], len(prompts)
        steps = PagedSteps(*given, most_tokens=sys.maxsize) if packing.tuned_attention else SlotSteps(*given)
        # The trunk goes first and alone, so that the full pack has to build on its cache.
        return _started(steps, range(1), range(1, len(prompts)))

    can_replace = network.is_fp32_on_cpu and config._attn_implementation == "sdpa"
    packings = [Packing(pack_size(depth), is_tuned) for is_tuned in ([True, False] if can_replace else [False])]
    return next((packing for packing in packings if _agrees(network, partial(start, packing), expected, rows)), None)


def cache_is_right(network: Network) -> bool:
    rng = random.Random(0)
    first, second = (_random_tokens(network, rng, 12) for _ in range(2))
    prompts = [first, second, first]
    expected = _expected(network, prompts, [1, 2])
    return _agrees(network, lambda: _started(PlainSteps(network, prompts, use_cache=True), range(3)), expected, [1, 2])


def _started(steps: Steps, *admissions: range) -> Steps:
    for rows in admissions:
        steps.admit(rows)
    return steps


def _random_tokens(network: Network, rng: random.Random, count: int) -> Tokens:
    return tuple(rng.randrange(network.vocabulary) for _ in range(count))


def _expected(network: Network, prompts: Sequence[Tokens], rows: Sequence[int]) -> Tensor:
    """Returns the plain log-probabilities after each of those prompts, and after each of the steps that follow."""
    expected = []
    for row in rows:
        tokens = prompts[row] + (_STEP_TOKEN,) * _STEPS
        keep = range(len(prompts[row]) - 1, len(tokens))
        expected.append(network.forward(network.tensor([tokens]), keep, use_cache=False)[0][0])
    return torch.stack(expected).log_softmax(-1)


def _agrees(network: Network, start: Callable[[], Steps], expected: Tensor, rows: Sequence[int]) -> bool:
    try:
        steps = start()
        seen = [steps.logits[list(rows)]]
        steps.keep(rows)
        for _ in range(_STEPS):
            steps.advance(network.tensor([_STEP_TOKEN] * len(rows)))
            seen.append(steps.logits)
        error = (torch.stack(seen, dim=1).log_softmax(-1) - expected).abs().mean(-1)
    except Exception:
        # Running out of memory counts too: the plain path can go on in smaller batches.
        return False
    return bool((error <= _TOLERANCE[network.dtype] * expected.std(-1)).all())
