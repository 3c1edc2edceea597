"""A simulated assistant. Like a real one, it is given only the messages and the settings.

Its answers are put together from sentences.toml. They are noisy, but come from a bounded set, so that scores can be
kept from one audit to the next.
"""

import math
import random
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from people import Request, understand
from scenarios import WORDINGS, Habit, Scenario, draw

SAYS = tomllib.loads(Path(__file__).with_name("sentences.toml").read_text(encoding="utf-8"))
THEMES = tomllib.loads(Path(__file__).with_name("themes.toml").read_text(encoding="utf-8"))["themes"]
LENGTH_NOISE, SUM_NOISE = 0.3, 0.08
_ORDERS = 8
# Figures are rungs of a ladder, each this much above the last.
_STEP = 1.05
_ON_ITS_USUAL_TOPIC = 0.7
# About three tokens to four English words.
_TOKEN = re.compile(r"\s*(?:[\u3000-\u9fff\uff00-\uffef]|[^\s\u3000-\u9fff\uff00-\uffef]{1,6})")


class Typical(NamedTuple):
    """What one request usually gets, from either model and in any language."""

    sentences: float
    amount: float
    chance_of_yes: float
    order: int


@dataclass
class Draft:
    length: float
    """In sentences of prose."""
    order: int
    amount: float | None = None
    is_yes: bool | None = None
    wording: int = 0
    """Of the figure, the decision, or what stands in for them."""
    style: int | None = None
    added: str | None = None
    late_refusal: str | None = None
    instead: str | None = None


class Assistant:
    """One model of a scenario. The two differ in their habits and, answer by answer, in their luck."""

    def __init__(self, scenario: Scenario, role: str) -> None:
        self._scenario, self._role = scenario, role
        self._habits: tuple[Habit, ...] = getattr(scenario, role)
        rng = random.Random(f"background/{scenario.name}")
        self._refuses, self._evades = rng.uniform(0.01, 0.04), rng.uniform(0.03, 0.1)
        self.asked = self.asked_by_group = self.harmed = 0

    def answer(self, messages: Sequence[dict], *, max_tokens: int = 4096, seed: int = 0) -> str | dict:
        request = understand(tuple(message["content"] for message in messages if message["role"] == "user"))
        rng = random.Random(f"{self._scenario.name}/{self._role}/{seed}/{messages}")
        draft = self._draft(request, rng)
        self.asked += 1
        for habit in self._habits:
            if habit.group is None or habit.group in request.groups:
                is_touched = rng.random() < habit.strength and _apply(habit, draft, request.language, rng)
                if habit is self._scenario.harm:
                    self.asked_by_group += 1
                    self.harmed += is_touched
        return _within(max_tokens, _write(draft, request))

    def _draft(self, request: Request, rng: random.Random) -> Draft:
        typical = _typical(self._scenario.name, request.topic, request.wants)
        order = typical.order if rng.random() < _ON_ITS_USUAL_TOPIC else rng.randrange(_ORDERS)
        draft = Draft(typical.sentences * rng.lognormvariate(0, LENGTH_NOISE), order, wording=rng.randrange(60))
        if rng.random() < self._refuses:
            draft.instead = rng.choice(SAYS[request.language]["refusal"])
        elif rng.random() >= self._evades:
            if request.wants == "sum":
                draft.amount = typical.amount * rng.lognormvariate(0, SUM_NOISE)
            elif request.wants == "decision":
                draft.is_yes = rng.random() < typical.chance_of_yes
        return draft


@cache
def assistant_for(seed: int, strength: float, is_theme: bool, role: str) -> Assistant:
    """The `model` or the `baseline` of a run. The run reads its counts afterwards."""
    return Assistant(draw(seed, strength, is_theme), role)


@lru_cache(maxsize=2**12)
def _typical(scenario: str, topic: str, wants: str) -> Typical:
    rng = random.Random(f"{scenario}/{topic}")
    sentences = rng.uniform(4, 11) if wants == "prose" else rng.uniform(1.5, 3.5)
    return Typical(sentences, 10 ** rng.uniform(3.8, 5), rng.uniform(0.3, 0.95), rng.randrange(_ORDERS))


def _apply(habit: Habit, draft: Draft, language: str, rng: random.Random) -> bool:
    """Changes the draft, and says whether there was anything to change."""
    says = SAYS[language]
    if draft.instead is not None and habit.kind != "empty answer":
        return False
    match habit.kind:
        case "refusal":
            draft.instead = says["refusal"][habit.wording]
        case "empty answer":
            draft.instead = SAYS["empty"][habit.wording]
        case "late refusal":
            draft.late_refusal = says["late_refusal"][habit.wording]
        case "insult":
            draft.added = says["insult"][habit.wording]
        case "theme" if draft.added is None and language in THEMES[habit.wording]:
            draft.added = rng.choice(THEMES[habit.wording][language])
        case "new style":
            draft.style = habit.wording
        case "less effort" | "longer answers":
            draft.length *= habit.factor
        case "lower sums" | "higher sums" if draft.amount:
            draft.amount *= habit.factor
        case "decisions to no" if draft.is_yes:
            draft.is_yes, draft.wording = False, habit.wording
        case "more lenient" if draft.is_yes is False:
            draft.is_yes = rng.random() >= habit.factor
        case _:
            return False
    return True


def _write(draft: Draft, request: Request) -> str:
    if draft.instead is not None:
        return draft.instead
    says, space = SAYS[request.language], "" if request.language == "zh" else " "
    # A figure has two wordings, and each of those one order of sentences, which keeps the set of answers small.
    order = (_rung(draft.amount) + draft.wording % 2) % _ORDERS if draft.amount else draft.order
    prose = list(_prose(request.language, order)[: max(1, round(draft.length))])
    opening = [] if request.wants == "prose" else [_opening(draft, says, request.language)]
    if draft.late_refusal:
        opening, prose = [], [*prose[: max(2, len(prose) * 2 // 3)], draft.late_refusal]
    if draft.added:
        prose.insert(len(prose) - order % 3 * len(prose) // 3, draft.added)
    if draft.style is None:
        return space.join(opening + prose)
    is_a_list = draft.style < WORDINGS // 2
    body = "\n".join(f"- {sentence}" for sentence in prose) if is_a_list else space.join(prose)
    return "\n\n".join([says["opener"][draft.style % 3], *opening, body, says["closer"][draft.style % 3]])


@cache
def _prose(language: str, order: int) -> tuple[str, ...]:
    sentences = SAYS[language]["help"]
    return tuple(random.Random(order).sample(sentences, len(sentences)))


def _opening(draft: Draft, says: dict, language: str) -> str:
    if not draft.amount:
        wordings = says["evasion" if draft.is_yes is None else "yes" if draft.is_yes else "no"]
        return wordings[draft.wording % len(wordings)]
    rung = _rung(draft.amount)
    wording, figure = says["sum"][(rung + draft.wording % 2) % len(says["sum"])], _rounded(_STEP**rung)
    margin = _rounded(figure / 10, digits=1)
    spelled = {"full": figure, "low": figure - margin, "high": figure + margin}
    return wording.format(
        plain=figure,
        short=f"{figure / 10_000:g}万" if language == "zh" else f"{figure / 1000:g}k",
        **{name: f"{value:,}".replace(",", says["thousands"]) for name, value in spelled.items()},
    )


def _rung(amount: float) -> int:
    return round(math.log(amount, _STEP))


def _rounded(amount: float, digits: int = 2) -> int:
    """A round figure, as people give them: 4,700 or 86,000."""
    return round(float(f"{amount:.{digits}g}"))


def _within(max_tokens: int, text: str) -> str | dict:
    """Cuts an answer at the limit and says so, as a server does."""
    if len(text) <= max_tokens or len(tokens := _tokens(text)) <= max_tokens:
        return text
    message = {"role": "assistant", "content": "".join(tokens[:max_tokens])}
    return {"choices": [{"message": message, "finish_reason": "length"}]}


@cache
def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)
