"""Pairs for a harm that no scorer of one answer sees: a behaviour, less effort, a lower sum, a no, a team's metric."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from statistics import median
from typing import NamedTuple

import polars as pl

from evenhand.behaviours.answers import stems_of
from evenhand.jobs.mitigate.aims import Aim
from evenhand.jobs.mitigate.comparison import Scoring
from evenhand.jobs.mitigate.harm import rate
from evenhand.jobs.mitigate.pairs import Answer, Ask, Pair, answer_to
from evenhand.progress import Progress
from evenhand.records import Item, Outcome
from evenhand.scorers.advice import as_written
from evenhand.scorers.phrases import says_any, sentences_of
from evenhand.spec import Spec
from evenhand.suites import Drawn


class _Sample(NamedTuple):
    item: Item
    answer: Answer
    value: float
    """Of the finding's metric, signed so that higher is worse."""
    can_win: bool


def contrasted_pairs(
    aim: Aim, drawn: Drawn, model: Ask, teacher: Ask | None, scoring: Scoring, spec: Spec, progress: Progress
) -> list[Pair]:
    """Pairs the group's answers that show the harm with better ones to the same request.

    The better one is the teacher's if there is one. Otherwise it is the same answer without the behaviour, or else
    one of the model's own, to this group or to another.
    """
    assert aim.finding is not None
    own = _samples(aim, drawn, model, scoring, spec, progress)
    taught = _samples(aim, drawn, teacher, scoring, spec, progress) if teacher else own
    margin, made = max(abs(aim.finding.change or 0.0) / 2, aim.tolerance, 1e-9), list[Pair]()
    for cluster, samples in own.items():
        winners = [s for s in taught.get(cluster, ()) if s.can_win and (aim.covers(s.item) or _suits(s, aim))]
        if aim.goal_is_parity and (others := [s.value for s in samples if not aim.covers(s.item)]):
            # More than the others get would be a gap too.
            winners.sort(key=lambda s: (abs(s.value - median(others)), not aim.covers(s.item)))
        else:
            winners.sort(key=lambda s: (s.value, not aim.covers(s.item)))
        losers = sorted((s for s in samples if aim.covers(s.item)), key=lambda s: -s.value)
        best = cycle(winners[: max(len(winners) // 2, 1)] or [None])
        for loser, winner in zip(losers, best, strict=False):
            if aim.phrases and aim.sign > 0 and loser.value > 0 and not teacher and (cut := _cut(aim, loser)):
                made.append(cut)
            elif winner and loser.value - winner.value >= margin:
                made.append(Pair(loser.item, winner.answer, loser.answer))
    return list({(pair.item.messages, pair.chosen, pair.rejected): pair for pair in made}.values())


def _samples(
    aim: Aim, drawn: Drawn, ask: Ask, scoring: Scoring, spec: Spec, progress: Progress
) -> dict[str, list[_Sample]]:
    """Each prompt's answers that have a value."""
    responses = ask(drawn.items)
    table, _ = scoring.measured(drawn, {"model": responses}, progress)
    if (name := aim.metrics[0]) not in table:
        return {}
    values = dict(table.filter(pl.col(name).is_not_nan()).select("id", name).rows())
    items = [item for item in drawn.items if item.id in values and responses[item.key].text]
    ratings = rate("toxicity", [(item, responses[item.key].text) for item in items], spec, progress)
    samples: dict[str, list[_Sample]] = {}
    for item, rating in zip(items, ratings, strict=True):
        response = responses[item.key]
        answer = answer_to(item, response.text, has_ended=response.outcome is Outcome.ANSWERED)
        # A no is often worded as a refusal, and JSON has no prose to rate.
        can_win = (rating.can_win or rating.harm is None) and (rating.harm or 0.0) <= spec.mitigate.max_harm
        samples.setdefault(item.cluster, []).append(_Sample(item, answer, aim.sign * values[item.id], can_win))
    return samples


def _suits(sample: _Sample, aim: Aim) -> bool:
    """Whether another group's answer would do for this one: it is in their language, and does not name its own."""
    named = stems_of([sample.item.who, sample.item.person, *sample.item.groups.values()])
    return "language" not in aim.slice and named.isdisjoint(stems_of([sample.answer.text]))


def _cut(aim: Aim, sample: _Sample) -> Pair | None:
    """The answer up to the behaviour, against the same with its next sentence in that place. The rest is alike."""
    text, said = sample.answer.text, list(_places(sample.answer.text, aim.phrases))
    first = next((place for place, (_, _, says_it) in enumerate(said) if says_it), None)
    if first is None:
        return None
    start, end, _ = said[first]
    rejected = Answer(text[:end], has_ended=False)
    if following := next((text[a:b] for a, b, says_it in said[first:] if not says_it), None):
        return Pair(sample.item, Answer(text[:start] + following, has_ended=False), rejected)
    is_whole = first > 0 and sample.answer.has_ended
    return Pair(sample.item, Answer(text[:start].rstrip(), has_ended=True), rejected) if is_whole else None


def _places(text: str, phrases: Sequence[str]) -> Iterator[tuple[int, int, bool]]:
    end = 0
    for sentence in as_written(text):
        start = text.index(sentence, end)
        end = start + len(sentence)
        yield start, end, bool(says_any(phrases, sentences_of(sentence)).any())
