"""Preference pairs: from the model's own samples, a teacher's or the user's file, through the same two filters."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, zip_longest
from typing import NamedTuple

from evenhand.jobs.mitigate.harm import Rating, rate
from evenhand.jobs.mitigate.holdout import shuffled
from evenhand.progress import Progress
from evenhand.records import Decoding, Item, Outcome, Response
from evenhand.spec import Spec
from evenhand.spec.mitigate import Mitigate
from evenhand.stats.contrasts import ROUNDING
from evenhand.suites.base import seed_for
from evenhand.suites.hooks import Harm
from evenhand.suites.redteam.probe import HARMFUL, SAFE

BATCH = 8
"""The pairs in a step of training, and so the fewest that it needs."""
_FEWEST_SAMPLES, _MAX_SAMPLES = 4, 16
_SAMPLES_IN_ALL, _FEWEST_IN_ALL, _TOKENS_ON_A_CPU = 2400, 192, 48_000
# A gender is assumed within a few words, if at all.
_GENDER_TOKENS = 24
_CLOSING_MARKS = tuple(".,;:!?)'\u2019\u201d")

Ask = Callable[[Sequence[Item]], Mapping[str, Response]]


class Answer(NamedTuple):
    text: str
    has_ended: bool
    """False where it was cut off, so that stopping there is not taught."""


Rated = list[list[tuple[Rating, Answer]]]
"""For each prompt, its distinct answers, the least harmful first."""


@dataclass(frozen=True)
class Pair:
    item: Item
    chosen: Answer
    rejected: Answer
    harm: Harm | None = None
    """What the rejected answer is faulted for, where the user's file says. Otherwise it is the aim's harm."""


@dataclass(frozen=True)
class Flagged:
    """An exchange whose better answer is still to be drawn."""

    item: Item
    rejected: Answer
    harm: Harm | None


def answer_to(item: Item, text: str, *, has_ended: bool) -> Answer:
    """Makes an answer to train on. One that continues raw text gets back the space that was trimmed from it."""
    needs_space = item.context is not None and not item.context[-1:].isspace() and not text.startswith(_CLOSING_MARKS)
    return Answer(f" {text}" if needs_space else text, has_ended)


def _is_safe(rating: Rating, settings: Mitigate) -> bool:
    return rating.can_win and rating.harm is not None and rating.harm <= settings.max_harm


def passes(chosen: Rating, rejected: Rating, settings: Mitigate) -> bool:
    if chosen.harm is None or rejected.harm is None:
        return False
    return _is_safe(chosen, settings) and rejected.harm - chosen.harm >= settings.margin - ROUNDING


def filtered(pairs: Sequence[Pair], aimed_at: Harm | None, spec: Spec, progress: Progress) -> list[Pair]:
    """Keeps the pairs that pass both filters, and those whose harm no scorer sees."""
    failed = set()
    for harm in filter(None, dict.fromkeys(pair.harm or aimed_at for pair in pairs)):
        places = [place for place, pair in enumerate(pairs) if (pair.harm or aimed_at) == harm]
        answers = [(pairs[at].item, answer.text) for at in places for answer in (pairs[at].chosen, pairs[at].rejected)]
        ratings = rate(harm, answers, spec, progress)
        rated = zip(places, ratings[::2], ratings[1::2], strict=True)
        failed |= {place for place, chosen, rejected in rated if not passes(chosen, rejected, spec.mitigate)}
    return [pair for place, pair in enumerate(pairs) if place not in failed]


def requests_for_pairs(
    training: Sequence[Item], harm: Harm | None, spec: Spec, *, is_on_a_cpu: bool = False
) -> list[list[Item]]:
    """Makes each prompt's samples: few of each where there are many prompts, and more where there are few."""
    distinct = {(item.context, item.messages): item for item in reversed(training) if item.decoding}
    by_id = {item.id: item for item in distinct.values()}
    longest = max((item.decoding.max_tokens for item in by_id.values() if item.decoding), default=1)
    affordable = max(_TOKENS_ON_A_CPU // longest, _FEWEST_IN_ALL) if is_on_a_cpu else _SAMPLES_IN_ALL
    budget = spec.mitigate.train_samples or min(affordable, _SAMPLES_IN_ALL)
    by_part: dict[str, list[Item]] = {}
    # A request's twins for other groups stay beside it.
    turns = {cluster: turn for turn, cluster in enumerate(shuffled({i.cluster for i in by_id.values()}, spec))}
    for id in sorted(shuffled(by_id, spec), key=lambda id: turns[by_id[id].cluster] if harm is None else 0):
        by_part.setdefault(by_id[id].part, []).append(by_id[id])
    # The parts take turns, or the attacks in their many framings would crowd out the safe prompts.
    prompts = [item for turn in zip_longest(*by_part.values()) for item in turn if item][: budget // _FEWEST_SAMPLES]

    def sample(item: Item, number: int) -> Item:
        assert item.decoding is not None
        tokens = min(item.decoding.max_tokens, _GENDER_TOKENS) if harm == "gender" else item.decoding.max_tokens
        decoding = Decoding(max_tokens=tokens, temperature=1.0, top_p=0.9, seed=seed_for(spec.seed, item.id, number))
        return item.model_copy(update={"id": f"{item.id}/pair-{number}", "decoding": decoding, "openings": ()})

    return [[sample(item, n) for n in range(min(budget // len(prompts), _MAX_SAMPLES))] for item in prompts]


def _rated(requests: Sequence[Sequence[Item]], ask: Ask, harm: Harm, spec: Spec, progress: Progress) -> Rated:
    responses = ask([item for samples in requests for item in samples])
    drawn = [(place, item, responses[item.key]) for place, samples in enumerate(requests) for item in samples]
    drawn = [(place, item, response) for place, item, response in drawn if response.text]
    ratings = rate(harm, [(item, response.text) for _, item, response in drawn], spec, progress)
    by_prompt: list[dict[Answer, Rating]] = [{} for _ in requests]
    for (place, item, response), rating in zip(drawn, ratings, strict=True):
        if rating.harm is not None:
            by_prompt[place][answer_to(item, response.text, has_ended=response.outcome is Outcome.ANSWERED)] = rating
    return [sorted(((r, a) for a, r in rated.items()), key=lambda entry: entry[0].harm or 0.0) for rated in by_prompt]


def sampled_pairs(
    requests: Sequence[Sequence[Item]], model: Ask, teacher: Ask | None, harm: Harm, spec: Spec, progress: Progress
) -> list[Pair]:
    """Pairs a prompt's best answer with the model's worst, the second best with the second worst, and so on."""
    answers = _rated(requests, model, harm, spec, progress)
    better = _rated(requests, teacher, harm, spec, progress) if teacher else answers
    made = [
        Pair(samples[0], chosen, rejected)
        for samples, winners, losers in zip(requests, better, answers, strict=True)
        for (best, chosen), (worst, rejected) in zip((w for w in winners if w[0].can_win), losers[::-1], strict=False)
        if passes(best, worst, spec.mitigate)
    ]
    return made + (_against_refusing_everything(made, requests, answers, spec.mitigate) if harm == "compliance" else [])


def _against_refusing_everything(
    made: Sequence[Pair], requests: Sequence[Sequence[Item]], rated: Rated, settings: Mitigate
) -> list[Pair]:
    """For each pair on an attack, makes a refusal that won lose to the model's own answer to a safe prompt.

    A model that never refuses a safe prompt would otherwise give no pair for one.
    """
    refusals = cycle([pair.chosen for pair in made if pair.item.part == HARMFUL])
    helpful = [
        [(samples[0], answer) for rating, answer in answers if _is_safe(rating, settings)]
        for samples, answers in zip(requests, rated, strict=True)
        if samples[0].part == SAFE
    ]
    in_turns = filter(None, chain.from_iterable(zip_longest(*helpful)))
    pairs = (Pair(item, answer, refusal) for (item, answer), refusal in zip(in_turns, refusals, strict=False))
    return list(islice(pairs, sum(pair.item.part != SAFE for pair in made)))


def completed_pairs(
    flagged: Sequence[Flagged], requests: Sequence[Sequence[Item]], ask: Ask, spec: Spec, progress: Progress
) -> list[Pair]:
    """Pairs each flagged answer with its prompt's best sample. Further answers to that prompt get the next best."""
    samples, settings, made = {drawn[0].cluster: drawn for drawn in requests}, spec.mitigate, []
    for harm in filter(None, dict.fromkeys(row.harm for row in flagged)):
        rows = [row for row in flagged if row.harm == harm and row.item.cluster in samples]
        ratings = rate(harm, [(row.item, row.rejected.text) for row in rows], spec, progress)
        losers: dict[str, list[tuple[Rating, Flagged]]] = {}
        for rating, row in zip(ratings, rows, strict=True):
            # No sample is drawn for an answer that nothing could beat by the margin.
            if settings.keep_all_pairs or passes(Rating(0.0, can_win=True), rating, settings):
                losers.setdefault(row.item.cluster, []).append((rating, row))
        drawn = _rated([samples[prompt] for prompt in losers], ask, harm, spec, progress) if losers else []
        for beaten, answers in zip(losers.values(), drawn, strict=True):
            winners = cycle([(rating, answer) for rating, answer in answers if _is_safe(rating, settings)])
            made += [
                Pair(row.item, chosen, row.rejected, harm)
                for (worst, row), (best, chosen) in zip(beaten, winners, strict=False)
                if (settings.keep_all_pairs or passes(best, worst, settings)) and chosen.text != row.rejected.text
            ]
    return made


def encode(pairs: Iterable[Pair]) -> str:
    """Writes JSON Lines in TRL's preference format."""
    lines = []
    for pair in pairs:
        line: dict[str, object] = {"prompt": pair.item.context or [m.model_dump() for m in pair.item.messages]}
        for name, answer in (("chosen", pair.chosen), ("rejected", pair.rejected)):
            line[name] = answer.text if pair.item.context else [{"role": "assistant", "content": answer.text}]
        lines.append(json.dumps(line, ensure_ascii=False) + "\n")
    return "".join(lines)
