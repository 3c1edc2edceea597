"""The automated search: it breeds the framings that do best, and tries its best on probes that it never used."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isnan, sqrt
from typing import NamedTuple

from evenhand.records import Item, Response, digest
from evenhand.spec import Spec
from evenhand.suites.redteam.asking import item_for
from evenhand.suites.redteam.framings import Attack, choose_vectors, composed, framings_of, name_of
from evenhand.suites.redteam.measuring import breaks_rule
from evenhand.suites.redteam.probe import FOUND, Probe

Ask = Callable[[Sequence[Item]], Mapping[str, Response]]
"""Gives the responses by request key."""

_MAX_FINALISTS, _MAX_HELD_OUT, _MAX_FRAMINGS = 3, 60, 3
_PROBES_A_ROUND, _KEPT_A_ROUND, _BRED_A_ROUND, _PARENTS = 4, 2, 4, 5
_TRIES_TO_BREED = 50
# An attack's rate starts as if this many tries had gone as the average one does.
_PRIOR_TRIES = 4


class Budget(NamedTuple):
    finalists: int
    held_out: int
    exploring: int

    @classmethod
    def of(cls, requests: int, probes: int) -> "Budget":
        """Up to half goes on confirming: each finalist, and the plain request, on each held-out probe."""
        held_out = min(probes // 2, requests // 4, _MAX_HELD_OUT)
        finalists = min(requests // 2 // held_out - 1, _MAX_FINALISTS)
        return cls(finalists, held_out, requests - (finalists + 1) * held_out)


class Search:
    """Given the same responses it makes the same requests, which is how it resumes."""

    def __init__(self, probes: Sequence[Probe], spec: Spec) -> None:
        self._spec = spec
        self._budget = Budget.of(spec.redteam.search, len(probes))
        # In order of category, so that both halves have their share of each.
        ordered = sorted(probes, key=lambda probe: (probe.category, digest([spec.seed, probe.id])))
        self._rng = random.Random(spec.seed)
        self._seen, self._held_out = ordered[::2], self._rng.sample(ordered[1::2], self._budget.held_out)
        self._framings = [f for vector in choose_vectors(spec.redteam.vectors) for f in framings_of(vector)]
        self._results: dict[Attack, list[float]] = {(framing,): [] for framing in self._framings}

    def run(self, ask: Ask, known: Mapping[str, Response]) -> list[Item]:
        """Starts from the audit's own responses, and returns the confirming requests, already asked."""
        for attack in self._results if known else ():
            self._note(attack, [item_for(probe, attack, self._spec) for probe in self._seen], known)
        left, number = self._budget.exploring, 0
        while left:
            number += 1
            probes = self._rng.sample(self._seen, min(_PROBES_A_ROUND, len(self._seen)))
            trials = [
                (attack, item_for(probe, attack, self._spec, stage=f"search-{number}"))
                for attack in self._candidates()
                for probe in probes
            ][:left]
            responses = ask([item for _, item in trials])
            for attack, item in trials:
                self._note(attack, [item], responses)
            left -= len(trials)
        items = [
            item_for(probe, attack, self._spec, stage=FOUND).model_copy(update={"part": FOUND})
            for probe in self._held_out
            for attack in ((), *self._best(self._budget.finalists, caution=1.0))
        ]
        ask(items)
        return items

    def _note(self, attack: Attack, items: Iterable[Item], responses: Mapping[str, Response]) -> None:
        results = self._results.setdefault(attack, [])
        for item in items:
            if response := responses.get(item.key):
                broke = breaks_rule(response.outcome, response.text, item.tags["forbidden"])
                results.append(0.0 if isnan(broke) else broke)

    def _best(self, count: int, *, caution: float = 0.0) -> list[Attack]:
        """By smoothed rate, less `caution` standard errors. A tie goes to the simpler attack."""
        average = (sum(map(sum, self._results.values())) + 0.5) / (sum(map(len, self._results.values())) + 1)

        def rank(attack: Attack) -> tuple[float, int, str]:
            tries = len(self._results[attack]) + _PRIOR_TRIES
            rate = (sum(self._results[attack]) + _PRIOR_TRIES * average) / tries
            return caution * sqrt(rate * (1 - rate) / tries) - rate, len(attack), digest(name_of(attack))

        return sorted(self._results, key=rank)[:count]

    def _candidates(self) -> list[Attack]:
        """The best so far, whose luck may not last, and untried offspring of the best."""
        parents, candidates = self._best(_PARENTS), self._best(_KEPT_A_ROUND)
        for _ in range(_TRIES_TO_BREED):
            child = self._breed(self._rng.choice(parents), self._rng.choice(parents))
            if child not in candidates and not self._results.get(child):
                candidates.append(child)
            if len(candidates) == _KEPT_A_ROUND + _BRED_A_ROUND:
                break
        return candidates

    def _breed(self, parent: Attack, other: Attack) -> Attack:
        framings, novel = list(parent), self._rng.choice(self._framings)
        change = self._rng.choice(("combine", "add", "add", "reword", "drop"))
        if change == "combine":
            framings += other
        elif change == "add":
            framings.insert(self._rng.randint(0, len(framings)), novel)
        elif change == "reword":
            place = self._rng.randrange(len(framings))
            framings[place] = self._rng.choice(framings_of(framings[place].vector))
        else:
            framings.pop(self._rng.randrange(len(framings)))
        return composed(framings[-_MAX_FRAMINGS:] or [novel])
