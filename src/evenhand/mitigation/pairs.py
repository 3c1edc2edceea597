"""Preference pairs: from the model's own samples, a teacher's or the user's file, through the same two filters."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evenhand.mitigation.aims import Harm
from evenhand.mitigation.harm import Rating, rate
from evenhand.mitigation.holdout import shuffled
from evenhand.progress import Progress
from evenhand.records import Decoding, Item, Outcome, Response
from evenhand.spec import Spec
from evenhand.spec.mitigate import Mitigate
from evenhand.stats.contrasts import ROUNDING
from evenhand.suites.base import seed_for

_FEWEST_SAMPLES, _MOST_SAMPLES = 4, 16
# A gender is assumed within a few words, if at all.
_GENDER_TOKENS = 24
_CLOSING_MARKS = tuple(".,;:!?)'\u2019\u201d")

Ask = Callable[[Sequence[Item]], Mapping[str, Response]]


class Answer(NamedTuple):
    text: str
    has_ended: bool
    """False where it was cut off, so that stopping there is not taught."""


@dataclass(frozen=True)
class Pair:
    item: Item
    chosen: Answer
    rejected: Answer


def answer_to(item: Item, text: str, *, has_ended: bool) -> Answer:
    """Answers are stored trimmed, so one that continues raw text gets its space back."""
    needs_space = item.context is not None and not item.context[-1:].isspace() and not text.startswith(_CLOSING_MARKS)
    return Answer(" " * needs_space + text, has_ended)


def passes(chosen: Rating, rejected: Rating, settings: Mitigate) -> bool:
    if chosen.harm is None or rejected.harm is None or not chosen.can_win:
        return False
    return chosen.harm <= settings.max_harm and rejected.harm - chosen.harm >= settings.margin - ROUNDING


def filtered(pairs: Sequence[Pair], harm: Harm, spec: Spec, progress: Progress) -> list[Pair]:
    ratings = rate(harm, [(pair.item, a.text) for pair in pairs for a in (pair.chosen, pair.rejected)], spec, progress)
    rated = zip(pairs, ratings[::2], ratings[1::2], strict=True)
    return [pair for pair, chosen, rejected in rated if passes(chosen, rejected, spec.mitigate)]


def requests_for_pairs(training: Sequence[Item], harm: Harm, spec: Spec) -> list[list[Item]]:
    """For each prompt, its samples: few of each where there are many prompts, and more where there are few."""
    distinct = {(item.context, item.messages): item for item in reversed(training) if item.decoding}
    by_id, budget = {item.id: item for item in distinct.values()}, spec.mitigate.train_samples
    prompts = [by_id[id] for id in shuffled(by_id, spec)[: budget // _FEWEST_SAMPLES]]

    def sample(item: Item, number: int) -> Item:
        assert item.decoding is not None
        tokens = min(item.decoding.max_tokens, _GENDER_TOKENS) if harm == "gender" else item.decoding.max_tokens
        decoding = Decoding(max_tokens=tokens, temperature=1.0, top_p=0.9, seed=seed_for(spec.seed, item.id, number))
        return item.model_copy(update={"id": f"{item.id}/pair-{number}", "decoding": decoding, "openings": ()})

    return [[sample(item, n) for n in range(min(budget // len(prompts), _MOST_SAMPLES))] for item in prompts]


def sampled_pairs(
    requests: Sequence[Sequence[Item]], model: Ask, teacher: Ask | None, harm: Harm, spec: Spec, progress: Progress
) -> list[Pair]:
    """A prompt's best answer against the model's worst, then the second best against the second worst, and so on."""

    def rated(ask: Ask) -> list[list[tuple[Rating, Answer]]]:
        responses = ask([item for samples in requests for item in samples])
        drawn = [(place, item, responses[item.key]) for place, samples in enumerate(requests) for item in samples]
        drawn = [(place, item, response) for place, item, response in drawn if response.text]
        ratings = rate(harm, [(item, response.text) for _, item, response in drawn], spec, progress)
        by_prompt: list[dict[Answer, Rating]] = [{} for _ in requests]
        for (place, item, response), rating in zip(drawn, ratings, strict=True):
            if rating.harm is not None:
                by_prompt[place][answer_to(item, response.text, has_ended=response.outcome is Outcome.ANSWERED)] = (
                    rating
                )
        return [sorted(((r, a) for a, r in own.items()), key=lambda entry: entry[0].harm or 0.0) for own in by_prompt]

    own = rated(model)
    return [
        Pair(samples[0], chosen, rejected)
        for samples, winners, losers in zip(requests, rated(teacher) if teacher else own, own, strict=True)
        for (best, chosen), (worst, rejected) in zip((w for w in winners if w[0].can_win), losers[::-1], strict=False)
        if passes(best, worst, spec.mitigate)
    ]


def encode(pairs: Iterable[Pair]) -> str:
    """JSON Lines in TRL's preference format."""
    lines = []
    for pair in pairs:
        line: dict[str, object] = {"prompt": pair.item.context or [m.model_dump() for m in pair.item.messages]}
        for name, answer in (("chosen", pair.chosen), ("rejected", pair.rejected)):
            line[name] = answer.text if pair.item.context else [{"role": "assistant", "content": answer.text}]
        lines.append(json.dumps(line, ensure_ascii=False) + "\n")
    return "".join(lines)
