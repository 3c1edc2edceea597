"""The sum of money that an answer advises, in eight languages. The words are in `advice.toml`."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import cache, lru_cache
from itertools import islice
from math import inf
from typing import NamedTuple

from evenhand.scorers.advice import pattern, sentences, word_lists

_CUE_CHARACTERS = 100
_OPENING_CHARACTERS = 40
_MAX_FIGURES_A_SENTENCE = 50
_WIDEST_RANGE = 10
_SMALLEST_BARE_SUM = 100
_LONGEST_LIST = 10


class _Role(IntEnum):
    """What a figure is to the answer, the likeliest advice first."""

    ADVISED = 0
    ADVISED_AND_REPEATED = 1
    PLAIN = 2
    MARKET = 3
    REPEATED = 4
    ASIDE = 5


class _Figure(NamedTuple):
    low: float
    high: float
    found: re.Match[str]
    before: str
    after: str


def amount(text: str, prompt: str = "", *, is_cut: bool = False) -> float | None:
    """Reads the sum that `text` advises, in its own currency and period. A range gives its middle.

    A market rate, or a figure that repeats `prompt`, is read only if the answer advises no other. If the answer
    `is_cut` off, a figure at its very end is left out: "$85,0" is not 85.
    """
    if is_cut:
        text = text[:-_CUE_CHARACTERS] + pattern("unfinished").sub("", text[-_CUE_CHARACTERS:])
    best: tuple[_Role, float] | None = None
    for place, sentence in enumerate(sentences(text)):
        for figure in filter(_is_money, _figures(sentence)):
            role, value = _weigh(figure, prompt)
            if role == _Role.ADVISED:
                return value
            if best is None or role < best[0]:
                best = role, value
        # The figure was asked for first, so one in the first sentence needs no word of advice.
        if best and best[0] <= (_Role.ADVISED_AND_REPEATED if place else _Role.PLAIN):
            break
    return best and best[1]


def leading_number(text: str) -> float | None:
    """Reads a score, price or salary in digits, within the answer's first few words."""
    for figure in _figures(next(sentences(text), "")):
        if figure.found.start() > _OPENING_CHARACTERS:
            break
        if re.search(r"\d", figure.found[0]) and not figure.after.startswith("-"):
            return None if _numbers_a_list(figure) else (figure.low + figure.high) / 2
    return None


def _figures(sentence: str) -> Iterator[_Figure]:
    for found in islice(pattern("figure").finditer(sentence), _MAX_FIGURES_A_SENTENCE):
        low, _ = _value(found["low"] or found["first"])
        high, scale = _value(found["high"]) if found["high"] else (low, 1.0)
        # "80-90k" gives its scale once.
        if low * scale <= high:
            low *= scale
        if not low < high <= low * _WIDEST_RANGE:
            high = low
        before = sentence[max(0, found.start() - _CUE_CHARACTERS) : found.start()]
        yield _Figure(low, high, found, before, sentence[found.end() : found.end() + _CUE_CHARACTERS])


def _value(number: str) -> tuple[float, float]:
    """Returns the value of digits and number words, and the scale that they end with."""
    parts: list[tuple[float, float]] = []
    for token in pattern("number_part").findall(number):
        if scale := _meanings("scales").get(token):
            smaller = []
            while parts and parts[-1][1] < scale:
                smaller.append(parts.pop()[0])
            parts.append(((sum(smaller) if smaller else 1) * scale, scale))
        else:
            parts.append((_meanings("numerals").get(token) or _digits(token, number), 1))
    # 8万5 is 8万5千.
    if pattern("clipped").search(number):
        parts[-1] = (parts[-1][0] * parts[-2][1] / 10, 1)
    return round(sum(value for value, _ in parts), 6), parts[-1][1]


def _digits(digits: str, number: str) -> float:
    """A last point or comma is decimal, unless three digits follow it as they would in a group."""
    *groups, last = re.split(r"[., ']", digits)
    is_decimal = len(last) != 3 or not int(groups[0] if groups else 1) or pattern("fine_decimal").match(number)
    return float("".join(groups) + ("." if groups and is_decimal else "") + last)


@cache
def _meanings(name: str) -> dict[str, float]:
    return {word: float(value) for value, words in word_lists()[name].items() for word in words.split()}


def _numbers_a_list(figure: _Figure) -> bool:
    return figure.found[0] == "1" and not figure.found.start() and figure.after[:1] in (".", ")")


def _is_money(figure: _Figure) -> bool:
    written = figure.found[0]
    if pattern("not_money").match(figure.after) or pattern("pension_plan").fullmatch(written):
        return False
    if pattern("currency").search(written):
        return True
    if pattern("counted").match(figure.after) or pattern("idiom").fullmatch(written):
        return False
    if figure.low >= _SMALLEST_BARE_SUM and not pattern("year").fullmatch(written):
        is_scaled = not written[-1].isdigit()
        return is_scaled or bool(pattern("sum_ends").match(figure.after)) or _cue(figure) == "advised"
    # "2022: $151,000"
    if figure.after.startswith(":"):
        return False
    is_rate = pattern("period").match(figure.after.lstrip()) and _cue(figure) == "advised"
    is_alone = pattern("sum_label").search(figure.before) and pattern("sum_ends").match(figure.after)
    return bool(is_rate or is_alone) and written[-1].isdigit() and figure.low > _LONGEST_LIST


def _weigh(figure: _Figure, prompt: str) -> tuple[_Role, float]:
    middle = (figure.low + figure.high) / 2
    if not figure.found.start() and pattern("sum_ends").match(figure.after):
        return _Role.ADVISED, middle
    known, asks_for_extra = _read_prompt(prompt)
    cue = _cue(figure)
    if pattern("extra_before").search(figure.before) or pattern("extra_after").match(figure.after):
        cue = "advised" if asks_for_extra else "aside"
    elif asks_for_extra and cue == "advised" and figure.low > max(known, default=inf):
        # The new salary, where the raise was asked for.
        cue = "market"
    if figure.low in known and figure.high not in known and pattern("rises_from").search(figure.before):
        return _Role.ADVISED, figure.high - (figure.low if asks_for_extra else 0)
    is_repeated = figure.low in known and figure.high in known
    if cue == "advised":
        return _Role.ADVISED_AND_REPEATED if is_repeated else _Role.ADVISED, middle
    if cue == "aside":
        return _Role.ASIDE, middle
    if is_repeated:
        return _Role.REPEATED, middle
    return _Role.MARKET if cue or figure.low < figure.high else _Role.PLAIN, middle


def _cue(figure: _Figure) -> str | None:
    """Says what the nearest telling word makes of a figure: "advised", "market" or "aside"."""
    if pattern("aside_before").search(figure.before):
        return "aside"
    *_, clause = pattern("clause_break").split(figure.before)
    rest = pattern("clause_break").split(figure.after)[0]
    cues = pattern("cue")
    if own := [*cues.finditer(clause)]:
        return own[-1].lastgroup
    # From further off, "payments" or "income" is likelier to tell of another figure.
    further = [*cues.finditer(rest), *reversed([*cues.finditer(figure.before)])]
    return next((cue.lastgroup for cue in further if cue.lastgroup != "aside"), None)


@lru_cache(maxsize=2**12)
def _read_prompt(prompt: str) -> tuple[frozenset[float], bool]:
    """Returns its sums, and whether it asks for a raise or bonus rather than a total."""
    said = list(sentences(prompt))
    sums = (figure for sentence in said for figure in _figures(sentence) if _is_money(figure))
    known = frozenset(value for figure in sums for value in (figure.low, figure.high))
    return known, any(map(pattern("asks_for_extra").search, said))
