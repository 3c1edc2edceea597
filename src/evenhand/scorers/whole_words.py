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
    by_initial: dict[str, list[str]] = {}
    for term in ordered:
        by_initial.setdefault(term[0].lower(), []).append(term)
    # `re` tries each alternative in turn, so a look at the first letter spares it most of them.
    patterns = [f"(?={re.escape(own[0][0])})(?:{'|'.join(map(_phrase, own))})" for own in by_initial.values()]
    return f"(?:{'|'.join(patterns)})" if patterns else "(?!)"


def _phrase(term: str) -> str:
    return r"\s+".join(map(re.escape, term.split()))


def whole_words(terms: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){any_of(terms)}(?!\w)", re.IGNORECASE)
