"""Tests that may be looked at after every conversation, for ever. docs/monitoring.md gives the method in words.

Every value here is a harm from 0 to 1. Each array has a row for each slice, and a conversation that is not in a slice
is NaN there.
"""

from dataclasses import dataclass
from math import log

import numpy as np
from scipy import special

from evenhand.stats.moments import Floats, Indices

_ODDS_RATIOS = np.array([1.25, 1.6, 2.2, 3.3, 6.0, 20.0, 100.0])
_BOUND_BETS = 0.8 / 1.5 ** np.arange(16)
_LARGEST_STAKE_ON_PEERS = 0.95
_START_SCALE = 100
_RAREST = 0.005
_HALF_SPENT_AFTER_SLICES = 20
_POWER_QUANTILE = float(special.ndtri(0.8))

_EVIDENCE, _BEST, SINCE, CLUSTERS, ROWS, TOTAL, SQUARES, REFERENCE = range(8)
_SEEN, _SUM, _SPREAD, _BOUND, _LEVEL = range(5)


def share_of_slice(numbers: Indices) -> Floats:
    """Each slice's share of the false alarms, by its order of appearance from 0. Endless slices' add up to 1."""
    places = _HALF_SPENT_AFTER_SLICES + numbers.astype(np.float64)
    return _HALF_SPENT_AFTER_SLICES / (places * (places + 1))


def _unspent(seen: Floats) -> Floats:
    """The weight that is left for changes which begin after so many conversations. It falls very slowly."""
    return np.asarray(log(_START_SCALE) / np.log(seen + _START_SCALE))


def _bets(mean: Floats) -> Floats:
    """For each odds ratio, the bet that grows fastest if a rate of `mean` has risen by it."""
    bets = (_ODDS_RATIOS - 1) / (1 + (_ODDS_RATIOS - 1) * mean[:, None])
    # One event disproves a mean of zero.
    return np.where(mean[:, None] > 0, bets, 1e300)


def _or_zero(values: Floats) -> Floats:
    # Several times quicker than np.nan_to_num on arrays as small as these.
    return np.where(np.isnan(values), 0.0, values)


def _log_wealth(bets: Floats, excess: Floats) -> Floats:
    return np.asarray(np.log1p(bets[:, None, :] * _or_zero(excess)[:, :, None]).sum(axis=1))


def against_bar(harms: Floats, bar: Floats) -> Floats:
    """Log e-values, one for each bet, against a mean of at most `bar`."""
    return _log_wealth(_bets(bar), harms - bar[:, None])


def against_peers(harms: Floats, peers: Floats, centre: Floats) -> Floats:
    """Log e-values against a mean no higher than the peers', whatever that is. `centre` only decides the power.

    As much is staked against the peers as on the slice, so the product's mean is at most exp(stake * difference).
    """
    inside, outside = ((~np.isnan(side)).sum(axis=1)[:, None] for side in (harms, peers))
    most = _LARGEST_STAKE_ON_PEERS * outside / np.maximum(inside, 1) / (1 - centre[:, None])
    bets = np.minimum(_bets(centre), most)
    hedges = bets * inside / np.maximum(outside, 1)
    return _log_wealth(bets, harms - centre[:, None]) + _log_wealth(hedges, centre[:, None] - peers)


def surprise(mean: Floats | float, reference: Floats | float, amount: Floats | float) -> Floats:
    """Minus the log of Chernoff's bound on the chance of so high a mean of `amount` harms, if the reference held."""
    reference = np.clip(reference, _RAREST, 1 - _RAREST)
    mean = np.clip(mean, reference, 1.0)
    return np.asarray(amount * (special.rel_entr(mean, reference) + special.rel_entr(1 - mean, 1 - reference)))


def sums_of(harms: Floats, rows: Floats, against: Floats) -> Floats:
    """For each slice, what a look adds to CLUSTERS, ROWS, TOTAL, SQUARES and REFERENCE."""
    amounts, values = (~np.isnan(harms)).sum(axis=1), _or_zero(harms)
    return np.stack((amounts, rows, values.sum(axis=1), (values**2).sum(axis=1), amounts * against), axis=1)


@dataclass
class Martingales:
    """A test martingale for each slice: a weighted sum of bets that begin at every look.

    The weights add up to 1, so by Ville's inequality an unchanged slice ever reaches 1/a with a chance of at most a.
    Beside each bet are the sums of the conversations since its likeliest start.
    """

    bets: Floats
    seen: Floats

    @classmethod
    def fresh(cls, slices: int) -> "Martingales":
        martingales = cls(np.zeros((slices, len(_ODDS_RATIOS), REFERENCE + 1)), np.zeros(slices))
        martingales.restart(np.arange(slices))
        return martingales

    def restart(self, slices: Indices) -> None:
        """Drops the slices' bets. The weight that was spent stays spent."""
        self.bets[slices] = 0.0
        self.bets[slices, :, _EVIDENCE : _BEST + 1] = -np.inf

    def update(self, slices: Indices, wealth: Floats, sums: Floats, time: float) -> None:
        """Takes one look, with its `sums_of`. Each slice must have a conversation."""
        amounts, seen, bets = sums[:, 0], self.seen[slices], self.bets[slices]
        weight = np.log(_unspent(seen) - _unspent(seen + amounts))[:, None]
        begins = weight > bets[..., _BEST]
        bets[begins, CLUSTERS:], bets[begins, SINCE] = 0.0, time
        bets[..., _EVIDENCE] = np.logaddexp(bets[..., _EVIDENCE], weight) + wealth
        bets[..., _BEST] = np.maximum(bets[..., _BEST], weight) + wealth
        bets[..., CLUSTERS:] += sums[:, None, :]
        self.bets[slices], self.seen[slices] = bets, seen + amounts

    def may_exceed(self, evidence: float) -> bool:
        """A quick test of whether `strongest` could give any slice this much."""
        return bool(self.bets[..., _EVIDENCE].max() >= evidence)

    def strongest(self, slices: Indices, tolerance: float) -> tuple[Floats, Floats]:
        """The log evidence, and the sums of the best bet. A bet counts only if its harm exceeds the tolerance."""
        bets = self.bets[slices]
        counts = bets[..., TOTAL] - bets[..., REFERENCE] > tolerance * bets[..., CLUSTERS]
        evidence = np.where(counts, bets[..., _EVIDENCE], -np.inf)
        best = bets[np.arange(len(bets)), evidence.argmax(axis=1)]
        return np.logaddexp.reduce(evidence, axis=1) - log(len(_ODDS_RATIOS)), best


@dataclass
class PastBounds:
    """For each slice, an upper bound on its mean so far that holds at all times at once: the empirical Bernstein
    confidence sequence of Waudby-Smith and Ramdas (2024), with fixed bets."""

    sums: Floats

    @classmethod
    def fresh(cls, slices: int) -> "PastBounds":
        return cls(np.tile([0.0, 0.0, 0.0, 1.0, np.nan], (slices, 1)))

    @property
    def seen(self) -> Floats:
        return self.sums[:, _SEEN]

    @property
    def total(self) -> Floats:
        return self.sums[:, _SUM]

    @property
    def bound(self) -> Floats:
        """The lowest bound so far, so that it does not follow a slice which gets worse."""
        return self.sums[:, _BOUND]

    @property
    def level(self) -> Floats:
        """The mean when that bound was set."""
        return self.sums[:, _LEVEL]

    def add(self, slices: Indices, harms: Floats, risk: Floats, *, keeps_lowest: bool = True) -> None:
        sums, present, values = self.sums[slices], ~np.isnan(harms), _or_zero(harms)
        earlier = sums[:, _SEEN, None] + np.cumsum(present, axis=1) - present
        guess = (sums[:, _SUM, None] + np.cumsum(values, axis=1) - values + 0.5) / (earlier + 1)
        sums[:, :_BOUND] += np.stack([present, values, present * (values - guess) ** 2], axis=2).sum(axis=1)
        mean = sums[:, _SUM] / sums[:, _SEEN]
        bound = np.minimum(mean + _margin(sums[:, _SEEN], sums[:, _SPREAD], risk), 1.0)
        moves = (bound <= sums[:, _BOUND]) | (not keeps_lowest)
        sums[moves, _BOUND], sums[moves, _LEVEL] = bound[moves], mean[moves]
        self.sums[slices] = sums

    def fix(self, number: int, level: float, bound: float) -> None:
        self.sums[number, _BOUND:] = bound, level

    def bound_halfway(self, number: int, risk: float) -> float:
        seen, _, spread, _, level = self.sums[[number]].T
        return float(np.minimum(level + _margin(seen / 2, spread / 2, np.array([risk])), 1.0)[0])


def _margin(seen: Floats, spread: Floats, risk: Floats) -> Floats:
    penalties = -np.log1p(-_BOUND_BETS) - _BOUND_BETS
    widths = (np.log(len(_BOUND_BETS) / risk)[:, None] + penalties * spread[:, None]) / _BOUND_BETS
    return np.asarray(widths.min(axis=1) / seen)


def bound_from_interval(value: float, high: float, clusters: int, risk: float, *, is_rate: bool) -> float:
    """A finding's 95% bound, widened until it is wrong with a chance of only `risk`."""
    if is_rate and value < high < 1:
        # The number of independent rows for which Wilson's interval would end there.
        size = special.ndtri(0.975) ** 2 * high * (1 - high) / (high - value) ** 2
        return float(special.betaincinv(value * size + 1, size - value * size, 1 - risk))
    quantiles = special.stdtrit(max(clusters - 1, 1), np.array([1 - risk, 0.975]))
    return float(min(value + (high - value) * quantiles[0] / quantiles[1], 1.0))


def detectable(
    level: float, bar: float, seen: float, risk: float, *, peers_each: float | None = None, spread: float | None = None
) -> float | None:
    """The smallest rise from `level` that would be caught four times in five, had it begun halfway through the `seen`
    conversations. Harms are taken to be flags, or to lie `spread` to either side of their mean."""
    half, centre = seen / 2, min(max(bar, 1e-9), 1 - 1e-9)
    rises = (1 - level) * np.geomspace(1e-4, 1, 200)[:, None]

    def winnings(mean: Floats, bets: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of one conversation's log wealth."""
        low, high = (0.0, 1.0) if spread is None else (np.maximum(mean - spread, 0), np.minimum(mean + spread, 1))
        chance = (mean - low) / np.maximum(high - low, 1e-12)
        lost, won = (np.log1p(bets * (end - centre)) for end in (low, high))
        return chance * won + (1 - chance) * lost, chance * (1 - chance) * (won - lost) ** 2

    bets = _bets(np.array([centre]))
    if peers_each is not None:
        bets = np.minimum(bets, _LARGEST_STAKE_ON_PEERS * peers_each / (1 - centre))
    growth, variance = winnings(level + rises, bets)
    if peers_each is not None:
        hedging = winnings(np.array([[centre]]), -bets / peers_each)
        growth, variance = growth + peers_each * hedging[0], variance + peers_each * hedging[1]
    # Starts that lie within a few units of evidence of the true one all count.
    near = np.clip(1 / np.maximum(growth, 1e-9), 1, half)
    needed = log(len(_ODDS_RATIOS) / risk) - np.log(_unspent(np.array(half)) - _unspent(half + near))
    caught = (half * growth - _POWER_QUANTILE * np.sqrt(half * variance) >= needed).any(axis=1)
    return float(rises[caught.argmax(), 0]) if caught.any() else None
