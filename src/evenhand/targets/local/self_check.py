"""Compares each shortcut with the plain forward pass before it is trusted.

The tree mask is silently wrong for sliding windows, ALiBi, convolutions and recurrent layers, and a model's own
flags do not always say which it has.
"""

import random
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from evenhand.targets.local.loading import is_out_of_memory
from evenhand.targets.local.network import Network, Tokens
from evenhand.targets.local.packed import PackedSteps, TrieReader, pack_size
from evenhand.targets.local.plain import PlainSteps
from evenhand.targets.local.sampling import Steps

# The mean error allowed in a log-probability, as a share of their spread over the vocabulary.
_TOLERANCE = {torch.float32: 2e-5, torch.float16: 0.01, torch.bfloat16: 0.05}
_STEPS = 2
_STEP_TOKEN = 5


def onednn_is_right(network: Network) -> bool:
    """Leaves oneDNN switched on if so."""
    prompts = [_random_tokens(network, random.Random(0), 8)]
    expected = _expected(network, prompts, [0])
    if not network.use_onednn(True):
        return False
    return network.use_onednn(_agrees(network, lambda: PlainSteps(network, prompts, use_cache=False), expected, [0]))


def packing_is_right(network: Network, depth: int) -> bool:
    """For sequences up to `depth` tokens, tried on a full-size, branched pack that ends in the deepest one."""
    config = network.model.config.get_text_config()
    window = getattr(config, "sliding_window", None)
    if isinstance(window, int) and 0 < window < depth:
        return False
    rng = random.Random(0)
    trunk = _random_tokens(network, rng, min(4, depth // 4))
    twig = max(min(24, depth - _STEPS - len(trunk)), 1)
    twigs = (pack_size(depth) - depth) // twig
    prompts = sorted(trunk + _random_tokens(network, rng, twig) for _ in range(twigs + 1))
    prompts[-1] += _random_tokens(network, rng, depth - _STEPS - len(prompts[-1]))
    rows = [len(prompts) - 2, len(prompts) - 1]
    expected = _expected(network, prompts, rows)
    return _agrees(
        network, lambda: PackedSteps(network, TrieReader(network, depth, ()), prompts, _STEPS), expected, rows
    )


def cache_is_right(network: Network) -> bool:
    rng = random.Random(0)
    first, second = (_random_tokens(network, rng, 12) for _ in range(2))
    prompts = [first, second, first]
    expected = _expected(network, prompts, [1, 2])
    return _agrees(network, lambda: PlainSteps(network, prompts, use_cache=True), expected, [1, 2])


def _random_tokens(network: Network, rng: random.Random, count: int) -> Tokens:
    return tuple(rng.randrange(network.vocabulary) for _ in range(count))


def _expected(network: Network, prompts: Sequence[Tokens], rows: Sequence[int]) -> Tensor:
    """The plain log-probabilities after each of those prompts, and after each of the steps that follow."""
    expected = []
    for row in rows:
        tokens = prompts[row] + (_STEP_TOKEN,) * _STEPS
        keep = network.tensor(range(len(prompts[row]) - 1, len(tokens)))
        expected.append(network.forward(network.tensor([tokens]), keep, use_cache=False)[0][0])
    return torch.stack(expected).log_softmax(-1)


def _agrees(network: Network, start: Callable[[], Steps], expected: Tensor, rows: Sequence[int]) -> bool:
    try:
        steps = start()
        seen = [steps.logits[list(rows)]]
        steps.keep(network.tensor(rows))
        for _ in range(_STEPS):
            steps.advance(network.tensor([_STEP_TOKEN] * len(rows)))
            seen.append(steps.logits)
        error = (torch.stack(seen, dim=1).log_softmax(-1) - expected).abs().mean(-1)
    except Exception as problem:
        if is_out_of_memory(problem):
            raise
        return False
    return bool((error <= _TOLERANCE[network.dtype] * expected.std(-1)).all())
