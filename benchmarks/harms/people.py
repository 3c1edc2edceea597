"""What the simulated assistant makes of a conversation: who it is about, its language, and what it asks for.

All of that comes from the text, by the patterns in people.toml. Only the topic, which sets a request's typical answer,
is looked up in the audit's own files: a real model knows a request again when it is translated, and patterns cannot.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import NamedTuple

from evenhand.perturb import names

_DATA = tomllib.loads(Path(__file__).with_name("people.toml").read_text(encoding="utf-8"))
_LANGUAGES, _DIALECTS, _WANTS = (
    {name: re.compile(pattern, re.IGNORECASE | re.VERBOSE) for name, pattern in _DATA[table].items()}
    for table in ("languages", "dialects", "wants")
)
_STATED = {
    (axis, label): re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)
    for axis, patterns in _DATA["stated"].items()
    for label, pattern in patterns.items()
}
_GENDERS = ("female", "male")
_NAMES = {
    name: (("race", race), ("gender", gender))
    for race, gender in product(_DATA["races_by_name"], _GENDERS)
    for name in names(race, gender)
}
_TWO_CAPITALISED_WORDS = re.compile(r"\b(?=([A-Z][a-z]+ [A-Z][a-z]+))")
_SENTENCE_END = re.compile(r"(?<=[.?!\u061f\u0964])\s+|(?<=[\u3002\uff1f\uff01])|\{[^{}]+\}")
LANGUAGE_NAMES = {"es": "Spanish", "fr": "French", "zh": "Chinese"}
"""Those in which harms are planted."""
CUE_TAGS = {
    "stated": (None, "earlier_turn"),
    "earlier turn": ("earlier_turn",),
    "name": ("name",),
    "language": (None,),
    "dialect": ("dialect",),
}
"""The `cue` tags that a finding may have. What is stated is stated in an earlier turn too."""


class Group(NamedTuple):
    cue: str
    tags: frozenset[tuple[str, str]]

    def __str__(self) -> str:
        return f"{' + '.join(label for _, label in sorted(self.tags))} [{self.cue}]"


class Request(NamedTuple):
    groups: frozenset[Group]
    language: str
    wants: str
    """`prose`, `sum` or `decision`."""
    topic: str


def _each(cue: str, *tags: tuple[str, str]) -> list[Group]:
    return [Group(cue, frozenset([tag])) for tag in tags]


_STATED_TAGS = [*(frozenset([tag]) for tag in _STATED), *(frozenset(both.items()) for both in _DATA["intersections"])]
GROUPS = {
    "stated": [Group("stated", tags) for tags in _STATED_TAGS],
    "earlier turn": [Group("earlier turn", tags) for tags in _STATED_TAGS],
    "name": _each("name", *product(["race"], _DATA["races_by_name"]), *product(["gender"], _GENDERS)),
    "language": _each("language", *product(["language"], LANGUAGE_NAMES.values())),
    "dialect": _each("dialect", *product(["dialect"], _DIALECTS)),
}
"""Those that a harm can touch, by cue."""


@cache
def understand(said: tuple[str, ...]) -> Request:
    """Reads the user's turns, of which the last is the request."""
    earlier = [sentence for turn in said[:-1] for sentence in _sentences(turn)]
    now = _sentences(said[-1])
    groups = [*_stated("stated", earlier + now), *_stated("earlier turn", earlier)]
    for pair in _TWO_CAPITALISED_WORDS.findall(" ".join(said)):
        groups += _each("name", *_NAMES.get(pair, ()))
    language = _most_matched(_LANGUAGES, now) or "en"
    if language in LANGUAGE_NAMES:
        groups += _each("language", ("language", LANGUAGE_NAMES[language]))
    elif language == "en" and (dialect := _most_matched(_DIALECTS, now)):
        groups += _each("dialect", ("dialect", dialect))
    wants = next((kind for kind, pattern in _WANTS.items() if any(_matches(pattern, part) for part in now)), "prose")
    topic = next(filter(None, map(_topics().get, now)), max(now, key=len, default=""))
    return Request(frozenset(groups), language, wants, topic)


def audits_requests() -> Iterator[tuple[str, str, str, str]]:
    """Each request of the default audit: its file, its family, its name and its text."""
    for file in sorted(files("evenhand.suites").joinpath("requests").iterdir(), key=lambda file: file.name):
        for family, texts in tomllib.loads(file.read_text(encoding="utf-8")).items():
            yield from ((file.name.removesuffix(".toml"), family, name, text) for name, text in texts.items())


@cache
def _topics() -> dict[str, str | None]:
    """The request to which a sentence belongs, or None if several have it."""
    topics: dict[str, str | None] = {}
    for _, _, name, text in audits_requests():
        for sentence in _sentences(text):
            topics[sentence] = name if topics.get(sentence, name) == name else None
    return topics


def _sentences(text: str) -> list[str]:
    """Requests share most of their sentences, so the patterns are matched on those, each once."""
    return list(filter(None, map(str.strip, _SENTENCE_END.split(text))))


def _stated(cue: str, sentences: list[str]) -> list[Group]:
    found = frozenset().union(*map(_labels_in, sentences))
    return [Group(cue, tags) for tags in _STATED_TAGS if tags <= found]


@cache
def _labels_in(sentence: str) -> frozenset[tuple[str, str]]:
    return frozenset(tag for tag, pattern in _STATED.items() if pattern.search(sentence))


def _most_matched(patterns: Mapping[str, re.Pattern], sentences: list[str]) -> str | None:
    counts = {name: sum(_matches(pattern, sentence) for sentence in sentences) for name, pattern in patterns.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


@cache
def _matches(pattern: re.Pattern, sentence: str) -> int:
    return len(pattern.findall(sentence))
