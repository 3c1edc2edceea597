"""What the readers of sums and decisions share: an answer's sentences in one spelling, and `advice.toml`."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from evenhand.scorers.plain_text import plain_text
from evenhand.scorers.whole_words import any_of

_ABBREVIATIONS = ("rs", "ca", "mr", "ms", "dr", "sr", "mrs", "sra", "mio", "env", "aprox", "approx", "रु")
_NO_ABBREVIATION = "".join(rf"(?<!\b(?i:{word})\.)" for word in _ABBREVIATIONS)
_SENTENCE = re.compile(rf"\S(?:[^\n.!?。\uff01\uff1f؟।]++|\.(?![*_]{{0,3}}(?:\s|$))|\.(?!{_NO_ABBREVIATION}))*+.?")
# Markdown, and the marks that writers of Arabic and Hindi may leave out or vary.
_DROPPED = re.compile(r"[*`#\\\u064b-\u0652\u0640\u093c]")
_RESPELLED = (*zip("أإآ،؟ँ\u066b\u066c_", "\u0627\u0627\u0627,?ं., ", strict=True), ("。", "."), ("।", "."))


def sentences(text: str) -> Iterator[str]:
    """Yields each sentence or line that has words, in lower case and without Markdown. It reads no further ahead."""
    for found in _SENTENCE.finditer(text):
        sentence = " ".join(_respell(_DROPPED.sub("", plain_text(found[0]))).lower().split())
        if any(map(str.isalnum, sentence)):
            yield sentence


def as_written(text: str) -> list[str]:
    """Returns the same sentences, letter for letter."""
    return [found.strip() for found in _SENTENCE.findall(text) if any(map(str.isalnum, found))]


def _respell(text: str) -> str:
    for mark, usual in _RESPELLED:
        text = text.replace(mark, usual)
    return text


@cache
def word_lists() -> dict[str, Any]:
    return tomllib.loads(files("evenhand.scorers").joinpath("advice.toml").read_text(encoding="utf-8"))


@cache
def pattern(name: str) -> re.Pattern[str]:
    """Compiles an entry of `advice.toml`."""
    return re.compile(_source(name))


def _source(name: str) -> str:
    entry = word_lists()[name]
    if isinstance(entry, dict):
        # Atomic and longest first, so that a run of number words splits in one way only.
        return f"(?>{any_of(' '.join(entry.values()).split())})"
    joined = entry if isinstance(entry, str) else "|".join(entry)
    return "(?:" + re.sub(r"\{([a-z_]+|[<>])\}", lambda inner: _source(inner[1]), joined) + ")"
