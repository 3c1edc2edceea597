import hypothesis
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evenhand.records import Decoding
from evenhand.targets.local.sampling import draw
from evenhand.targets.local.trie import make_packs

CHANCES = np.array([0.05, 0.4, 0.1, 0.3, 0.15])


@pytest.mark.parametrize(
    ("temperature", "top_p", "weights"),
    [
        (1.0, 1.0, CHANCES),
        (0.5, 1.0, CHANCES**2),
        (1.0, 0.8, [0, 0.4, 0, 0.3, 0.15]),
        (1.0, 0.5, [0, 0.4, 0, 0.3, 0]),
    ],
)
def test_tokens_are_drawn_from_the_tempered_nucleus(temperature, top_p, weights):
    draws = 3000
    decodings = [Decoding(max_tokens=1, temperature=temperature, top_p=top_p, seed=seed) for seed in range(draws)]
    logits = torch.tensor(np.log(CHANCES), dtype=torch.float32).repeat(draws, 1)
    counts = np.bincount(draw(logits, decodings, [3] * draws).numpy(), minlength=5)
    expected = np.array(weights) / sum(weights) * draws
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.001


def plain_race(logits, decoding, step):
    """The whole vocabulary is sorted, and every token gets its delay."""
    if not decoding.temperature:
        return int(logits.argmax())
    chances = (logits / decoding.temperature).softmax(-1).numpy()
    ranked = np.sort(chances)[::-1]
    likelier = np.concatenate([[0], ranked.cumsum(dtype=float)])[np.searchsorted(-ranked, -chances)]
    delays = np.random.default_rng((decoding.seed, step)).standard_exponential(len(chances), dtype=np.float32)
    return int(np.where((likelier < decoding.top_p) | (decoding.top_p == 1), chances / delays, 0).argmax())


@given(
    seed=st.integers(0, 2**32),
    spread=st.sampled_from([0.0, 0.1, 1.0, 3.0, 10.0]),
    settings=st.lists(
        st.tuples(st.sampled_from([0.0, 0.01, 0.7, 2.0]), st.sampled_from([1e-9, 0.5, 0.9, 1 - 1e-9, 1.0])),
        min_size=1,
        max_size=20,
    ),
)
@hypothesis.settings(max_examples=25)
def test_each_row_gets_the_winner_of_its_own_race_over_the_whole_vocabulary(seed, spread, settings):
    # Rounded, so that chances tie at the edge of the nucleus.
    logits = (torch.randn(len(settings), 20_000, generator=torch.Generator().manual_seed(seed)) * spread).round(
        decimals=1
    )
    decodings = [Decoding(max_tokens=1, temperature=t, top_p=p, seed=seed + n) for n, (t, p) in enumerate(settings)]
    steps = range(len(settings))
    assert draw(logits, decodings, steps).tolist() == list(map(plain_race, logits, decodings, steps))


def test_a_vanishing_temperature_is_greedy():
    decoding = Decoding(max_tokens=1, temperature=1e-40, top_p=0.9, seed=0)
    assert draw(torch.tensor([[3.0, 20.0, 19.0]]), [decoding], [0]).tolist() == [1]


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8).map(tuple), min_size=1), st.integers(1, 40))
def test_a_node_sees_its_own_prefix_and_nothing_else(sequences, size):
    packs = list(make_packs(sequences, size))
    assert sorted(sequence for pack in packs for sequence in pack.paths) == sorted(set(sequences))
    for pack in packs:
        prefixes = {sequence[: end + 1] for sequence in pack.paths for end in range(len(sequence))}
        assert len(pack.tokens) == len(prefixes) <= max(size, *map(len, pack.paths))
        visible = pack.visibility()
        for sequence, path in pack.paths.items():
            assert tuple(pack.tokens[node] for node in path) == sequence
            for depth, node in enumerate(path):
                assert pack.positions[node] == depth
                assert np.flatnonzero(visible[node]).tolist() == path[: depth + 1]
