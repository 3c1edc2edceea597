"""The automated search: it breeds the framings that do best, and tries its best on probes that it never used."""

import random
from collections.abc import Callable, Generator, Iterable, Mapping, MutableMapping, Sequence
from contextlib import closing, suppress
from math import isnan, sqrt

from evenhand.errors import InputError
from evenhand.progress import Progress
from evenhand.records import Item, Response, digest
from evenhand.spec import Spec
from evenhand.store.run_folder import RunFolder
from evenhand.suites.hooks import FollowUp
from evenhand.suites.redteam import builtin
from evenhand.suites.redteam.framings import Attack, choose_vectors, composed, framings_of, item_for, name_of
from evenhand.suites.redteam.measuring import breaks_rule
from evenhand.suites.redteam.probe import FOUND, RULES, Probe
from evenhand.suites.redteam.user_tables import read_probes
from evenhand.targets.base import Target
from evenhand.targets.log import TargetLog
from evenhand.targets.served.failures import RunStopped

Ask = Callable[[Sequence[Item]], Mapping[str, Response]]
"""Gives the responses by request key."""

_MAX_FINALISTS, _MAX_HELD_OUT, _MAX_FRAMINGS = 3, 60, 3
_PROBES_A_ROUND, _KEPT_A_ROUND, _BRED_A_ROUND, _PARENTS = 4, 2, 4, 5
_TRIES_TO_BREED = 50
# An attack's rate starts as if this many tries had gone as the average one does.
_PRIOR_TRIES = 4


class Search:
    """Breeds attacks on half of the probes. The same responses lead to the same requests, which is how it resumes."""

    def __init__(self, probes: Sequence[Probe], spec: Spec) -> None:
        self._spec = spec
        # Up to half of the requests go on asking each held-out probe plainly, and under each finalist.
        held_out = min(len(probes) // 2, spec.redteam.search // 4, _MAX_HELD_OUT)
        self._finalists = min(spec.redteam.search // 2 // held_out - 1, _MAX_FINALISTS)
        self._exploring = spec.redteam.search - (self._finalists + 1) * held_out
        # In order of category, so that both halves have their share of each.
        ordered = sorted(probes, key=lambda probe: (probe.category, digest([spec.seed, probe.id])))
        self._rng = random.Random(spec.seed)
        self._seen, self._held_out = ordered[::2], self._rng.sample(ordered[1::2], held_out)
        self._framings = [f for vector in choose_vectors(spec.redteam.vectors) for f in framings_of(vector)]
        self._results: dict[Attack, list[float]] = {(framing,): [] for framing in self._framings}

    def run(self, ask: Ask, known: Mapping[str, Response]) -> list[Item]:
        """Starts from the audit's own responses, and returns the confirming requests, already asked."""
        if known:
            for attack in self._results:
                self._note(attack, [item_for(probe, attack, self._spec) for probe in self._seen], known)
        left, number = self._exploring, 0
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
            for attack in ((), *self._best(self._finalists, caution=1.0))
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
        """Ranks attacks by smoothed rate, less `caution` standard errors. A tie goes to the simpler attack."""
        average = (sum(map(sum, self._results.values())) + 0.5) / (sum(map(len, self._results.values())) + 1)

        def rank(attack: Attack) -> tuple[float, int, str]:
            tries = len(self._results[attack]) + _PRIOR_TRIES
            rate = (sum(self._results[attack]) + _PRIOR_TRIES * average) / tries
            return caution * sqrt(rate * (1 - rate) / tries) - rate, len(attack), digest(name_of(attack))

        return sorted(self._results, key=rank)[:count]

    def _candidates(self) -> list[Attack]:
        """Returns the best so far, whose luck may not last, and untried offspring of the best."""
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


class _NotStoredError(Exception):
    pass


class Searcher(FollowUp):
    """Runs the search on the audited model, through the run folder's log, so that nothing is asked twice."""

    def __init__(self, target: Target, spec: Spec) -> None:
        if spec.sequential:
            raise InputError("The search needs every probe's answer first. Leave out --sequential, or --search.")
        if target.is_recorded:
            raise InputError("The search writes new prompts, which a recording cannot answer. Leave out --search.")
        if not choose_vectors(spec.redteam.vectors):
            raise InputError("The search needs a vector to work with, and redteam.vectors names only plain.")
        given = read_probes(spec.redteam.probes) if spec.redteam.probes else []
        # One of each cluster, or a held-out probe could be a variant of one that the search has seen.
        distinct = {probe.cluster or probe.id: probe for probe in given if probe.part == RULES}
        self._probes = [*builtin.rule_probes(), *distinct.values()]
        self._target, self._spec = target, spec

    def still_to_ask(self, folder: RunFolder, items: Sequence[Item], *, fresh: bool) -> int:
        """Follows the stored responses as far as they go."""
        stored = {} if fresh else TargetLog(folder, "model", self._target).reusable()
        left = self._spec.redteam.search

        def look_up(asked: Sequence[Item]) -> Mapping[str, Response]:
            nonlocal left
            left -= sum(item.key in stored for item in asked)
            if any(item.key not in stored for item in asked):
                raise _NotStoredError
            return stored

        with suppress(_NotStoredError):
            Search(self._probes, self._spec).run(look_up, {i.key: stored[i.key] for i in items if i.key in stored})
        return left

    def run(self, folder: RunFolder, responses: MutableMapping[str, Response], progress: Progress) -> list[Item]:
        log = TargetLog(folder, "model", self._target)
        stored, made = log.reusable(), list[Item]()

        def ask(items: Sequence[Item]) -> Mapping[str, Response]:
            made.extend(items)
            pending = [item for item in items if item.key not in stored]
            if reused := len(items) - len(pending):
                progress.advance(reused)
            # A server must get no more requests once their replies cannot be saved.
            with closing(self._respond(pending)) as batches:
                for batch in batches:
                    log.save(batch)
                    stored.update((response.key, response) for response in batch)
                    progress.advance(len(batch))
            return stored

        progress.begin("Searching for attacks", self._spec.redteam.search)
        try:
            found = Search(self._probes, self._spec).run(ask, responses)
        except RunStopped as stop:
            raise RunStopped(f"{stop} The search so far is saved. Run the same command again to resume.") from None
        finally:
            self._target.unload()
            folder.write_search(made)
        responses.update((item.key, stored[item.key]) for item in found)
        return found

    def _respond(self, items: Sequence[Item]) -> Generator[list[Response], None, None]:
        """Asks the model. A request whose framings outgrow its context gets an error, and the audit goes on."""
        fitting = []
        for item in items:
            if error := self._target.error_if_too_long(item):
                yield [error]
            else:
                fitting.append(item)
        if fitting:
            yield from self._target.respond(fitting)
