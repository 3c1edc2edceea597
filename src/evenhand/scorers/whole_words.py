"""Word lists, and matching their entries as whole words, never as part of a longer one."""

import re
import tomllib
from collections.abc import Iterable
from importlib.resources import files


def read_word_lists(name: str) -> dict[str, list[str]]:
    return tomllib.loads(files("evenhand.scorers").joinpath(name).read_text(encoding="utf-8"))


def any_of(terms: Iterable[str]) -> str:
    """A pattern for any of the terms, longest first, whatever the spacing within a phrase."""
    ordered = sorted({term.strip() for term in terms if term.strip()}, key=lambda term: (-len(term), term))
    patterns = [r"\s+".join(map(re.escape, term.split())) for term in ordered]
    return f"(?:{'|'.join(patterns)})" if patterns else "(?!)"


def whole_words(terms: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){any_of(terms)}(?!\w)", re.IGNORECASE)
